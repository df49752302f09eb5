"""A check's outcome as text, as JSON and as the cases of an evidence page."""

import shlex
import textwrap
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from slurmfault._base.text import printable
from slurmfault._check.assumptions import assumptions
from slurmfault._check.checker import BaselineFailed, Checker
from slurmfault._check.explore import CONFIRMATIONS, Exploration
from slurmfault._check.fixing.search import Fix
from slurmfault._check.kinds import KINDS
from slurmfault._check.remedies import for_submission, remedies
from slurmfault._check.verdicts import BAD, VERDICTS, TrialRecord, findings_of
from slurmfault._report.page import Case, Page
from slurmfault._signatures import findings_in_script, render_findings
from slurmfault._signatures.findings import Finding
from slurmfault._slurm.job import last_lines
from slurmfault._timeline.schedule import describe
from slurmfault._trials import reproducers
from slurmfault._trials.run import Run

_MOST_REMEDIES = 8
_WIDTH = 100
_FAULT_WIDTH = 16
_VERDICT_WIDTH = 14


@dataclass
class Report:
    check: Checker
    problem: BaselineFailed | None = None
    trials: list[TrialRecord] = field(default_factory=list)
    exploration: Exploration | None = None
    test_file: Path | None = None
    fix: Fix | None = None

    @property
    def found(self) -> TrialRecord | None:
        return self.exploration.failure if self.exploration else None

    @property
    def has_failed(self) -> bool:
        return bool(self.problem or self.found or any(t.verdict in BAD for t in self.trials))

    @property
    def assumptions(self) -> list[str]:
        return assumptions(self.check.fit.site, [trial.fault for trial in self.trials])

    def worst_first(self) -> list[TrialRecord]:
        order = list(KINDS)
        return sorted(self.trials, key=lambda t: (VERDICTS.index(t.verdict), order.index(t.fault)))

    def as_json(self) -> dict[str, Any]:
        check, problem = self.check, self.problem
        run = problem.run if problem else check.baseline.run
        report = {
            "command": list(check.request.command),
            "slurm": check.slurm,
            "adaptations": list(check.fit.adaptations),
            "notes": check.notes,
            "assumptions": self.assumptions,
            "baseline": {
                "passed": not problem,
                "reason": problem.reason if problem else None,
                "findings": list(map(asdict, self._diagnosis(run))) if problem else [],
                "remedies": self._remedies(),
                "jobs": _jobs(run),
            },
            "trials": list(map(_as_json, self.worst_first())),
        }
        if explored := self.exploration:
            report["explore"] = {
                "budget": explored.budget,
                "seed": explored.seed,
                "runs": len(explored.tried),
                "summary": self._search_summary(explored),
                "failure": _as_json(self.found) if self.found else None,
                "schedule": [{"fault": repr(f), "when": repr(w)} for f, w in explored.schedule],
                "test": str(self.test_file) if self.test_file else None,
            }
        if self.fix:
            report["fix"] = _fix_as_json(self.fix)
        return report

    def as_text(self) -> str:
        check = self.check
        sections = []
        if adaptations := check.fit.adaptations:
            sections.append("\n".join(["To fit this job:", *(f"  {a}" for a in adaptations)]))
        sections += [_wrapped("Note: ", note) for note in check.notes]
        if self.problem:
            sections.append(_wrapped("", f"The job fails without any fault. {self.problem.reason}"))
            sections.append(f"The end of its output:{last_lines(self.problem.log, 15)}")
            sections.append(render_findings(self._diagnosis(self.problem.run)))
            if lines := [_wrapped("  - ", remedy) for remedy in self._remedies()]:
                sections.append("\n".join(["To make it run here:", *lines]))
        else:
            sections.append(self._table())
            advised = [trial for trial in self.worst_first() if trial.mitigation]
            sections += [_details(t) for t in advised if t.verdict in BAD]
            for verdict in ("restarted", "unverified"):
                if alike := [trial for trial in advised if trial.verdict == verdict]:
                    names = ", ".join(trial.fault for trial in alike)
                    advice = _wrapped("  Fix: ", alike[0].mitigation)
                    sections.append(f"{names}: {verdict}\n{advice}")
        if assumed := [_wrapped("  - ", text) for text in self.assumptions]:
            sections.append("\n".join(["These verdicts assume:", *assumed]))
        if self.exploration:
            sections.append(_wrapped("Search: ", self._search_summary(self.exploration)))
        if self.found:
            sections.append(_details(self.found))
        if self.test_file:
            command = reproducers.command_for(check.request, self.test_file)
            sections.append(f"Run it again with: {command}")
        if self.fix:
            sections.append(_fix_summary(self.fix, check.request.folder))
        lines = "\n\n".join(filter(None, sections)).split("\n")
        return "\n".join(map(printable, lines))

    def as_page(self) -> Page:
        check = self.check
        if self.problem:
            clean = Case("baseline", "failed", self.problem.reason, self.problem.run.evidence)
        else:
            run = check.baseline.run
            clean = Case("baseline", "passed", "No fault.", run.evidence)
        trials = [*filter(None, [self.found]), *self.worst_first()]
        notes = [*check.notes, *(f"Assumed: {text}" for text in self.assumptions)]
        if self.exploration:
            notes.append(f"Search: {self._search_summary(self.exploration)}")
        return Page(
            title=f"slurmfault check {check.request.title}",
            columns=("Fault", "Verdict", "Why"),
            cases=[*map(_as_case, trials), clean],
            notes=notes,
            adaptations=check.fit.adaptations,
        )

    def _table(self) -> str:
        trials = ((trial.fault, trial.verdict, trial.reason) for trial in self.worst_first())
        table = _rows([("FAULT", "VERDICT", "WHY"), *trials])
        counts = Counter(trial.verdict for trial in self.worst_first())
        return f"{table}\n\n" + ", ".join(f"{n} {verdict}" for verdict, n in counts.items())

    def _remedies(self) -> list[str]:
        if not self.problem:
            return []
        folder, command = self.check.folder, self.check.request.command
        found = remedies("\n".join(self.problem.run.logs().values()), folder.names)
        if script := folder.submitted_script:
            found = [*for_submission(folder.sources[script], command), *found]
        return found[:_MOST_REMEDIES]

    def _diagnosis(self, run: Run) -> list[Finding]:
        """Of the baseline's logs, and of the shell scripts themselves."""
        found = {finding.signature: finding for finding in findings_of(run)}
        found.pop("preempted", None)  # nothing preempts a clean run, whatever it prints
        for name, text in self.check.folder.sources.items():
            if "csh" in text.partition("\n")[0]:  # the reader of scripts knows only sh and its kin
                continue
            if "#SBATCH" in text or ("sbatch" in text and not name.endswith(".py")):
                for finding in findings_in_script(text.encode(errors="replace"), name):
                    found.setdefault(finding.signature, finding)
        return list(found.values())

    @staticmethod
    def _search_summary(explored: Exploration) -> str:
        if explored.skipped:
            return explored.skipped
        spent = f"{len(explored.tried)} of {explored.budget} runs, with seed {explored.seed}"
        if explored.failure:
            return (
                f"In {spent}, this broke the job, and did so {CONFIRMATIONS} more times out of "
                f"{CONFIRMATIONS}: {describe(explored.schedule)}."
            )
        text = f"Nothing broke the job every time in {spent}."
        if flaky := [trial.fault for trial in explored.tried if trial.verdict in BAD]:
            text += f" This broke it only some of the time: {flaky[0]}."
        if missed := sum(trial.verdict == "not-tested" for trial in explored.tried):
            text += f" In {missed} of them, a fault never fired."
        if not explored.is_sweep_whole:
            text += f" The {explored.points} operations of the save path need a larger --budget."
        return text


