"""The trials of a subject as text, as JSON and as an evidence page."""

import textwrap
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any, Generic

from slurmfault._base.text import for_terminal, printable
from slurmfault._report.page import Case, Page
from slurmfault._trials import verdicts
from slurmfault._trials.run import Run
from slurmfault._trials.subject import CannotRun, CleanRunFailed, SubjectT
from slurmfault._trials.verdicts import Trial, Verdict

WIDTH = 100
_SECOND_SBATCH = {
    Verdict.SURVIVED: "carries on",
    Verdict.RESTARTED: "starts over",
    Verdict.FAILED: "fails too",
    Verdict.HUNG: "hangs",
    Verdict.WRONG_RESULT: "gives a wrong result",
    Verdict.UNVERIFIED: "is unverified",
    Verdict.NOT_TESTED: "runs",
}


class Report(ABC, Generic[SubjectT]):
    """A subclass says how to show one of its runs, and may add sections."""

    def __init__(self, subject: SubjectT, title: str) -> None:
        self.subject, self.title = subject, title
        self.problem: CleanRunFailed | None = None
        self.trials: list[Trial] = []
        self.tests: dict[str, Path] = {}
        """By fault, the test that was written for it."""

    def worst_first(self) -> list[Trial]:
        order = list(self.subject.FAULTS)
        return sorted(self.trials, key=lambda t: (verdicts.severity(t), order.index(t.fault)))

    def summary(self) -> str:
        """The sentences with which the report opens, if it has any."""
        return ""

    def exit_status(self) -> int:
        has_failed = self.problem and not isinstance(self.problem, CannotRun)
        return 1 if has_failed else verdicts.exit_status([t.verdict for t in self.trials])

    def as_json(self) -> dict[str, Any]:
        subject, problem = self.subject, self.problem
        return {
            "command": list(subject.request.command),
            "slurm": subject.slurm,
            "adaptations": list(subject.adaptations),
            "notes": subject.notes,
            "baseline": {
                "passed": not problem,
                "reason": problem.reason if problem else None,
                **self._run_as_json(problem.run if problem else subject.clean),
            },
            "trials": list(map(self._trial_as_json, self.worst_first())),
        }

    def as_text(self) -> str:
        sections = [
            wrapped("", self.summary()),
            listed(f"To fit this {self.subject.NOUN}:", self.subject.adaptations, "  "),
            *(wrapped("Note: ", note) for note in self.subject.notes),
            *self._sections(),
        ]
        lines = for_terminal("\n\n".join(filter(None, sections))).split("\n")
        return "\n".join(map(printable, lines))

    def as_page(self) -> Page:
        if problem := self.problem:
            clean = Case("baseline", "not-tested" if self.trials else "failed", problem.reason)
        else:
            clean = Case("baseline", "passed", "No fault.")
        clean = self._with_evidence(clean, problem.run if problem else self.subject.clean)
        return Page(
            title=self.title,
            columns=("Fault", "Verdict", "Why"),
            cases=[*map(self._trial_as_case, self.worst_first()), clean],
            notes=[*filter(None, [self.summary()]), *self.subject.notes],
            adaptations=self.subject.adaptations,
        )

    def _table(self) -> str:
        trials = self.worst_first()
        table = self._rows(
            [("FAULT", "VERDICT", "WHY"), *((t.fault, t.verdict, explained(t)) for t in trials)]
        )
        counts = Counter(trial.verdict for trial in trials)
        return f"{table}\n\n" + ", ".join(f"{n} {verdict}" for verdict, n in counts.items())

    def _rows(self, rows: Iterable[tuple[str, str, str]]) -> str:
        widths = [max(map(len, names)) + 2 for names in (self.subject.FAULTS, Verdict)]
        return "\n".join(
            wrapped(f"{first:<{widths[0]}}{second:<{widths[1]}}", rest)
            for first, second, rest in rows
        )

    def _trial_as_json(self, trial: Trial) -> dict[str, Any]:
        return {
            "fault": trial.fault,
            "verdict": str(trial.verdict),
            "reason": trial.reason,
            "kept": trial.kept,
            "aim": trial.aim or None,
            "mitigation": trial.mitigation,
            "findings": list(map(asdict, trial.findings)),
            "test_file": str(self.tests[trial.fault]) if trial.fault in self.tests else None,
            **self._run_as_json(trial.run),
        }

    def _trial_as_case(self, trial: Trial) -> Case:
        details = {
            name: text for name, text in (("Aim", trial.aim), ("Fix", trial.mitigation)) if text
        }
        tone = trial.verdict.grade.value
        case = Case(trial.fault, str(trial.verdict), explained(trial), details=details, tone=tone)
        return self._with_evidence(case, trial.run) if trial.run else case

    @abstractmethod
    def _sections(self) -> list[str]:
        """Those of the text, after the notes."""

    @abstractmethod
    def _run_as_json(self, run: Run | None) -> dict[str, Any]: ...

    @abstractmethod
    def _with_evidence(self, case: Case, run: Run) -> Case: ...


def explained(trial: Trial) -> str:
    if not (again := trial.resubmitted):
        return trial.reason
    return f"{trial.reason} A second sbatch {_SECOND_SBATCH[again.verdict]}: {again.reason}"


def listed(heading: str, items: Iterable[str], mark: str = "  - ") -> str:
    """Nothing, if there is no item."""
    lines = [wrapped(mark, item) for item in items]
    return "\n".join([heading, *lines]) if lines else ""


def wrapped(label: str, text: str | None) -> str:
    return textwrap.fill(
        text or "",
        WIDTH,
        initial_indent=label,
        subsequent_indent=" " * len(label),
        break_long_words=False,
        break_on_hyphens=False,
    )
