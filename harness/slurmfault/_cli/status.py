"""`slurmfault status`: the clusters on this engine."""

import argparse

from slurmfault._cli._common import add_json_option, print_json
from slurmfault._hosts import engine, inventory


def configure(parser: argparse.ArgumentParser) -> None:
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    clusters = [found for found in inventory.clusters(engine.connect()) if found.running]
    if args.json:
        print_json(
            clusters=[
                {
                    "name": c.name,
                    "slurm": c.slurm,
                    "detached": c.detached,
                    "hosts": sorted(c.running),
                }
                for c in clusters
            ]
        )
        return 0
    for cluster in clusters:
        life = "up until `slurmfault down`" if cluster.detached else "owned by a running program"
        hosts = " ".join(sorted(cluster.running))
        print(f"{cluster.name}  Slurm {cluster.slurm}  {hosts}  ({life})")
    if not clusters:
        print("No cluster is running. `slurmfault up` starts one.")
    return 0