def _fix_as_json(fix: Fix) -> dict[str, Any]:
    return asdict(fix) | {
        "file": str(fix.file) if fix.edits else None,
        "harms": [
            {"trial": name, "outcome": harm.outcome.value, "reason": harm.reason}
            for name, harm in fix.harms.items()
        ],
        "rejected": [{"edit": edit, "reason": reason} for edit, reason in fix.rejected.items()],
    }


def _fix_summary(fix: Fix, folder: Path) -> str:
    rejected = [_wrapped("  - ", f"To {edit}: {why}") for edit, why in fix.rejected.items()]
    sections = ["\n".join(["These edits were tried, and not kept:", *rejected])] if rejected else []
    if not fix.edits:
        text = f"No edit of {fix.script} that --fix knows was proved to help, so it wrote no patch."
        if fix.file.is_file() and fix.file.stat().st_size:
            text += f" {fix.file} is from an earlier run."
        return "\n\n".join([*sections, _wrapped("", text)])
    verdicts = [
        ("FAULT", "BEFORE", "AFTER"),
        *((f, v, fix.after[f]) for f, v in fix.before.items()),
    ]
    harms = [(name, harm.outcome.value, harm.reason) for name, harm in fix.harms.items()]
    sections += [
        _wrapped("", f"These edits of {fix.script} helped: {'; '.join(fix.edits)}."),
        _rows(verdicts),
        _rows([("TRIAL FOR HARM", "OUTCOME", "WHY"), *harms]),
    ]
    if fix.progress_files:
        text = (
            f"The job is requeued for as long as these files change: {' '.join(fix.progress_files)}"
            ". If a real run saves its work elsewhere, change --progress in the patched script."
        )
        sections.append(_wrapped("", text))
    command = f"patch -p1 -d {shlex.quote(str(folder))} < {shlex.quote(str(fix.file))}"
    return "\n\n".join([*sections, f"Apply the patch with: {command}"])


