"""`slurmfault check`: a user's own script under each fault."""

import argparse
import os
from concurrent.futures import Executor
from pathlib import Path

from hypothesis.configuration import set_hypothesis_home_dir

from slurmfault._base import progress
from slurmfault._base.errors import UsageError
from slurmfault._base.settings import cache_directory
from slurmfault._base.validate import require_count
from slurmfault._check.checker import Checker
from slurmfault._check.explore import Exploration, Search
from slurmfault._check.fixing import search as fix
from slurmfault._check.report import CheckReport
from slurmfault._cli import _trials
from slurmfault._cli._common import add_lists, assignments
from slurmfault._trials.request import Request, submission_of
from slurmfault._trials.verdicts import Trial, Verdict


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] SCRIPT\n       %(prog)s [options] -- COMMAND..."
    parser.add_argument(
        "job",
        nargs="*",
        metavar="SCRIPT",
        help="a batch script, or, after --, a command that submits one",
    )
    at_once = "one for each core, or up to 5 if the job mostly waits"
    judging, site, trials = _trials.add_options(parser, Checker.NOUN, Checker.FAULTS, at_once)
    judging.add_argument(
        "--progress",
        metavar="REGEX",
        help=r"matches the line that the job prints for each step, as 'epoch (\d+)' does",
    )
    judging.add_argument(
        "--until",
        metavar="REGEX",
        help="end each run at the first line of output that matches, and compare the results there",
    )
    judging.add_argument(
        "--verify", metavar="COMMAND", help="a command that exits with 0 if the result is right"
    )
    add_lists(
        site,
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
    )
    site.add_argument("--base-image", metavar="IMAGE", help="build the cluster on this image")
    site.add_argument("--folder", metavar="DIR", help="the folder to copy and to submit from")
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


def run(args: argparse.Namespace) -> int:
    names = _trials.chosen_faults(args, Checker.FAULTS)
    require_count("--budget", args.budget)
    if args.html and args.fix and os.path.realpath(args.html) == os.path.realpath(args.fix):
        raise UsageError(f"--html and --fix both name {args.fix}. Give each a file of its own.")
    report = CheckReport(_check_for(args))
    if any(Checker.FAULTS[name].needs_gpus for name in names):
        report.subject.offer_gpus()
    wanted_fix = fix.prepare(report.subject, args.fix) if args.fix else None

    def afterwards(pool: Executor, width: int) -> None:
        if args.explore:
            _explore(report, Exploration(args.budget, args.seed), pool, width)
        if wanted_fix:
            fix.search(wanted_fix, report.subject, report.trials, pool)
            report.fix = wanted_fix

    try:
        return _trials.drive(report, names, args, afterwards)
    finally:
        if report.fix:
            fix.write(report.fix)


def _check_for(args: argparse.Namespace) -> Checker:
    words: list[str] = args.words
    command = words[words.index("--") + 1 :] if "--" in words else []
    if args.job not in (command, ["--", *command]) if command else len(args.job) != 1:
        raise UsageError(
            "Give one batch script, or a command after --: `-- sbatch train.sbatch ARGUMENT`."
        )
    stand_ins = assignments("--stand-in", args.stand_in, "NAME=COMMAND")
    submit, folder = submission_of(command or args.job[0], args.folder)
    request = Request(
        command=submit,
        folder=folder,
        progress=args.progress,
        until=args.until,
        verify=args.verify,
        apt=args.apt,
        base_image=args.base_image,
        data={
            path: local and os.path.abspath(os.path.expanduser(local))
            for path, _, local in (each.partition("=") for each in args.data)
        },
        paths={path: part for path, _, part in (each.partition("=") for each in args.map)},
        stand_ins=stand_ins,
        **_trials.request_fields(args),
    )
    return Checker(request, args.slurm)


def _explore(report: CheckReport, outcome: Exploration, pool: Executor, width: int) -> None:
    set_hypothesis_home_dir(cache_directory() / "hypothesis")  # or it would be the user's folder
    report.exploration = outcome
    title = f"searching, for at most {outcome.budget} runs"
    with progress.task(title, total=outcome.budget) as task:

        def show(trial: Trial) -> None:
            _trials.show(
                trial, task, "nothing broke" if trial.verdict is Verdict.UNVERIFIED else ""
            )

        Search(report.subject.trials, report.trials, outcome, show).run(pool, width)
    if outcome.failure:
        try:
            report.write_test(Path())
        except UsageError as error:  # the report still has the schedule
            progress.say(str(error))
