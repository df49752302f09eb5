"""`slurmfault status`: the clusters on this engine."""

import argparse

from slurmfault._base.text import printable
from slurmfault._cli._common import add_json_option, print_json
from slurmfault._hosts import engine, inventory


def configure(parser: argparse.ArgumentParser) -> None:
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    client = engine.connect()
    clusters = [found for found in inventory.clusters(client) if found.running]
    with engine.explained("list clusters"):
        tests = {cluster.name: inventory.test_of(client, cluster) for cluster in clusters}
    if args.json:
        print_json(
            clusters=[
                {
                    "name": c.name,
                    "slurm": c.slurm,
                    "detached": c.detached,
                    "hosts": sorted(c.running),
                    "pid": c.owner_pid,
                    "machine": c.owner_machine,
                    "test": tests[c.name],
                }
                for c in clusters
            ]
        )
        return 0
    for cluster in clusters:
        owner = f"owned by process {cluster.owner_pid} on {cluster.owner_machine}"
        life = "up until `slurmfault down`" if cluster.detached else owner
        life += f", for {printable(test)}" if (test := tests[cluster.name]) else ""
        hosts = " ".join(sorted(cluster.running))
        print(f"{cluster.name}  Slurm {cluster.slurm}  {hosts}  ({life})")
    if not clusters:
        print("No cluster is running. `slurmfault up` starts one.")
    return 0