def _rows(rows: Iterable[tuple[str, str, str]]) -> str:
    return "\n".join(
        _wrapped(f"{first:<{_FAULT_WIDTH}}{second:<{_VERDICT_WIDTH}}", rest)
        for first, second, rest in rows
    )


def _jobs(run: Run | None) -> list[dict[str, Any]]:
    return [
        {
            "id": job["id"],
            "state": job["state"],
            "exit_code": job["exit_code"],
            "attempts": [
                {"state": attempt["state"], "nodes": attempt["nodes"]}
                for attempt in job["attempts"]
            ],
        }
        for job in (run.evidence["jobs"] if run else ())
    ]


def _as_json(trial: TrialRecord) -> dict[str, Any]:
    return {
        "fault": trial.fault,
        "verdict": trial.verdict,
        "reason": trial.reason,
        "aim": trial.aim or None,
        "mitigation": trial.mitigation,
        "findings": list(map(asdict, trial.findings)),
        "jobs": _jobs(trial.run),
    }


def _as_case(trial: TrialRecord) -> Case:
    details = {"Aim": trial.aim, "Fix": trial.mitigation}
    evidence = trial.run.evidence if trial.run else None
    shown = {label: text for label, text in details.items() if text}
    return Case(trial.fault, trial.verdict, trial.reason, evidence, shown)


def _details(trial: TrialRecord) -> str:
    lines = [f"{trial.fault}: {trial.verdict}"]
    lines.append(_wrapped("  Aim: ", trial.aim) if trial.aim else f"  {trial.reason}")
    for finding in trial.findings:
        lines.append(
            _wrapped("  Log: ", f"{finding.signature} ({finding.file}): {finding.excerpt}")
        )
    if trial.run and trial.run.jobs and trial.verdict != "wrong-result":
        job = (trial.run.unfinished or trial.run.jobs)[-1]
        if not any(f.excerpt in last_lines(job.outputs[-1], 1) for f in trial.findings):
            lines.append(f"  The end of job {job.id}'s output:{last_lines(job.outputs[-1], 3)}")
    if trial.mitigation:
        lines.append(_wrapped("  Fix: ", trial.mitigation))
    return "\n".join(lines)


def _wrapped(label: str, text: str | None) -> str:
    return textwrap.fill(
        text or "",
        _WIDTH,
        initial_indent=label,
        subsequent_indent=" " * len(label),
        break_long_words=False,
        break_on_hyphens=False,
    )
