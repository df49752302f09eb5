"""`slurmfault check`: a user's own script under each fault."""

import argparse
import contextlib
import os
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from hypothesis.configuration import set_hypothesis_home_dir

from slurmfault._base import progress
from slurmfault._base.errors import UsageError
from slurmfault._base.futures import as_done
from slurmfault._base.settings import cache_directory
from slurmfault._base.text import printable
from slurmfault._base.validate import require_count, require_one_of
from slurmfault._check import reproducer
from slurmfault._check.checker import BaselineFailed, Checker
from slurmfault._check.explore import Exploration, Search
from slurmfault._check.fixing import search as fix
from slurmfault._check.kinds import KINDS
from slurmfault._check.report import Report
from slurmfault._check.verdicts import TrialRecord
from slurmfault._cli._common import add_cluster_options, add_json_option, assignments
from slurmfault._cli._reports import hand_over
from slurmfault._report import page
from slurmfault._trials.request import Request, submission_of

_MOST_AT_ONCE = 5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] SCRIPT\n       %(prog)s [options] -- COMMAND..."
    parser.add_argument(
        "job",
        nargs="*",
        metavar="SCRIPT",
        help="a batch script, or, after --, a command that submits one",
    )

    def group(title: str, *options: tuple[str, str, str]) -> argparse._ArgumentGroup:
        made = parser.add_argument_group(title)
        for flag, metavar, summary in options:
            made.add_argument(flag, action="append", default=[], metavar=metavar, help=summary)
        return made

    judging = group(
        "judging",
        ("--result", "GLOB", "a file or folder that must come out as it does in a clean run"),
        ("--ignore", "REGEX", "leave the lines that match out of the comparison of results"),
    )
    judging.add_argument(
        "--tolerance",
        type=float,
        default=0,
        metavar="REL",
        help="numbers in results may differ by this fraction, such as 1e-6",
    )
    judging.add_argument(
        "--progress",
        metavar="REGEX",
        help=r"matches the line that the job prints for each step, as 'epoch (\d+)' does",
    )
    judging.add_argument(
        "--verify", metavar="COMMAND", help="a command that exits with 0 if the result is right"
    )
    site = group(
        "what the job needs",
        ("--env", "NAME=VALUE", "a variable for the job, such as one that shortens it"),
        ("--pip", "PACKAGE", "install this with pip"),
        ("--conda", "PACKAGE", "install this from conda-forge"),
        ("--apt", "PACKAGE", "install this Debian package"),
        (
            "--data",
            "PATH[=LOCAL]",
            "large input that the job only reads at PATH; it is copied once for all trials",
        ),
        (
            "--map",
            "PATH[=PART]",
            "make a site's path an empty shared folder, or that part of the job's folder",
        ),
        ("--stand-in", "NAME=COMMAND", "run this shell command in place of a program"),
        ("--exclude", "GLOB", "leave this out of the folder's copy"),
    )
    site.add_argument("--base-image", metavar="IMAGE", help="build the cluster on this image")
    site.add_argument("--folder", metavar="DIR", help="the folder to copy and to submit from")
    add_cluster_options(parser)
    trials = group(
        "trials",
        (
            "--faults",
            "NAMES",
            f"the faults to try, separated by commas (default: {', '.join(KINDS)})",
        ),
    )
    trials.add_argument(
        "--timeout",
        type=float,
        default=600,
        metavar="SECONDS",
        help="longest time that a clean run may take (default: 600)",
    )
    trials.add_argument(
        "--jobs", type=int, metavar="N", help="trials to run at once (default: as fit, up to 5)"
    )
    trials.add_argument(
        "--explore",
        action="store_true",
        help="after the trials, search for a sequence of faults that breaks the job",
    )
    trials.add_argument(
        "--budget",
        type=int,
        default=60,
        metavar="RUNS",
        help="most runs that --explore may make (default: 60)",
    )
    trials.add_argument(
        "--seed", type=int, default=0, metavar="N", help="the random seed of --explore (default: 0)"
    )
    trials.add_argument(
        "--fix",
        type=Path,
        metavar="FILE",
        help="try edits of the batch script, and write those that help to this file as a patch",
    )
    add_json_option(parser)
    parser.add_argument("--html", type=Path, metavar="FILE", help="write the evidence as one page")


