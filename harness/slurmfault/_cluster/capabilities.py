"""What a test may need that not every host can give."""

import functools

from slurmfault._hosts import engine
from slurmfault._site import releases


def cgroup_version(client: engine.Client) -> int:
    with engine.explained("describe itself"):
        return int(client.info().get("CgroupVersion", 1))


@functools.cache
def _why_no_memory_limits(slurm: str) -> str | None:
    if releases.get(slurm).uses_cgroups(cgroup_version(engine.connect())):
        return None
    return (
        f"Slurm {slurm} cannot enforce memory limits on a cgroup v2 host. "
        "Use Slurm 22.05 or later, or a host with cgroup v1."
    )


#: By capability: given a Slurm release, say why this engine lacks it, with the remedy, or None.
WHY_MISSING = {"memory": _why_no_memory_limits}
