"""The one driver of `check` and `audit`: their options, their progress and their reports."""

import argparse
import contextlib
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from slurmfault._base import progress
from slurmfault._base.errors import UsageError
from slurmfault._base.futures import as_done
from slurmfault._base.secret_values import SecretValues
from slurmfault._base.text import printable
from slurmfault._base.validate import require_count, require_one_of
from slurmfault._cli._common import (
    add_cluster_options,
    add_json_option,
    add_lists,
    assignments,
    print_json,
)
from slurmfault._report import page
from slurmfault._trials.report import Report
from slurmfault._trials.subject import CannotRun, CleanRunFailed, FaultKind
from slurmfault._trials.verdicts import Trial

_ALL = "all"


def _defaults(faults: Mapping[str, FaultKind]) -> list[str]:
    return [name for name, kind in faults.items() if kind.is_default]


def add_options(
    parser: argparse.ArgumentParser, noun: str, faults: Mapping[str, FaultKind], at_once: str
) -> tuple[argparse._ArgumentGroup, ...]:
    """Returns the groups for judging, for what the subject needs, and for trials."""
    titles = ("judging", f"what the {noun} needs", "trials")
    judging, needs, trials = groups = tuple(map(parser.add_argument_group, titles))
    add_lists(
        judging,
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
    add_lists(
        needs,
        ("--env", "NAME=VALUE", f"a variable for the {noun}, such as one that shortens it"),
        ("--pip", "PACKAGE", "install this with pip; '.' is this project"),
        ("--conda", "PACKAGE", "install this from conda-forge"),
        ("--exclude", "GLOB", "leave this out of the folder's copy"),
    )
    others = [name for name in faults if name not in _defaults(faults)]
    summary = (
        f"the faults to try, separated by commas (default: {', '.join(_defaults(faults))}). "
        f"{_ALL} adds {', '.join(others)}"
    )
    add_lists(trials, ("--faults", "NAMES", summary))
    trials.add_argument(
        "--timeout",
        type=float,
        default=600,
        metavar="SECONDS",
        help="longest time that a clean run may take (default: 600)",
    )
    trials.add_argument(
        "--jobs", type=int, metavar="N", help=f"trials to run at once (default: {at_once})"
    )
    add_cluster_options(parser)
    add_json_option(parser)
    parser.add_argument("--html", type=Path, metavar="FILE", help="write the evidence as one page")
    return groups


def request_fields(args: argparse.Namespace) -> dict[str, Any]:
    """The fields of a `Request` that `add_options` gives."""
    same = ("tolerance", "ignore", "pip", "conda", "exclude", "timeout")
    fields = {name: getattr(args, name) for name in same}
    return {**fields, "results": args.result, "env": assignments("--env", args.env)}


def chosen_faults(args: argparse.Namespace, faults: Mapping[str, FaultKind]) -> list[str]:
    """This also refuses the other options that would fail only after all the trials."""
    given = [name.strip() for each in args.faults for name in each.split(",")]
    for name in given:
        require_one_of("fault", name, [*faults, _ALL])
    names = list(faults) if _ALL in given else given or _defaults(faults)
    if args.jobs is not None:
        require_count("--jobs", args.jobs)
    if args.html:
        page.FILE.require_writable(args.html)
    return list(dict.fromkeys(names))


def drive(
    report: Report[Any],
    names: list[str],
    args: argparse.Namespace,
    afterwards: Callable[[Executor, int], None],
) -> int:
    """Run the trials and then `afterwards`, hand the report over, and return the exit status."""
    subject, pool = report.subject, None
    try:
        with contextlib.ExitStack() as stack:
            with progress.task(f"running the {subject.NOUN} twice without a fault"):
                stack.enter_context(subject)
            progress.say(f"a clean run takes {subject.clean.seconds:.1f} s")
            width = args.jobs or subject.trials_at_once()
            subject.clusters.limit(width)
            pool = ThreadPoolExecutor(max(width, len(names)))  # a trial may wait for another
            title = f"running {len(names)} trials" if names[1:] else "running 1 trial"
            with progress.task(title, total=len(names)) as task:
                for trial in as_done(pool.submit(subject.trial, name) for name in names):
                    report.trials.append(trial)
                    show(trial, task)
            afterwards(pool, width)
    except CleanRunFailed as problem:
        report.problem = problem
        if isinstance(problem, CannotRun):
            report.trials = list(map(problem.trial, names))
    finally:
        if pool:  # only now that the clusters are gone, or Ctrl-C would wait for the trials
            pool.shutdown(cancel_futures=True)
    hidden = SecretValues(subject.request.env).hidden
    if args.json:
        print_json(**hidden(report.as_json()))
    elif text := report.as_text():
        print(hidden(text))
    if args.html:
        page.write(hidden(report.as_page()), args.html)
    if isinstance(report.problem, UsageError):
        raise report.problem
    return report.exit_status()


def show(trial: Trial, task: progress.Task, outcome: str = "") -> None:
    task.advance()
    progress.say(printable(f"[{task.done}/{task.total}] {trial.fault}: {outcome or trial.verdict}"))
