"""`slurmfault audit`: a Slurm client under each scheduler fault."""

import argparse
from pathlib import Path

from slurmfault._audit.auditor import PATIENCE, Auditor
from slurmfault._audit.report import AuditReport
from slurmfault._base.errors import UsageError
from slurmfault._cli import _trials
from slurmfault._trials.request import Request


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND..."
    parser.add_argument("command", nargs="+", metavar="COMMAND", help="the client's command")
    at_once = "two for each core, and 7 at most"
    judging, _, trials = _trials.add_options(parser, Auditor.NOUN, Auditor.FAULTS, at_once)
    judging.add_argument(
        "--patience",
        type=float,
        default=PATIENCE,
        metavar="SECONDS",
        help=f"least wait before a client counts as hung (default: {PATIENCE})",
    )
    trials.add_argument(
        "--tests", type=Path, metavar="DIR", help="write a pytest test for each finding there"
    )


def run(args: argparse.Namespace) -> int:
    names = _trials.chosen_faults(args, Auditor.FAULTS)
    if args.tests:
        try:
            args.tests.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(
                f"--tests needs a folder, and {args.tests}: {error.strerror}."
            ) from None
    request = Request(command=args.command, folder=Path.cwd(), **_trials.request_fields(args))
    report = AuditReport(Auditor(request, args.slurm, patience=args.patience))

    def write_tests(*_: object) -> None:
        if args.tests:
            report.write_tests(args.tests)

    return _trials.drive(report, names, args, write_tests)