def run(args: argparse.Namespace) -> int:
    names = [name.strip() for given in args.faults for name in given.split(",")] or list(KINDS)
    for name in names:
        require_one_of("fault", name, KINDS)
    if args.jobs is not None:
        require_count("--jobs", args.jobs)
    require_count("--budget", args.budget)
    if args.html:
        page.FILE.require_writable(args.html)
    if args.html and args.fix and os.path.realpath(args.html) == os.path.realpath(args.fix):
        raise UsageError(f"--html and --fix both name {args.fix}. Give each a file of its own.")
    report = Report(_check_for(args))
    wanted_fix = fix.prepare(report.check, args.fix) if args.fix else None
    pool = None
    try:
        with contextlib.ExitStack() as stack:
            with progress.task("running the job twice without a fault"):
                stack.enter_context(report.check)
            width = args.jobs or _trials_at_once(report.check.baseline.run.busy_share)
            pool = ThreadPoolExecutor(width)
            _run_trials(report, list(dict.fromkeys(names)), pool)
            if args.explore:
                _explore(report, Exploration(args.budget, args.seed), pool, width)
            if wanted_fix:
                fix.search(wanted_fix, report.check, report.trials, pool)
                report.fix = wanted_fix
    except BaselineFailed as problem:
        report.problem = problem
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)
    try:
        hand_over(report, args, report.check.request.env)
    finally:
        if report.fix:
            fix.write(report.fix)
    return int(report.has_failed)


def _trials_at_once(busy_share: float) -> int:
    """One for each core, or as many as fit if the job mostly waits."""
    fitting = int(1 / max(busy_share, 1 / _MOST_AT_ONCE))
    return min(max(os.cpu_count() or 1, fitting), _MOST_AT_ONCE)


def _check_for(args: argparse.Namespace) -> Checker:
    words: list[str] = args.words
    command = words[words.index("--") + 1 :] if "--" in words else []
    if args.job not in (command, ["--", *command]) if command else len(args.job) != 1:
        raise UsageError(
            "Give one batch script, or a command after --: `-- sbatch train.sbatch ARGUMENT`."
        )
    env = assignments("--env", args.env)
    stand_ins = assignments("--stand-in", args.stand_in, "NAME=COMMAND")
    submit, folder = submission_of(command or args.job[0], args.folder)
    request = Request(
        command=submit,
        folder=folder,
        results=args.result,
        progress=args.progress,
        verify=args.verify,
        tolerance=args.tolerance,
        ignore=args.ignore,
        env=env,
        pip=args.pip,
        conda=args.conda,
        apt=args.apt,
        base_image=args.base_image,
        data={
            path: local and os.path.abspath(os.path.expanduser(local))
            for path, _, local in (each.partition("=") for each in args.data)
        },
        paths={path: part for path, _, part in (each.partition("=") for each in args.map)},
        stand_ins=stand_ins,
        exclude=args.exclude,
        timeout=args.timeout,
    )
    return Checker(request, args.slurm)


def _run_trials(report: Report, names: list[str], pool: Executor) -> None:
    progress.say(f"a clean run takes {report.check.baseline.run.seconds:.1f} s")
    with progress.task(f"running {len(names)} trials", total=len(names)) as task:
        for trial in as_done(pool.submit(report.check.trial, name) for name in names):
            report.trials.append(trial)
            _show(trial, task)


def _explore(report: Report, outcome: Exploration, pool: Executor, width: int) -> None:
    set_hypothesis_home_dir(cache_directory() / "hypothesis")  # or it would be the user's folder
    report.exploration = outcome
    title = f"searching, for at most {outcome.budget} runs"
    with progress.task(title, total=outcome.budget) as task:
        Search(report.check, report.trials, outcome, partial(_show, task=task)).run(pool, width)
    if outcome.failure:
        try:
            report.test_file = reproducer.write(report.check, outcome.schedule, Path())
        except UsageError as error:  # the report still has the schedule
            progress.say(str(error))


def _show(trial: TrialRecord, task: progress.Task) -> None:
    task.advance()
    progress.say(printable(f"[{task.done}/{task.total}] {trial.fault}: {trial.verdict}"))
