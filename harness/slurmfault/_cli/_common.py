"""What several subcommands share."""

import argparse
import json
from pathlib import Path

from slurmfault._base.errors import UsageError


def add_cluster_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--slurm", metavar="VERSION", help="Slurm version (default: $SLURMFAULT_SLURM, else 24.11)"
    )
    parser.add_argument(
        "--site",
        type=Path,
        metavar="FILE",
        help="a real site to copy: any file that `slurmfault site` takes or prints",
    )


def add_cluster_choice(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cluster", metavar="NAME", help="default: the newest")


def add_lists(parser: "argparse._ActionsContainer", *options: tuple[str, str, str]) -> None:
    """Options that may be given several times."""
    for flag, metavar, summary in options:
        parser.add_argument(flag, action="append", default=[], metavar=metavar, help=summary)


def add_json_option(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def assignments(flag: str, given: list[str], form: str = "NAME=VALUE") -> dict[str, str]:
    for number, each in enumerate(given, 1):
        if "=" not in each:  # it is not quoted, since it may be a secret without its name
            raise UsageError(f"{flag} takes {form}, but {flag} number {number} has no =.")
    return dict(each.split("=", 1) for each in given)


def print_json(**report: object) -> None:
    print(json.dumps({"schema": 1, **report}, indent=2))
