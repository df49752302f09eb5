"""An audit's outcome as text, as JSON and as a page."""

import shlex
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from slurmfault._audit.auditor import Auditor
from slurmfault._audit.baseline import Baseline
from slurmfault._audit.history import ClientRun
from slurmfault._audit.kinds import KINDS
from slurmfault._audit.verdicts import FINDINGS, VERDICTS, Trial
from slurmfault._base.text import for_terminal
from slurmfault._report.commands import Command, repeats
from slurmfault._report.page import Case, Page
from slurmfault._slurm.job import last_lines
from slurmfault._trials import reproducers

_WIDTH = 100
_LAST_COMMANDS = 4
_KEPT_OUTPUT = 4000
_MOST_CALLS = 1000


@dataclass
class Report:
    auditor: Auditor
    baseline: Baseline
    trials: list[Trial] = field(default_factory=list)
    tests: dict[str, Path] = field(default_factory=dict)
    """By fault, the test that was written for it."""

    def worst_first(self) -> list[Trial]:
        names = list(KINDS)
        return sorted(self.trials, key=lambda t: (VERDICTS.index(t.verdict), names.index(t.fault)))

    def findings(self) -> list[Trial]:
        return [trial for trial in self.worst_first() if trial.verdict in FINDINGS]

    def as_json(self) -> dict[str, Any]:
        return {
            "command": list(self.auditor.request.command),
            "slurm": self.auditor.slurm,
            "notes": self.auditor.notes(self.baseline),
            "adaptations": self.auditor.folder.adaptations,
            "baseline": _run_as_json(self.baseline.runs[1]),
            "trials": [
                {
                    "fault": trial.fault,
                    "verdict": trial.verdict,
                    "reason": trial.reason,
                    "test_file": str(self.tests[trial.fault])
                    if trial.fault in self.tests
                    else None,
                    **_run_as_json(trial.run or ClientRun()),
                }
                for trial in self.worst_first()
            ],
        }

    def as_text(self) -> str:
        rows = [("FAULT", "VERDICT", "WHY")]
        rows += [(trial.fault, trial.verdict, trial.reason) for trial in self.worst_first()]
        counts = Counter(trial.verdict for trial in self.worst_first())
        sections = [
            _wrapped("", self._clean_summary()),
            *(_wrapped("In the folder's copy: ", text) for text in self.auditor.folder.adaptations),
            *(_wrapped("Note: ", note) for note in self.auditor.notes(self.baseline)),
            "\n".join(_wrapped(f"{fault:<19}{verdict:<15}", why) for fault, verdict, why in rows),
            *map(self._details, self.findings()),
            ", ".join(f"{count} {verdict}" for verdict, count in counts.items()),
        ]
        return for_terminal("\n\n".join(sections))

    def as_page(self) -> Page:
        cases = [
            _as_case(
                trial.fault, trial.verdict, trial.reason, trial.run, KINDS[trial.fault].summary
            )
            for trial in self.worst_first()
        ]
        clean = _as_case("no fault", "baseline", self._clean_summary(), self.baseline.runs[1], "")
        return Page(
            title=f"slurmfault audit: {shlex.join(self.auditor.request.command)}",
            columns=("Fault", "Verdict", "Why"),
            cases=[*cases, clean],
            notes=self.auditor.notes(self.baseline),
            adaptations=self.auditor.folder.adaptations,
        )

    def _clean_summary(self) -> str:
        run, commands = self.baseline.runs[1], self.baseline.commands
        count = len(run.submissions)
        calls = ", ".join(f"{command} ({times})" for command, times in commands.items())
        return (
            f"A clean run takes {run.seconds:.0f} s, submits {count} job{'s' * (count != 1)}, and "
            f"calls {calls or 'no Slurm command that could be seen'}."
        )

    def _details(self, trial: Trial) -> str:
        lines = [f"{trial.fault}: {KINDS[trial.fault].summary}"]
        if trial.run:
            groups = repeats(_commands(trial.run))[-_LAST_COMMANDS:]
            lines += ["  Its last Slurm commands:"] * bool(groups)
            for command, times in groups:
                again = f" ({times} times)" * (times > 1)
                lines.append(f"    $ {_cut(command.text, len(again) + 6)}{again}")
                lines += (f"      {_cut(line, 6)}" for line in command.answer.splitlines()[:2])
            lines.append(f"  The end of its output:{last_lines(trial.run.output, 3)}")
        if trial.fault in self.tests:
            run_it = reproducers.command_for(self.auditor.request, self.tests[trial.fault])
            lines.append(f"  A test that shows it: {run_it}")
        return "\n".join(lines)


def _cut(line: str, used: int) -> str:
    return textwrap.shorten(line, _WIDTH - used, placeholder=" ...")


def _wrapped(label: str, text: str) -> str:
    indent = " " * len(label)
    return textwrap.fill(text, _WIDTH, initial_indent=label, subsequent_indent=indent)


def _commands(run: ClientRun) -> Sequence[Command]:
    return [
        Command(c.began, shlex.join([c.command, *c.arguments]), c.returncode, c.answer)
        for c in run.calls
    ]


def _run_as_json(run: ClientRun) -> dict[str, Any]:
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


def _as_case(name: str, verdict: str, reason: str, run: ClientRun | None, fault: str) -> Case:
    details = {"Fault": fault} if fault else {}
    if run is None:
        return Case(name, verdict, reason, details=details)
    own = {task.id for task in run.tasks}
    evidence = {
        **run.evidence,
        "jobs": [job for job in run.evidence["jobs"] if job["id"] in own],
        "timeline": [
            entry
            for entry in run.evidence["timeline"]
            if entry["seconds"] >= run.began or entry["kind"] == "fault"
        ],
    }
    return Case(name, verdict, reason, evidence, details, _commands(run))
