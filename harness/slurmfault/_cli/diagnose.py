"""`slurmfault diagnose`: from a log to its causes."""

import argparse
import os
import sys
from dataclasses import asdict

from slurmfault._base.errors import UsageError, exit_status
from slurmfault._base.text import printable
from slurmfault._signatures.catalog import site_files
from slurmfault._signatures.diagnosis import Diagnosis, diagnose
from slurmfault._signatures.findings import Finding
from slurmfault._signatures.render import (
    WHAT_TO_COLLECT,
    describe,
    describe_last_errors,
    table,
    task_of,
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "logs",
        nargs="*",
        metavar="FILE",
        help="a log, a directory of logs, or - to read a log from standard input",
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
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    if not args.logs and args.script is None:
        raise UsageError("Give a log, a directory of logs, - for standard input, or --script.")
    diagnosis = diagnose(*args.logs, script=args.script, catalogs=[*site_files(), *args.catalog])
    for file, reason in diagnosis.unreadable.items():
        print(printable(f"slurmfault: cannot read {file}: {reason}."), file=sys.stderr)
    if report := _as_json(diagnosis) if args.json else _as_text(diagnosis, args):
        print(report)
    return exit_status(UsageError) if diagnosis.unreadable else 0


def _as_json(diagnosis: Diagnosis) -> str:
    import json

    def task(file: str) -> str | None:
        numbers = task_of(file)
        return f"{numbers[0]}_{numbers[1]}" if numbers else None

    errors = {file: asdict(error) for file, error in diagnosis.last_errors.items()}
    report = {
        "schema": 1,
        "findings": [asdict(finding) for finding in diagnosis.findings],
        "files": [
            {"file": file, "task": task(file), "last_error": errors.get(file)}
            for file in diagnosis.files
        ],
        "unreadable": [{"file": f, "reason": why} for f, why in diagnosis.unreadable.items()],
    }
    return json.dumps(report, indent=2)


def _as_text(diagnosis: Diagnosis, args: argparse.Namespace) -> str:
    files, findings = diagnosis.files, diagnosis.findings
    sections = []
    if len(files) > 1 or (files and any(map(os.path.isdir, args.logs))):
        sections.append(table(files, findings, diagnosis.last_errors))
    # The table has every file; a hundred tasks with one cause need its advice once.
    first_of_each: dict[str, Finding] = {}
    for finding in findings:
        first_of_each.setdefault(finding.signature, finding)
    for signature, first in first_of_each.items():
        others = [each for each in findings if each.signature == signature and each is not first]
        sections.append(describe(first, also=others))
    in_logs = any(finding.file != args.script for finding in findings)
    if diagnosis.last_errors:
        sections.append(describe_last_errors(diagnosis.last_errors, has_findings=in_logs))
    elif files and not in_logs:
        sections.append(WHAT_TO_COLLECT if not findings else "The log itself shows no known cause.")
    elif not findings and not diagnosis.unreadable:
        sections.append("The script shows none of the known mistakes.")
    return "\n\n".join(sections)
