"""Find a patch to the batch script that improves a verdict, by running the trials on it."""

import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path

from slurmfault._base import progress
from slurmfault._base.errors import UsageError
from slurmfault._check.checker import BaselineFailed, Checker
from slurmfault._check.edits import EDITS, Edit, patch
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
    sources, command = check.folder.sources, check.request.command
    given = sbatch.parse(command[1:])[1][:1] if command[0] == "sbatch" else []
    scripts = [name for name in map(os.path.normpath, given) if name in sources]
    scripts = scripts or [name for name, text in sources.items() if sbatch.options_of(text)]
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
    for edit in EDITS:
        targets = [
            fault
            for fault, verdict in fix.after.items()
            if verdict in edit.verdicts and fault in (edit.faults or fix.after)
        ]
        if targets and (edited := edit.apply(text)) != text:
            candidate = Checker(check.request, check.slurm, {fix.script: edited})
            with progress.task(f"trying to {edit.title}"):
                verdicts = _if_better(fix.after, edit, targets, check, candidate, pool)
            if verdicts:
                text, fix.after = edited, verdicts
                fix.edits.append(edit.title)
    if fix.edits:
        fix.patch = patch(fix.script, original, text)
        try:
            fix.file.write_bytes(os.fsencode(fix.patch))
        except OSError as error:
            raise UsageError(f"Cannot write {fix.file}: {error.strerror}.") from None


def _if_better(
    old: Mapping[str, str],
    edit: Edit,
    targets: Sequence[str],
    original: Checker,
    candidate: Checker,
    pool: Executor,
) -> dict[str, str] | None:
    def verdicts(faults: Sequence[str]) -> dict[str, str]:
        return {trial.fault: trial.verdict for trial in pool.map(candidate.trial, faults)}

    try:
        with candidate:
            if not original.accepts(candidate.baseline.run):
                return None
            new = verdicts(targets)
            helped = [new[fault] for fault in targets if is_better(new[fault], old[fault])]
            if not helped or (edit.must_survive and "survived" not in helped):
                return None
            new |= verdicts([fault for fault in old if fault not in new])
    except BaselineFailed:
        return None
    return None if any(is_worse(new[fault], old[fault]) for fault in old) else new


def is_better(new: str, old: str) -> bool:
    # A job that hangs is no better than one that fails.
    return new not in ("not-tested", "hung") and VERDICTS.index(new) > VERDICTS.index(old)


def is_worse(new: str, old: str) -> bool:
    return new != old and not is_better(new, old)
