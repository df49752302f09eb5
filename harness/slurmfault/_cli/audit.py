"""`slurmfault audit`: a Slurm client under each scheduler fault."""

import argparse
import os
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path

from slurmfault._audit import reproducer
from slurmfault._audit.auditor import PATIENCE, Auditor
from slurmfault._audit.kinds import KINDS
from slurmfault._audit.report import Report
from slurmfault._base import progress
from slurmfault._base.errors import UsageError
from slurmfault._base.futures import as_done
from slurmfault._base.validate import require_count, require_one_of
from slurmfault._cli._common import add_cluster_options, add_json_option, assignments
from slurmfault._cli._reports import hand_over
from slurmfault._report import page
from slurmfault._trials.request import Request

# Trials mostly wait, so they may outnumber the cores.
_AT_ONCE = min(2 * (os.cpu_count() or 1), 7)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND..."
    parser.add_argument("command", nargs="+", metavar="COMMAND", help="the client's command")
    for flag, metavar, summary in (
        ("--result", "GLOB", "a file or folder that must come out as it does in a clean run"),
        ("--ignore", "REGEX", "leave the lines that match out of the comparison of results"),
        ("--faults", "NAMES", f"the faults to try, with commas (default: {', '.join(KINDS)})"),
        ("--pip", "PACKAGE", "install this with pip; '.' is this project"),
        ("--conda", "PACKAGE", "install this from conda-forge"),
        ("--env", "NAME=VALUE", "a variable for the client"),
        ("--exclude", "GLOB", "leave this out of the folder's copy"),
    ):
        parser.add_argument(flag, action="append", default=[], metavar=metavar, help=summary)
    for flag, metavar, default, summary in (
        ("--tolerance", "REL", 0, "numbers in results may differ by this fraction"),
        ("--timeout", "SECONDS", 600, "longest time that a clean run may take"),
        ("--patience", "SECONDS", PATIENCE, "least wait before a client counts as hung"),
    ):
        summary = f"{summary} (default: {default})"
        parser.add_argument(flag, type=float, default=default, metavar=metavar, help=summary)
    parser.add_argument(
        "--jobs",
        type=int,
        default=_AT_ONCE,
        metavar="N",
        help="trials to run at once (default: two for each core, and 7 at most)",
    )
    add_cluster_options(parser)
    add_json_option(parser)
    parser.add_argument("--html", type=Path, metavar="FILE", help="write the evidence as one page")
    parser.add_argument(
        "--tests", type=Path, metavar="DIR", help="write a pytest test for each finding there"
    )


def run(args: argparse.Namespace) -> int:
    names = [name.strip() for given in args.faults for name in given.split(",")] or list(KINDS)
    for name in names:
        require_one_of("fault", name, KINDS)
    require_count("--jobs", args.jobs)
    if args.html:
        page.FILE.require_writable(args.html)
    if args.tests:
        _make_folder(args.tests)
    auditor = Auditor(_request(args), args.patience, args.slurm)
    pool = ThreadPoolExecutor(args.jobs)
    try:
        with progress.task("running the client twice without a fault"):
            report = Report(auditor, auditor.run_cleanly(pool))
        _run_trials(report, list(dict.fromkeys(names)), pool)
    finally:
        auditor.close()
        pool.shutdown(cancel_futures=True)
    if args.tests:
        report.tests = {
            t.fault: reproducer.write(auditor, t, args.tests) for t in report.findings()
        }
    hand_over(report, args, auditor.request.env)
    return int(bool(report.findings()))


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"--tests needs a folder, and {folder}: {error.strerror}.") from None


def _request(args: argparse.Namespace) -> Request:
    return Request(
        command=args.command,
        folder=Path.cwd(),
        results=args.result,
        tolerance=args.tolerance,
        ignore=args.ignore,
        env=assignments("--env", args.env),
        pip=args.pip,
        conda=args.conda,
        exclude=args.exclude,
        timeout=args.timeout,
    )


def _run_trials(report: Report, names: list[str], pool: Executor) -> None:
    progress.say(f"a clean run takes {report.baseline.seconds:.1f} s")
    with progress.task(f"running {len(names)} trials", total=len(names)) as task:
        for trial in as_done(pool.submit(report.auditor.trial, name) for name in names):
            report.trials.append(trial)
            task.advance()
            progress.say(f"[{task.done}/{task.total}] {trial.fault}: {trial.verdict}")
