"""Print docs/audit-results.md, from the verdicts that survey.py recorded and from tools.toml."""

import json
import sys
from pathlib import Path

from slurmfault._audit.kinds import KINDS
from slurmfault._trials.verdicts import Verdict

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

HERE = Path(__file__).parent
TOOLS = tomllib.loads((HERE / "tools.toml").read_text())
VERDICTS = json.loads((HERE / "verdicts.json").read_text())

PAGE = """\
# What `audit` finds in public tools

<!-- Generated: python tests/audit/tools/table.py > docs/audit-results.md -->

Each tool ran one short task under [`slurmfault audit`](audit.md), on Slurm 24.11 with one node,
or with two for `bad-node` and `hang`. None uses SSH or REST here.
The clients are in `tests/audit/tools/`, where `survey.py` runs them. They use each tool's defaults,
except for shorter intervals, Snakemake's `--retries 1` and Dask's `adapt`.
`audit` had its default patience and two clean runs, on two cores that other tests kept busy.

{matrix}

**Bold** is a bug. *Italics* are behaviour that the tool documents, or leaves to its user. A dash is
`not-tested`. Two verdicts in a cell are from two runs,
where the moment of the fault matters. The causes below, and that division, are model-labelled
from each release's source. The tools' makers have not been asked. "Seen" counts runs of
`audit`, and is 0 where a bug in the source needs a moment that no run met. A scenario
repeats its finding with a test of its own.

{causes}
"""
_MARKS = {"bug": "**", "documented": "*", "left to the user": "*"}


def table(rows):
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def cause_of(tool, fault):
    (cause,) = (each for each in TOOLS[tool]["causes"] if fault in each["faults"])
    return cause


def cell(tool, fault):
    def shown(verdict):
        mark = _MARKS[cause_of(tool, fault)["kind"]] if Verdict(verdict).is_bad else ""
        return "-" if verdict == "not-tested" else f"{mark}{verdict}{mark}"

    return " or ".join(map(shown, dict.fromkeys(VERDICTS[tool].get(fault, ()))))


def causes(tool):
    rows = [("Faults", "Seen", "Is", "Cause")]
    for cause in TOOLS[tool].get("causes", ()):
        runs = [verdict for fault in cause["faults"] for verdict in VERDICTS[tool][fault]]
        seen = f"{sum(Verdict(verdict).is_bad for verdict in runs)} of {len(runs)}"
        scenario = cause.get("scenario")
        link = f" Scenario: [{scenario}](../scenarios/{scenario}/README.md)." if scenario else ""
        text = " ".join(cause["cause"].split()) + link
        rows.append((", ".join(f"`{f}`" for f in cause["faults"]), seen, cause["kind"], text))
    releases = ", ".join(entry.replace("==", " ") for entry in TOOLS[tool]["pip"])
    return f"## {releases}\n\n{table(rows) if rows[1:] else 'There was no finding.'}"


def page():
    tools = [tool for tool in TOOLS if tool in VERDICTS]
    heads = [f"{tool} {TOOLS[tool]['pip'][0].partition('==')[2]}" for tool in tools]
    rows = [(f"`{fault}`", *(cell(tool, fault) for tool in tools)) for fault in KINDS]
    matrix = table([("Fault", *heads), *rows])
    return PAGE.format(matrix=matrix, causes="\n\n".join(map(causes, tools)))


if __name__ == "__main__":
    print(page(), end="")
