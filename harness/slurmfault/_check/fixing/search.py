"""Find a patch to the batch script that improves a verdict and does no harm, by running it."""

import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from slurmfault._base import progress
from slurmfault._base.errors import UsageError
from slurmfault._check.checker import Checker
from slurmfault._check.fixing import edits, harms, progress_files, requeueing, watchdog
from slurmfault._check.fixing.edits import Edit
from slurmfault._check.fixing.harms import Harm, Subject, is_better, is_worse
from slurmfault._check.kinds import HANG
from slurmfault._script import sbatch
from slurmfault._trials.subject import CleanRunFailed
from slurmfault._trials.verdicts import Trial, Verdict, is_spoilt


@dataclass
class Fix:
    file: Path
    script: str
    """The batch script's name in the job's folder."""
    before: Mapping[str, Verdict] = field(default_factory=dict)
    after: Mapping[str, Verdict] = field(default_factory=dict)
    """The verdicts, by fault."""
    edits: list[str] = field(default_factory=list)
    harms: Mapping[str, Harm] = field(default_factory=dict)
    """What the trials for harm gave with the whole patch."""
    progress_files: Sequence[str] = ()
    longest_silence: int | None = None
    """The seconds after which the patched job counts as hung."""
    rejected: dict[str, str] = field(default_factory=dict)
    """Why each of the other edits that were tried is not in the patch."""
    patch: str = ""


class _Proved(NamedTuple):
    text: str
    verdicts: Mapping[str, Verdict]
    harms: Mapping[str, Harm]
    progress_files: Sequence[str]


class _Rejected(Exception):
    """The reason why an edit is not kept."""


def prepare(check: Checker, file: Path) -> Fix:
    """Refuse what would fail only after all the trials."""
    sources, given = check.folder.sources, check.folder.submitted_script
    scripts = [given] if given else [name for name in sources if sbatch.options_of(sources[name])]
    if len(scripts) != 1 or not re.match(r"#!.*\b(ba|da|z|k)?sh\b", sources[scripts[0]]):
        raise UsageError(
            "--fix patches one batch script, for sh or bash. Check that script itself."
        )
    edits.FILE.require_writable(file)
    return Fix(file, scripts[0])


def search(fix: Fix, check: Checker, trials: Sequence[Trial], pool: Executor) -> None:
    """Try each edit on top of those that were kept."""
    fix.before = fix.after = {trial.fault: trial.verdict for trial in trials}
    original = text = check.folder.sources[fix.script]
    hangs = fix.before.get(HANG) is Verdict.HUNG
    signs = watchdog.signs_of(check.clean) if hangs else None
    if hangs and not signs:
        fix.rejected[edits.AGAINST_HANGS] = (
            "A real run could be silent for most of its time limit without hanging. Have it print "
            "or save more often, or check a run with more steps."
        )
    for edit in edits.edits_for(fix.script, check.folder.sources, signs):
        targets = [
            fault
            for fault, verdict in fix.after.items()
            if verdict in edit.verdicts and fault in (edit.faults or fix.after)
        ]
        if not targets or (edited := edit.apply(text)) == text:
            continue
        candidate = check.rewritten({fix.script: edited})
        try:
            with progress.task(f"trying to {edit.title}"), candidate:
                proved = _prove(fix, edit, targets, check, candidate, pool)
        except CleanRunFailed as problem:
            fix.rejected[edit.title] = f"The job then fails without any fault. {problem.reason}"
        except _Rejected as why:
            fix.rejected[edit.title] = str(why)
        else:
            text, fix.after, fix.harms = proved.text, proved.verdicts, proved.harms
            fix.progress_files = proved.progress_files or fix.progress_files
            fix.edits.append(edit.title)
            if signs and edit.entry == watchdog.ENTRY:
                fix.longest_silence = signs.seconds
    if fix.edits:
        fix.patch = edits.patch(fix.script, original, text)


def write(fix: Fix) -> None:
    if fix.patch:
        edits.FILE.write(fix.file, os.fsencode(fix.patch))


def _prove(
    fix: Fix,
    edit: Edit,
    targets: Sequence[str],
    original: Checker,
    candidate: Checker,
    pool: Executor,
) -> _Proved:
    """Raises `_Rejected` at the first sign that the edit does not help, or hurts."""
    if not original.accepts(candidate.baseline.run):
        raise _Rejected("The job then has another result without any fault.")
    new = list(pool.map(candidate.trial, targets))
    _require_no_worse(new, fix.after)
    # A job that starts over at each time limit would never end.
    if not any(
        is_better(t.verdict, fix.after[t.fault])
        and (t.verdict is Verdict.SURVIVED or not edit.entry)
        for t in new
    ):
        raise _Rejected(_described(new[0]))
    text, globs = candidate.folder.sources[fix.script], list[str]()
    if edit.entry:  # the trials for harm run its fault again, with these options
        assert new[0].run
        globs = progress_files.globs(candidate.baseline.run, new[0].run)
        text = requeueing.with_progress(text, globs, edit.entry)
        candidate = candidate.with_scripts({fix.script: text})
    new += pool.map(candidate.trial, [fault for fault in fix.after if fault not in targets])
    _require_no_worse(new, fix.after)

    verdicts = {trial.fault: trial.verdict for trial in new}
    improved = {f: verdict for f, verdict in verdicts.items() if is_better(verdict, fix.before[f])}
    tried = partial(
        harms.tried,
        patched=Subject(candidate, fix.script, improved),
        original=Subject(original, fix.script, improved),
    )
    found = dict(zip(harms.TRIALS, pool.map(tried, harms.TRIALS), strict=True))
    for name, harm in found.items():
        if not harm.is_ruled_out:
            raise _Rejected(f"The trial {name} is {harm.outcome.value}. {harm.reason}")
    return _Proved(text, verdicts, found, globs)


def _require_no_worse(trials: Sequence[Trial], old: Mapping[str, Verdict]) -> None:
    for trial in trials:
        if is_spoilt(trial) or is_worse(trial.verdict, old[trial.fault]):
            raise _Rejected(_described(trial))


def _described(trial: Trial) -> str:
    return f"With it, {trial.fault} is {trial.verdict}. {trial.reason}"
