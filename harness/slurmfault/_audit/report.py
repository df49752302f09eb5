"""What an audit's report has besides the table: the client's calls, and tests for its findings."""

import shlex
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from slurmfault._audit.auditor import PATIENCE, Auditor
from slurmfault._audit.history import ClientRun
from slurmfault._report.commands import Command, repeats
from slurmfault._report.page import Case
from slurmfault._slurm.job import last_lines
from slurmfault._trials.report import WIDTH, Report, wrapped
from slurmfault._trials.reproducer import Reproducer, command_for
from slurmfault._trials.run import Run
from slurmfault._trials.verdicts import Trial, Verdict

_LAST_COMMANDS = 4
_KEPT_OUTPUT = 4000
_MOST_CALLS = 1000


class AuditReport(Report[Auditor]):
    def __init__(self, auditor: Auditor) -> None:
        super().__init__(auditor, f"slurmfault audit: {shlex.join(auditor.request.command)}")

    def findings(self) -> list[Trial]:
        return [trial for trial in self.worst_first() if trial.verdict.is_bad]

    def write_tests(self, folder: Path) -> None:
        auditor = self.subject
        patience = {"patience": auditor.patience} if auditor.patience != PATIENCE else {}
        for trial in self.findings():
            self.tests[trial.fault] = Reproducer(
                name=f"audit_{trial.fault.replace('-', '_')}",
                summary=f"Here {trial.aim}. `slurmfault audit` judged this client {trial.verdict}.",
                subject="Audit",
                fault=trial.fault,
                passing=(Verdict.CORRECT, Verdict.GAVE_UP),
                keywords={**patience, "slurm": auditor.slurm},
            ).write(auditor.request, folder)

    def _sections(self) -> list[str]:
        if self.problem:  # without trials, it is shown as an error
            return [self._table()] if self.trials else []
        run, commands = self.subject.clean, self.subject.baseline.commands
        count = len(run.submissions)
        calls = ", ".join(f"{command} ({times})" for command, times in commands.items())
        summary = (
            f"A clean run takes {run.seconds:.0f} s, submits {count} "
            f"{'job' if count == 1 else 'jobs'}, and calls {calls or 'no Slurm command'}."
        )
        return [wrapped("", summary), self._table(), *map(self._details, self.findings())]

    def _details(self, trial: Trial) -> str:
        assert isinstance(trial.run, ClientRun)
        lines = [f"{trial.fault}: {trial.aim}"]
        if groups := repeats(_commands(trial.run))[-_LAST_COMMANDS:]:
            lines.append("  Its last Slurm commands:")
        for command, times in groups:
            again = f" ({times} times)" if times > 1 else ""
            lines.append(f"    $ {_cut(command.text, len(again) + 6)}{again}")
            lines += (f"      {_cut(line, 6)}" for line in command.answer.splitlines()[:2])
        lines.append(f"  The end of its output:{last_lines(trial.run.output, 3)}")
        if test := self.tests.get(trial.fault):
            lines.append(f"  A test that shows it: {command_for(self.subject.request, test)}")
        return "\n".join(lines)

    def _run_as_json(self, run: Run | None) -> dict[str, Any]:
        return _as_json(run if isinstance(run, ClientRun) else ClientRun())

    def _with_evidence(self, case: Case, run: Run) -> Case:
        """Without the user's other jobs, and what it took to make them."""
        assert isinstance(run, ClientRun)
        own, timeline = {task.id for task in run.tasks}, run.evidence["timeline"]
        evidence = {
            **run.evidence,
            "jobs": [job for job in run.evidence["jobs"] if job["id"] in own],
            "timeline": [e for e in timeline if e["seconds"] >= run.began or e["kind"] == "fault"],
        }
        return replace(case, evidence=evidence, calls=_commands(run))


def _cut(line: str, used: int) -> str:
    return textwrap.shorten(line, WIDTH - used, placeholder=" ...")


def _commands(run: ClientRun) -> Sequence[Command]:
    return [
        Command(c.began, shlex.join([c.command, *c.arguments]), c.returncode, c.answer)
        for c in run.calls
    ]


def _as_json(run: ClientRun) -> dict[str, Any]:
    def since_start(moment: float | None) -> float | None:
        return None if moment is None else round(moment - run.began, 2)

    return {
        "returncode": run.returncode,
        "seconds": round(run.seconds, 2),
        "output": run.output[-_KEPT_OUTPUT:],
        "jobs": [
            {
                "id": task.id,
                "name": task.name,
                "state": task.state,
                "started": since_start(task.started),
                "ended": since_start(task.ended),
            }
            for task in run.tasks
        ],
        "calls": [
            {
                "seconds": since_start(call.began),
                "command": [call.command, *call.arguments],
                "returncode": call.returncode,
                "answer": call.answer,
            }
            for call in run.calls[:_MOST_CALLS]
        ],
    }
