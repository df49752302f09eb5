"""`slurmfault down`: remove detached clusters. A running test's cluster is spared."""

import argparse

from slurmfault._hosts import engine, inventory


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cluster", metavar="NAME", help="only this one (default: all)")


def run(args: argparse.Namespace) -> int:
    client = engine.connect()
    chosen = inventory.detached(client, args.cluster)
    for cluster in chosen:
        inventory.remove(client, cluster.name)
        print(f"Removed {cluster.name}.")
    inventory.sweep(client)
    if not chosen:
        print("No cluster is up.")
    return 0
