"""`slurmfault get`: copy out of the cluster of `up`."""

import argparse
import os

from slurmfault._cli import _keeper
from slurmfault._cli._common import add_cluster_choice


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a shared file or folder")
    parser.add_argument(
        "folder", nargs="?", default=".", metavar="FOLDER", help="default: this one"
    )
    add_cluster_choice(parser)


def run(args: argparse.Namespace) -> int:
    return _keeper.ask(args.cluster, get=args.path, folder=os.path.abspath(args.folder))
