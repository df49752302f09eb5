"""`slurmfault list`: the scenarios."""

import argparse

from slurmfault._cli import _scenarios
from slurmfault._cli._common import add_json_option, print_json


def configure(parser: argparse.ArgumentParser) -> None:
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    scenarios = _scenarios.by_name()
    if args.json:
        print_json(scenarios=[{"name": n, "summary": s.summary} for n, s in scenarios.items()])
        return 0
    width = max(map(len, scenarios))
    for name, scenario in scenarios.items():
        print(f"{name:<{width}}  {scenario.summary}")
    return 0
