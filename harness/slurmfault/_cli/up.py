"""`slurmfault up`: a cluster to explore by hand."""

import argparse
import dataclasses

from slurmfault._base.errors import UsageError
from slurmfault._cli._common import add_slurm_option
from slurmfault._cluster.cluster import cluster_of
from slurmfault._cluster.instance import Instance
from slurmfault._hosts import engine, inventory
from slurmfault._site import defaults, releases

_HINT = "`slurmfault shell` logs in, and `slurmfault down` removes it."


def configure(parser: argparse.ArgumentParser) -> None:
    add_slurm_option(parser)
    parser.add_argument("--nodes", type=int, metavar="N", help="compute nodes (default: 2)")


def run(args: argparse.Namespace) -> int:
    site = defaults.site()
    if args.nodes is not None:
        site = dataclasses.replace(site, nodes=args.nodes)
    cluster = Instance(site, releases.choose(args.slurm))
    for found in inventory.detached(engine.connect()):
        nodes = len(found.running) - 2
        if found.slurm != cluster.slurm or args.nodes not in (None, nodes):
            raise UsageError(
                f"{found.name} is up with Slurm {found.slurm} and {nodes} nodes. "
                "Run `slurmfault down` first."
            )
        print(f"{found.name} is up already. {_HINT}")
        return 0
    cluster.start(detached=True)
    partitions = cluster_of(cluster).run("sinfo").stdout
    print(f"{partitions}\n{cluster.leave_running()} is up, with Slurm {cluster.slurm}. {_HINT}")
    return 0
