"""`slurmfault diagnose`: from a log or a job's id to its causes."""

import argparse
import os
import sys
from dataclasses import asdict

from slurmfault._base.errors import UsageError, exit_status
from slurmfault._base.text import printable
from slurmfault._cli._common import add_json_option, print_json
from slurmfault._signatures.catalog import site_files
from slurmfault._support.diagnosis import Diagnosis, diagnose
from slurmfault._support.reply import reply
from slurmfault._support.report import as_text, task_of
from slurmfault._support.tasks import Task


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "logs",
        nargs="*",
        metavar="FILE",
        help="a log, a directory of logs or of a workflow, or - for standard input",
    )
    parser.add_argument(
        "--job", metavar="ID", help="ask this machine's Slurm about that job, and find its logs"
    )
    parser.add_argument(
        "--script",
        help="also look for mistakes in this batch script, or in a script that calls sbatch",
    )
    parser.add_argument(
        "--catalog",
        action="append",
        default=[],
        metavar="FILE",
        help="also use the signatures in this catalog file ($SLURMFAULT_CATALOG names more)",
    )
    form = parser.add_mutually_exclusive_group()
    add_json_option(form)
    form.add_argument("--reply", action="store_true", help="print an answer for the ticket")


def run(args: argparse.Namespace) -> int:
    if not args.logs and args.script is None and args.job is None:
        raise UsageError("Give a log, a directory, - for standard input, --job or --script.")
    catalogs = [*site_files(), *args.catalog]
    diagnosis = diagnose(*args.logs, script=args.script, job=args.job, catalogs=catalogs)
    for file, reason in diagnosis.unreadable.items():
        print(printable(f"slurmfault: cannot read {file}: {reason}."), file=sys.stderr)
    if args.json:
        _print_json(diagnosis)
    elif args.reply:
        print(reply(diagnosis))
        for sentence in diagnosis.unseen:
            print(printable(f"slurmfault: {sentence}"), file=sys.stderr)
    elif text := as_text(diagnosis, wants_a_table=any(map(os.path.isdir, args.logs))):
        print(text)
    return exit_status(UsageError) if diagnosis.unreadable else 0


def _print_json(diagnosis: Diagnosis) -> None:
    errors = {file: asdict(error) for file, error in diagnosis.last_errors.items()}
    ends = {file: asdict(finish) for file, finish in diagnosis.finished.items()}
    print_json(
        findings=[*map(asdict, diagnosis.findings)],
        files=[
            {"file": f, "task": task_of(f), "last_error": errors.get(f), "finished": ends.get(f)}
            for f in diagnosis.files
        ],
        unreadable=[{"file": f, "reason": why} for f, why in diagnosis.unreadable.items()],
        tasks=[*map(_task, diagnosis.tasks)],
        resubmit=diagnosis.resubmit,
        unseen=diagnosis.unseen,
    )


def _task(task: Task) -> dict[str, object]:
    found = {"findings": [each.signature for each in task.findings]}
    return asdict(task) | found | {"cause": task.cause and task.cause.signature}
