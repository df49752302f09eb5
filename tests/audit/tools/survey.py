"""Audit the tools in tools.toml, for the tables that table.py makes.

Each verdict is added to verdicts.json. A trial is run only if that lacks its verdict, or with
--repeat, if it ran only once and has a finding or a known cause. Delete an entry to have it run
again.
"""

import argparse
import json
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock

from slurmfault import Site
from slurmfault._audit.auditor import Auditor
from slurmfault._audit.kinds import KINDS
from slurmfault._audit.report import AuditReport
from slurmfault._base import settings
from slurmfault._report import page
from slurmfault._trials.request import Request
from slurmfault._trials.verdicts import Verdict

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

HERE = Path(__file__).parent
VERDICTS = HERE / "verdicts.json"
TOOLS = tomllib.loads((HERE / "tools.toml").read_text())


def recorded():
    return json.loads(VERDICTS.read_text()) if VERDICTS.exists() else {}


def record(tool, trial):
    with FileLock(settings.cache_directory() / "survey.lock"):
        verdicts = recorded()
        verdicts.setdefault(tool, {}).setdefault(trial.fault, []).append(trial.verdict)
        tools = (
            f' "{name}": {{\n'
            + ",\n".join(f'  "{f}": {json.dumps(seen[f])}' for f in KINDS if f in seen)
            + "\n }"
            for name, seen in sorted(verdicts.items())
        )
        VERDICTS.write_text("{\n" + ",\n".join(tools) + "\n}\n")
    print(f"{tool}, {trial.fault}: {trial.verdict}. {trial.reason}", flush=True)


def survey(tool, args, *, is_default):
    """The other faults get a second node, which `bad-node` needs."""

    def is_due(fault):
        if not (seen := recorded().get(tool, {}).get(fault)):
            return True
        has_cause = any(fault in cause["faults"] for cause in TOOLS[tool].get("causes", ()))
        return args.repeat and len(seen) == 1 and (has_cause or Verdict(seen[0]).is_bad)

    faults = [f for f in args.faults if KINDS[f].is_default == is_default and is_due(f)]
    if not faults:
        return
    command = shlex.split(TOOLS[tool].get("command", "python client.py"))
    request = Request(
        command=command, folder=HERE / tool, results=["out.txt"], pip=TOOLS[tool]["pip"]
    )
    site = Site(nodes=1 if is_default else 2)
    with Auditor(request, None, site) as auditor, ThreadPoolExecutor(args.jobs) as pool:
        for trial in pool.map(auditor.trial, faults):
            record(tool, trial)
            report = AuditReport(auditor)
            report.trials = [trial]
            if args.evidence:
                stem = args.evidence / f"{tool}-{trial.fault}"
                page.write(report.as_page(), stem.with_suffix(".html"))
                stem.with_suffix(".json").write_text(json.dumps(report.as_json()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", nargs="*", default=list(TOOLS))
    parser.add_argument("--faults", type=lambda text: text.split(","), default=list(KINDS))
    parser.add_argument("--repeat", action="store_true")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--evidence", type=Path, metavar="DIR", help="where to keep the pages")
    args = parser.parse_args()
    for tool in args.tools:
        for is_default in (True, False):
            survey(tool, args, is_default=is_default)


if __name__ == "__main__":
    main()
