"""`slurmfault doctor`: what this host can and cannot do, with the remedy."""

import argparse
import dataclasses
import os
import platform
from collections.abc import Iterator
from typing import Any

from slurmfault._base import settings
from slurmfault._base.errors import HostError, SlurmfaultError, exit_status
from slurmfault._cli._common import add_cluster_options, add_json_option, print_json
from slurmfault._cluster import capabilities
from slurmfault._cluster.cluster import Cluster
from slurmfault._hosts import engine, images
from slurmfault._site import releases
from slurmfault._site.image import Image
from slurmfault._site.site import Site


@dataclasses.dataclass(frozen=True)
class _Check:
    name: str
    status: str
    """ok; limited, if only some scenarios can run; or failed."""
    detail: str


def configure(parser: argparse.ArgumentParser) -> None:
    add_cluster_options(parser)
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    checks = []
    for check in _checks(releases.choose(args.slurm)):
        checks.append(check)
        if not args.json:
            print(
                f"{check.status:<8}{check.name:<9}{check.detail}".replace("\n  ", "\n" + " " * 17)
            )
        if check.status == "failed":
            break
    usable = checks[-1].status != "failed"
    if args.json:
        print_json(ok=usable, checks=[dataclasses.asdict(check) for check in checks])
    return 0 if usable else exit_status(HostError)


def _checks(slurm: str) -> Iterator[_Check]:
    try:
        client = engine.connect()
        with engine.explained("describe itself"):
            about, info = engine.about(client), client.info()
            is_built = images.is_built(client, Image(slurm))
    except SlurmfaultError as error:
        yield _Check("engine", "failed", str(error))
        return
    yield from _engine_checks(about, info)
    if is_built:
        yield _Check("image", "ok", images.tag(Image(slurm)))
        yield from _cluster_checks(slurm)
    else:
        hint = f"not built, so no cluster was tried. Run `slurmfault build --slurm {slurm}`."
        yield _Check("image", "limited", hint)


def _engine_checks(about: engine.About, info: dict[str, Any]) -> Iterator[_Check]:
    if about.is_rootless and not about.is_podman:
        remedy = "Use Podman, or set DOCKER_HOST to a rootful engine."
        yield _Check("engine", "failed", f"It is rootless Docker. {remedy}")
    summary = f"{about.name} {about.version}{', rootless' * about.is_rootless}"
    machine = f"cgroup v{about.cgroup}, {info['NCPU']} cores, {info['MemTotal'] >> 30} GiB"
    yield _Check("engine", "ok", f"{summary}, {machine}")
    if info["Name"] == platform.node() and not os.path.exists("/dev/fuse"):
        yield _Check("fuse", "failed", engine.NO_FUSE)
    if "name=selinux" in (info.get("SecurityOptions") or ()):
        yield _Check("selinux", "ok", "the cluster's containers get no label, so it lets them be")
    if not about.has_cgroups:
        yield _Check(
            "limits",
            "limited",
            "This engine limits no memory, so --mem is not enforced.\n  slurmfault itself kills "
            "the largest process of a host that passes Site.host_memory_mb.",
        )
    # On cgroup v2 Podman limits swap, whatever it says of that.
    elif not (info["SwapLimit"] or (about.is_podman and about.cgroup == 2)):
        hint = "The kernel cannot limit swap, so a job may swap where it should be killed."
        yield _Check("swap", "limited", f"{hint}\n  Boot with swapaccount=1, or turn swap off.")


def _cluster_checks(slurm: str) -> Iterator[_Check]:
    try:
        with Cluster(None if settings.site_file else Site(), slurm=slurm) as cluster:
            yield _Check("cluster", "ok", "it starts, with its shared filesystem and its firewall")
            cluster.write_text("greedy.sh", "#!/bin/sh\npython3 -c 'b\"x\" * 2**28'\n")
            state = cluster.sbatch("greedy.sh", "--mem=64M").wait().state
    except SlurmfaultError as error:
        yield _Check("cluster", "failed", str(error))
        return
    if state == "OUT_OF_MEMORY":
        yield _Check("memory", "ok", "a job past its --mem is killed")
    else:
        usual = "The engine's kernel needs the memory controller: see its `info` command."
        hint = capabilities.WHY_MISSING["memory"](slurm) or usual
        yield _Check("memory", "limited", f"A job past its --mem ended {state}.\n  {hint}")
    if why := capabilities.WHY_MISSING["user-namespaces"](slurm):
        yield _Check("userns", "limited", f"Jobs cannot run Apptainer or its like.\n  {why}")
