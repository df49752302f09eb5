"""`slurmfault inject`: a fault by hand, in the cluster of `up`."""

import argparse

from slurmfault._cli import _keeper, _literals
from slurmfault._cli._common import add_cluster_choice


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "fault", metavar="FAULT", help="""as in a test: 'FileError("ESTALE", path="*.lock")'"""
    )
    parser.add_argument("--when", metavar="TRIGGER", help="""wait for it: 'output("step 3")'""")
    parser.add_argument("--until", metavar="TRIGGER", help="heal the fault then, and exit")
    parser.add_argument("--job", metavar="ID", help="the job to act on, if there are several")
    add_cluster_choice(parser)


def run(args: argparse.Namespace) -> int:
    # Refuse a mistake even if no cluster is up.
    _literals.fault(args.fault)
    for text in (args.when, args.until):
        _literals.trigger(text)
    request = {name: getattr(args, name) for name in ("fault", "when", "until", "job")}
    return _keeper.ask(args.cluster, **request)
