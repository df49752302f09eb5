"""A site's own cgroup.conf, and what of it the cluster cannot do."""

from collections.abc import Mapping

from slurmfault._base.errors import UsageError
from slurmfault._base.text import decode
from slurmfault._site.keys import Settings

CONF = "/etc/slurm/cgroup.conf"
#: Keys that cannot be turned on, with the reason.
IMPOSSIBLE = Settings(
    {
        # Slurm would take /dev/null from every job that has not asked for all GPUs.
        "ConstrainDevices": "the GPUs have no device of their own; simulate_gpus confines a job",
    }.items()
)


def parse(content: bytes) -> Settings:
    """Raises `UsageError` for a file that would break the cluster's jobs."""
    lines = (line.partition("#")[0] for line in decode(content).splitlines())
    pairs = (line.partition("=") for line in lines if line.strip())
    settings = Settings((key.strip(), value.strip()) for key, _, value in pairs)
    require_possible(CONF, settings)
    return settings


def is_on(settings: Mapping[str, str], key: str) -> bool:
    return settings.get(key, "no").strip('"').lower() not in ("no", "n", "false", "down", "0")


def require_possible(where: str, settings: Mapping[str, str]) -> None:
    for key in settings:
        if key in IMPOSSIBLE and is_on(settings, key):
            raise UsageError(f"{where} cannot set {key}, because {IMPOSSIBLE[key]}. Leave it out.")
