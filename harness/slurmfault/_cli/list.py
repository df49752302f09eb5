"""`slurmfault list`: the scenarios, by group."""

import argparse
import sys
import textwrap

from slurmfault._base.text import printable
from slurmfault._cli._common import add_json_option, print_json
from slurmfault._cli._scenarios import GROUPS, Scenario, by_group, by_name


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "search",
        nargs="*",
        metavar="WORD",
        help="list only the scenarios whose description or signatures have all of these words",
    )
    parser.add_argument("--group", choices=GROUPS, help="list only this group")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    scenarios = [
        scenario
        for scenario in by_name().values()
        if args.group in (None, scenario.group) and scenario.mentions(args.search)
    ]
    if args.json:
        print_json(scenarios=[_as_json(scenario) for scenario in scenarios])
    elif scenarios:
        print(printable(_as_text(scenarios), keep="\n"))
    else:
        print(
            f"No scenario mentions {printable(' '.join(args.search))!r}. Try fewer words, "
            "or give the whole log to `slurmfault diagnose`.",
            file=sys.stderr,
        )
    return 0


def _as_json(scenario: Scenario) -> dict[str, object]:
    return {
        "name": scenario.name,
        "summary": scenario.summary,
        "group": scenario.group,
        "fidelity": "simulated" if scenario.is_simulated else None,
        "cases": list(scenario.cases),
        "signatures": scenario.shows,
    }


def _as_text(scenarios: list[Scenario]) -> str:
    width = max(len(scenario.name) for scenario in scenarios)
    margin = " " * (width + 4)
    sections = []
    for group, members in by_group(scenarios).items():
        lines = [f"{GROUPS[group]} ({group})"]
        for scenario in members:
            lines.append(f"  {scenario.name:<{width}}  {scenario.summary}")
            if cases := ", ".join(scenario.cases):
                first, rest = f"{margin}cases: ", f"{margin}       "
                lines += textwrap.wrap(cases, 100, initial_indent=first, subsequent_indent=rest)
        sections.append("\n".join(lines))
    return "\n\n".join(sections)
