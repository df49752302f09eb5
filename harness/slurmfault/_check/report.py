"""What a check's report has besides the table: advice, assumptions, the search and the fix."""

import re
import shlex
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from slurmfault._check.checker import Checker
from slurmfault._check.clean_runs import opening, telling_log
from slurmfault._check.explore import CONFIRMATIONS, Exploration
from slurmfault._check.fixing.search import Fix
from slurmfault._check.judge import findings_of
from slurmfault._check.kinds import assumptions
from slurmfault._check.summary import summary
from slurmfault._fitting.remedies import for_submission, remedies
from slurmfault._report.page import Case, Page
from slurmfault._signatures import findings_in_script, render_findings
from slurmfault._signatures.findings import Finding
from slurmfault._slurm.job import last_lines
from slurmfault._timeline.schedule import describe
from slurmfault._trials.report import Report, listed, wrapped
from slurmfault._trials.reproducer import Reproducer, command_for
from slurmfault._trials.run import Run
from slurmfault._trials.subject import CannotRun
from slurmfault._trials.verdicts import Trial, Verdict, is_spoilt

_MOST_REMEDIES = 8


class CheckReport(Report[Checker]):
    def __init__(self, check: Checker) -> None:
        super().__init__(check, f"slurmfault check {check.request.title}")
        self.exploration: Exploration | None = None
        self.fix: Fix | None = None

    @property
    def found(self) -> Trial | None:
        return self.exploration.failure if self.exploration else None

    @property
    def assumptions(self) -> list[str]:
        return assumptions(self.subject.fit.site, [trial.fault for trial in self.trials])

    def summary(self) -> str:
        return summary(self.worst_first())

    def exit_status(self) -> int:
        if self.found:
            return 1
        return super().exit_status() or (
            5 if self.exploration and self.exploration.incidents else 0
        )

    def write_test(self, folder: Path) -> None:
        """Of the schedule that the search found."""
        assert self.exploration
        assert self.found
        check = self.subject
        stem = re.sub(r"\W", "_", Path(next(iter(check.folder.sources), "job")).stem)
        self.tests[self.found.fault] = Reproducer(
            name=f"{stem}_fault",
            summary="`slurmfault check --explore` found that this schedule breaks the job.",
            subject="Check",
            fault=[f"(faults.{fault!r}, {when!r})" for fault, when in self.exploration.schedule],
            passing=(Verdict.SURVIVED, Verdict.RESTARTED, Verdict.UNVERIFIED),
            keywords={"slurm": check.slurm},
        ).write(check.request, folder)

    def as_json(self) -> dict[str, Any]:
        report = super().as_json()
        report |= {"summary": self.summary(), "assumptions": self.assumptions}
        report["fidelity"] = "simulated" if self.subject.fit.site.simulate_gpus else None
        findings = self._diagnosis(self.problem.run) if self.problem else []
        report["baseline"] |= {"findings": [*map(asdict, findings)], "remedies": self._remedies()}
        if explored := self.exploration:
            report["explore"] = {
                "budget": explored.budget,
                "seed": explored.seed,
                "runs": len(explored.tried),
                "summary": self._search_summary(explored),
                "failure": self.found and self._trial_as_json(self.found),
                "schedule": [{"fault": repr(f), "when": repr(w)} for f, w in explored.schedule],
                "test": next(map(str, self.tests.values()), None),
            }
        if self.fix:
            report["fix"] = _fix_as_json(self.fix)
        return report

    def as_page(self) -> Page:
        page = super().as_page()
        notes = [*page.notes, *(f"Assumed: {text}" for text in self.assumptions)]
        if self.exploration:
            notes.append(f"Search: {self._search_summary(self.exploration)}")
        found = [self._trial_as_case(self.found)] if self.found else []
        return replace(page, notes=notes, cases=[*found, *page.cases])

    def _sections(self) -> list[str]:
        if problem := self.problem:
            return [
                self._table()
                if self.trials
                else wrapped("", f"{opening(problem.run)} {problem.reason}"),
                f"The end of its output:{last_lines(telling_log(problem.run), 15)}",
                render_findings(self._diagnosis(problem.run)),
                listed("To make it run here:", self._remedies()),
            ]
        advised = [trial for trial in self.worst_first() if trial.mitigation]
        sections = [self._table(), *(_details(t) for t in advised if t.verdict.is_bad)]
        others = [trial for trial in advised if not trial.verdict.is_bad]
        for advice in dict.fromkeys(trial.mitigation for trial in others):
            names = ", ".join(trial.fault for trial in others if trial.mitigation == advice)
            sections.append(f"{names}: starts over\n{wrapped('  Fix: ', advice)}")
        sections.append(listed("These verdicts assume:", self.assumptions))
        if self.exploration:
            sections.append(wrapped("Search: ", self._search_summary(self.exploration)))
        if self.found:
            sections.append(_details(self.found))
        for test in self.tests.values():
            sections.append(f"Run it again with: {command_for(self.subject.request, test)}")
        return [*sections, *self._fix_sections(self.fix)] if self.fix else sections

    def _trial_as_json(self, trial: Trial) -> dict[str, Any]:
        again = trial.resubmitted and super()._trial_as_json(trial.resubmitted)
        keys = ("verdict", "reason", "kept", "jobs")
        return super()._trial_as_json(trial) | {
            "resubmitted": again and {k: again[k] for k in keys}
        }

    def _run_as_json(self, run: Run | None) -> dict[str, Any]:
        def attempts(job: dict[str, Any]) -> list[dict[str, Any]]:
            return [{key: each[key] for key in ("state", "nodes")} for each in job["attempts"]]

        jobs = run.evidence["jobs"][run.first_submission :] if run else ()
        keys = ("id", "state", "exit_code")
        return {"jobs": [{k: job[k] for k in keys} | {"attempts": attempts(job)} for job in jobs]}

    def _with_evidence(self, case: Case, run: Run) -> Case:
        return replace(case, evidence=(run.resubmission or run).evidence)

    def _fix_sections(self, fix: Fix) -> list[str]:
        rejected = (f"To {edit}: {why}" for edit, why in fix.rejected.items())
        sections = [listed("These edits were tried, and not kept:", rejected)]
        if not fix.edits:
            text = f"No edit of {fix.script} was proved to help, so --fix wrote no patch."
            if fix.file.is_file() and fix.file.stat().st_size:
                text += f" {fix.file} is from an earlier run."
            return [*sections, wrapped("", text)]
        verdicts = ((fault, before, fix.after[fault]) for fault, before in fix.before.items())
        harms = ((name, harm.outcome.value, harm.reason) for name, harm in fix.harms.items())
        sections += [
            wrapped("", f"These edits of {fix.script} helped: {'; '.join(fix.edits)}."),
            self._rows([("FAULT", "BEFORE", "AFTER"), *verdicts]),
            self._rows([("TRIAL FOR HARM", "OUTCOME", "WHY"), *harms]),
        ]
        if fix.progress_files:
            text = (
                "The job is requeued for as long as these files change: "
                f"{' '.join(fix.progress_files)}. If a real run saves its work elsewhere, change "
                "--progress in the patched script."
            )
            sections.append(wrapped("", text))
        if fix.longest_silence:
            text = (
                f"The job counts as hung after {fix.longest_silence // 60} minutes in which it "
                "prints and saves nothing. If a real run can be silent for longer, raise --seconds "
                "in the patched script."
            )
            sections.append(wrapped("", text))
        folder, patch = (shlex.quote(str(p)) for p in (self.subject.request.folder, fix.file))
        return [*sections, f"Apply the patch with: patch -p1 -d {folder} < {patch}"]

    def _remedies(self) -> list[str]:
        if not self.problem:
            return []
        folder, command = self.subject.folder, self.subject.request.command
        found = remedies("\n".join(self.problem.run.logs().values()), folder.names)
        if script := folder.submitted_script:
            found = [*for_submission(folder.sources[script], command), *found]
        return found[:_MOST_REMEDIES]

    def _diagnosis(self, run: Run) -> list[Finding]:
        """Of the baseline's logs, and of the shell scripts themselves."""
        if isinstance(self.problem, CannotRun):  # its logs show our limit, and no cause of its own
            return []
        found = {finding.signature: finding for finding in findings_of(run)}
        found.pop("preempted", None)  # nothing preempts a clean run, whatever it prints
        for name, text in self.subject.folder.sources.items():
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
        if flaky := [trial.fault for trial in explored.tried if trial.verdict.is_bad]:
            text += f" This broke it only some of the time: {flaky[0]}."
        if missed := sum(
            t.verdict is Verdict.NOT_TESTED and not is_spoilt(t) for t in explored.tried
        ):
            text += f" In {missed} of them, a fault never fired."
        if incidents := explored.incidents:
            text += f" The search is incomplete, as the cluster went wrong: {incidents[0]}"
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


def _details(trial: Trial) -> str:
    lines = [f"{trial.fault}: {trial.verdict}"]
    lines.append(wrapped("  Aim: ", trial.aim) if trial.aim else f"  {trial.reason}")
    for finding in trial.findings:
        lines.append(wrapped("  Log: ", f"{finding.signature} ({finding.file}): {finding.excerpt}"))
    if trial.run and trial.run.jobs and trial.verdict is not Verdict.WRONG_RESULT:
        job = (trial.run.unfinished or trial.run.jobs)[-1]
        if not any(f.excerpt in last_lines(job.outputs[-1], 1) for f in trial.findings):
            lines.append(f"  The end of job {job.id}'s output:{last_lines(job.outputs[-1], 3)}")
    again = trial.resubmitted and trial.resubmitted.mitigation
    lines += [wrapped("  Fix: ", advice) for advice in (again, trial.mitigation) if advice]
    return "\n".join(lines)
