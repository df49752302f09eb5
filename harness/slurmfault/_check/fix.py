"""Find a patch to the batch script that improves a verdict, by running the trials on it."""

import contextlib
import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path

from slurmfault._base import progress
from slurmfault._base.errors import UsageError
from slurmfault._check.checker import BaselineFailed, Checker
from slurmfault._check.edits import APPEND, Edit, edits_for, patch
from slurmfault._check.verdicts import VERDICTS, TrialRecord
from slurmfault._script import sbatch


@dataclass
class Fix:
    file: Path
    script: str
    """The batch script's name in the job's folder."""
    before: Mapping[str, str] = field(default_factory=dict)
    after: Mapping[str, str] = field(default_factory=dict)
    """The verdicts, by fault."""
    edits: list[str] = field(default_factory=list)
    patch: str = ""


def prepare(check: Checker, file: Path) -> Fix:
    """Refuse what would fail only after all the trials."""
    sources, given = check.folder.sources, check.folder.submitted_script
    scripts = [given] if given else [name for name in sources if sbatch.options_of(sources[name])]
    if len(scripts) != 1 or not re.match(r"#!.*\b(ba|da|z|k)?sh\b", sources[scripts[0]]):
        raise UsageError(
            "--fix patches one batch script, for sh or bash. Check that script itself."
        )
    try:
        if file.exists():
            with file.open("r+b") as old:
                if old.read(6) not in (b"", b"--- a/"):
                    raise UsageError(
                        f"{file} exists, and is no patch. Give --fix a new file's name."
                    )
        elif not (file.parent.is_dir() and os.access(file.parent, os.W_OK)):
            raise UsageError(f"Cannot write {file}. Give --fix a name in a folder of your own.")
    except OSError as error:
        raise UsageError(f"Cannot write {file}: {error.strerror}.") from None
    return Fix(file, scripts[0])


def search(fix: Fix, check: Checker, trials: Sequence[TrialRecord], pool: Executor) -> None:
    """Try each edit on top of those that helped, and write the patch if any did."""
    fix.before = fix.after = {trial.fault: trial.verdict for trial in trials}
    original = text = check.folder.sources[fix.script]
    for edit in edits_for(check.baseline.source):
        targets = [
            fault
            for fault, verdict in fix.after.items()
            if verdict in edit.verdicts and fault in (edit.faults or fix.after)
        ]
        edited, titles = text, list[str]()
        # A requeue empties the log, so a job whose log is its result needs both edits.
        for step in (edit, APPEND):
            if not targets or step.apply(edited) == edited:
                break
            edited, titles = step.apply(edited), [*titles, step.title]
            candidate = Checker(check.request, check.slurm, {fix.script: edited}, check.clusters)
            with progress.task(f"trying to {' and to '.join(titles)}"):
                new = _verdicts(fix.after, edit, targets, check, candidate, pool)
            if _has_helped(fix.after, new, edit, targets):
                text, fix.after = edited, new
                fix.edits += titles
                break
            if not any(
                new.get(fault) == "wrong-result" for fault in edit.faults if fault in APPEND.faults
            ):
                break
    if fix.edits:
        fix.patch = patch(fix.script, original, text)
        try:
            fix.file.write_bytes(os.fsencode(fix.patch))
        except OSError as error:
            raise UsageError(f"Cannot write {fix.file}: {error.strerror}.") from None


def _verdicts(
    old: Mapping[str, str],
    edit: Edit,
    targets: Sequence[str],
    original: Checker,
    candidate: Checker,
    pool: Executor,
) -> dict[str, str]:
    """Those of the edited script, as far as they matter. None if its clean runs go wrong."""

    def verdicts(faults: Sequence[str]) -> dict[str, str]:
        return {trial.fault: trial.verdict for trial in pool.map(candidate.trial, faults)}

    with contextlib.suppress(BaselineFailed), candidate:
        if original.accepts(candidate.baseline.run):
            new = verdicts(targets)
            if _has_helped(old, new, edit, targets):
                new |= verdicts([fault for fault in old if fault not in new])
            return new
    return {}


def _has_helped(
    old: Mapping[str, str], new: Mapping[str, str], edit: Edit, targets: Sequence[str]
) -> bool:
    if not new or any(is_worse(new[fault], old[fault]) for fault in new):
        return False
    better = [new[fault] for fault in targets if is_better(new[fault], old[fault])]
    return "survived" in better if edit.must_survive else bool(better)


def is_better(new: str, old: str) -> bool:
    # A job that hangs is no better than one that fails.
    return new not in ("not-tested", "hung") and VERDICTS.index(new) > VERDICTS.index(old)


def is_worse(new: str, old: str) -> bool:
    return new != old and not is_better(new, old)
