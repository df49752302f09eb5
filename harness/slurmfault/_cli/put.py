"""`slurmfault put`: copy into the cluster of `up`."""

import argparse
import os

from slurmfault._cli import _keeper
from slurmfault._cli._common import add_cluster_choice


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="a file or a folder of this machine"
    )
    add_cluster_choice(parser)


def run(args: argparse.Namespace) -> int:
    return _keeper.ask(args.cluster, put=[*map(os.path.abspath, args.paths)])
