"""What a test may need that not every host can give."""

import functools
from collections.abc import Callable

from slurmfault._hosts import containers, engine, images
from slurmfault._site import releases
from slurmfault._site.image import Image


def cgroup_version(client: engine.Client) -> int:
    """That of the engine's containers, or 0 if they get no cgroups."""
    about = engine.about(client)
    return about.cgroup if about.has_cgroups else 0


@functools.cache
def _why_no_memory_limits(slurm: str) -> str | None:
    about = engine.about(client := engine.connect())
    if releases.get(slurm).uses_cgroups(cgroup_version(client)):
        return None
    if not about.has_cgroups and about.cgroup == 1:
        return (
            "Rootless Podman cannot enforce memory limits on a cgroup v1 host. "
            "Use a host with cgroup v2, or a rootful engine."
        )
    if not about.has_cgroups:
        return (
            "Rootless Podman cannot enforce memory limits unless systemd delegates the memory "
            "controller to you. Log in directly, not through su, or run `loginctl enable-linger`."
        )
    return (
        f"Slurm {slurm} cannot enforce memory limits on a cgroup v2 host. "
        "Use Slurm 22.05 or later, or a host with cgroup v1."
    )


@functools.cache
def _why_no_core_limits(slurm: str) -> str | None:
    about = engine.about(engine.connect())
    if why := _why_no_memory_limits(slurm):
        return why.replace("enforce memory limits", "confine jobs to their cores")
    if not about.has_cpusets:
        return (
            "The engine's containers have no cpuset controller. Use a rootful engine, or add "
            "cpuset to the Delegate= of user@.service."
        )
    return None if about.processors > 1 else "The engine's machine has one processor. It takes two."


@functools.cache
def _why_no_user_namespaces(slurm: str) -> str | None:
    client = engine.connect()
    if containers.allows_user_namespaces(client, images.ensure(client, Image(slurm))):
        return None
    return (
        "The engine's machine lets no ordinary user make a user namespace. On Ubuntu, run "
        "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`. Elsewhere, look at "
        "kernel.unprivileged_userns_clone and user.max_user_namespaces."
    )


@functools.cache
def _why_no_x86(_: str) -> str | None:
    kind = engine.connect().version()["Arch"]
    return None if kind == "amd64" else f"The engine's machine is {kind}."


#: By capability: given a Slurm release, say why this engine lacks it, with the remedy, or None.
WHY_MISSING: dict[str, Callable[[str], str | None]] = {
    "memory": _why_no_memory_limits,
    "cores": _why_no_core_limits,
    "user-namespaces": _why_no_user_namespaces,
    "x86-64": _why_no_x86,
}
