"""What several subcommands share."""

import argparse
import json


def add_slurm_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--slurm", metavar="VERSION", help="Slurm version (default: $SLURMFAULT_SLURM, else 24.11)"
    )


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def print_json(**report: object) -> None:
    print(json.dumps({"schema": 1, **report}, indent=2))
