"""`slurmfault reproduce`: run a scenario's tests, and show their evidence."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from slurmfault._base import progress, settings
from slurmfault._base.errors import HostError, SlurmfaultError, UsageError, exit_status
from slurmfault._base.validate import require_one_of
from slurmfault._cli import _scenarios
from slurmfault._cli._common import add_cluster_options, add_json_option, print_json
from slurmfault._cluster.evidence import Evidence
from slurmfault._hosts import engine, images
from slurmfault._report import terminal
from slurmfault._signatures.catalog import site_files
from slurmfault._site import releases
from slurmfault._site.image import Image

_HEADINGS = {
    "control": "Control",
    "reproduces": "The failure",
    "non_fix": "What does not work",
    "mitigation": "The fix",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", help="the scenario's name, as `slurmfault list` prints it")
    parser.add_argument(
        "case", nargs="?", help="in a scenario of several related failures, the one to show"
    )
    parser.add_argument(
        "--all",
        action="store_true",
        help="run all of the scenario's tests (default: one that shows the failure and one fix)",
    )
    add_cluster_options(parser)
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    scenarios = _scenarios.by_name()
    require_one_of("scenario", args.name, scenarios)
    scenario, slurm = scenarios[args.name], releases.choose(args.slurm)
    tests_to_run = _node_id(scenario, args.case)
    images.ensure(engine.connect(), Image(slurm))
    progress.say(f"running {args.name} on Slurm {slurm}")
    with tempfile.TemporaryDirectory(prefix="slurmfault-") as scratch:
        done = _run_pytest(scenario, tests_to_run, slurm, Path(scratch), everything=args.all)
        found = sorted(Path(scratch).glob("*/evidence.json"), key=lambda p: p.stat().st_mtime_ns)
        tests: list[Evidence] = [json.loads(path.read_text()) for path in found]
    if not tests:  # with status 0, all were skipped for something that this host lacks
        kind = HostError if done.returncode in (0, exit_status(HostError)) else SlurmfaultError
        raise kind(f"The scenario could not run.\n{done.stdout}")
    if done.returncode:
        print(done.stdout, file=sys.stderr)
    if args.json:
        print_json(scenario=args.name, passed=not done.returncode, tests=tests)
    else:
        print(scenario.readme)
        for test in tests:
            claim = test["test"].rpartition("::test_")[2].replace("_", " ")
            print(f"== {_HEADINGS.get(test['role'], 'Test')}: {claim} ({test['outcome']})")
            print(terminal.jobs(test, lines=40), end="\n\n")
        if len(scenario.cases) > 1:
            cases = ", ".join(scenario.cases)
            print(f"To see another case, add its name to the command: {cases}")
        print(f"The scenario's files are in {scenario.folder}")
    return 1 if done.returncode else 0


def _node_id(scenario: _scenarios.Scenario, case: str | None) -> str:
    if case is None:
        return str(scenario.folder)
    if not scenario.cases:
        raise UsageError(f"The scenario {scenario.name} has no cases. Leave out {case!r}.")
    require_one_of(f"case of {scenario.name}", case, scenario.cases)
    name = scenario.cases[case].name
    modules = scenario.folder.glob("test_*.py")
    return f"{next(each for each in modules if name.encode() in each.read_bytes())}::{name}"


def _run_pytest(
    scenario: _scenarios.Scenario, tests: str, slurm: str, scratch: Path, *, everything: bool
) -> subprocess.CompletedProcess[str]:
    """Run apart from the user's own pytest set-up, and write nothing outside `scratch`.

    A scenario of the user's own keeps its project's site, and the site's catalog.
    """
    folder = scenario.folder
    root = folder.parents[1] if scenario.is_own else folder
    command = [sys.executable, "-B", "-m", "pytest", tests, "-q", "-rfEs", "--tb=short"]
    command += ["-c", os.devnull, f"--rootdir={root}", f"--confcutdir={folder.parent}"]
    command += ["-p", "no:cacheprovider", "-p", "slurmfault._plugin", "--import-mode=importlib"]
    command += [f"--slurmfault-slurm={slurm}", f"--slurmfault-artifacts={scratch}"]
    command += [f"--slurmfault-site={settings.site_file.resolve()}"] if settings.site_file else []
    if not everything:
        command += ["-p", "slurmfault._cli._first_of_each"]
    environment = {name: v for name, v in os.environ.items() if not name.startswith("PYTEST_")}
    catalogs = map(os.path.abspath, site_files() if scenario.is_own else ())
    environment["SLURMFAULT_CATALOG"] = os.pathsep.join(catalogs)
    environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    return subprocess.run(command, cwd=scratch, env=environment, stdout=subprocess.PIPE, text=True)
