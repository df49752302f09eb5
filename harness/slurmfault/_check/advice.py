"""What helps against a verdict, from what the job was seen to do."""

import re
from collections.abc import Iterable

from slurmfault._check.aiming.baseline import Baseline, name_of
from slurmfault._check.judge import Facts
from slurmfault._check.kinds import Kind
from slurmfault._check.work.sides import Sides
from slurmfault._trials.paths import shown
from slurmfault._trials.run import Run
from slurmfault._trials.trace import family, is_named_like_a_log, saves_in
from slurmfault._trials.verdicts import Verdict

_AGAINST_FLAKINESS = "Find out why some runs fail. Until then, no verdict can be trusted."
_AGAINST_SILENCE = "It exited with 0. Let the script fail when a command does (set -eo pipefail)."
_AGAINST_BAD_RESTARTS = (
    "The result went wrong in a restart. Go on from just where the checkpoint was saved, and "
    "replace or cut back whatever was written after it."
)
_AGAINST_LEFTOVERS = (
    "It fails on what its last run left. Let it take over the lock of a job that has ended, and "
    "pass over a checkpoint that it cannot read."
)
_AGAINST_HANGS = "Give every wait a time-out. A job that is killed leaves its lock files behind."
_MAKES_OR_REMOVES = ("mkdir", "symlink", "unlink", "rmdir", "rename")
_OF_SLURM = re.compile(r"(\[[\d:.T-]+\] )?(srun|slurmstepd|error: \*\*\*)")
_LIGHTNING = r"import .*lightning|from \S*lightning"
#: How a framework shows in the source, the setting with which it resumes, and the advice.
_RESUMING = (
    (_LIGHTNING, "ckpt_path", 'Give Lightning\'s fit ckpt_path="last", and save with save_last.'),
    (r"\bmdrun\b", "-cpi", "Give GROMACS's mdrun the option -cpi."),
    (
        r"\bTrainingArguments\b",
        "resume_from_checkpoint",
        "Give the Trainer's train resume_from_checkpoint.",
    ),
)
#: Likewise, for the setting with which it stops before the time limit.
_STOPPING_IN_TIME = (
    (_LIGHTNING, "SLURMEnvironment(", "Under srun, Lightning does that on --signal=USR1@120."),
    (
        r"\bmdrun\b",
        "-maxh",
        "Or give mdrun -cpi and -maxh, and submit a successor until it is done.",
    ),
)


def mitigation(
    verdict: Verdict, facts: Facts, kind: Kind | None, sides: Sides | None, baseline: Baseline
) -> str | None:
    """A schedule has no `kind`, and a fault that strikes no job has no `sides`."""
    if facts.is_flaky:
        return _AGAINST_FLAKINESS
    if kind and verdict in kind.explains:
        return " ".join([kind.helps, *in_python(kind, baseline)])
    if sides and facts.starts_over:
        return " ".join([_against_restarts(sides, baseline), *_hints(_RESUMING, baseline.source)])
    if verdict is Verdict.HUNG:
        return _AGAINST_HANGS
    if not (verdict.is_bad and kind):
        return None
    parts = []
    if verdict is Verdict.WRONG_RESULT:
        parts.append(_AGAINST_BAD_RESTARTS if sides and sides.ran_again else _AGAINST_SILENCE)
    parts += [kind.helps, *([] if kind.tears_a_save else in_python(kind, baseline))]
    if kind.comes_again:
        parts += _hints(_STOPPING_IN_TIME, baseline.source)
    if kind.needs_a_requeue and sides and not sides.ran_again:
        parts.append("It was not requeued. Allow that with #SBATCH --requeue.")
    return " ".join(parts)


def after_resubmission(
    verdict: Verdict, facts: Facts, sides: Sides | None, baseline: Baseline
) -> str | None:
    """What helps against the outcome of a second sbatch, whatever the fault was."""
    if verdict is Verdict.WRONG_RESULT:
        return _AGAINST_BAD_RESTARTS
    if verdict is Verdict.FAILED:
        return _AGAINST_LEFTOVERS
    return mitigation(verdict, facts, None, sides, baseline)


def _against_restarts(sides: Sides, baseline: Baseline) -> str:
    repeated = {
        name: rounds
        for name, rounds in baseline.profile.rounds.items()
        if rounds[1:] and not is_named_like_a_log(rounds[0].save)
    }
    if read := [repeated[name] for name in sides.use().read if name in repeated]:
        return (
            f"After the restart it opened {name_of(read[0])}, and still had all its steps to do. "
            "Go on from the step that was saved, and do only the steps that are left."
        )
    if not repeated:
        return (
            "It saves no regular checkpoint on the shared filesystem, and /tmp does not last. "
            "Save one there as the work goes on, and load it at the start."
        )
    saved = {save.family for save in saves_in(sides.before.events, mapped=True)}
    if not (there := [rounds for name, rounds in repeated.items() if name in saved]):
        return "It had saved no checkpoint by the time of the fault. Save the first one sooner."
    names = ", ".join(map(name_of, there[:3]))
    return (
        f"As it goes it writes {names}, but it read none of that after the restart. Load the "
        "last checkpoint at the start, or skip the parts that are done."
    )


def _hints(table: Iterable[tuple[str, str, str]], source: str) -> list[str]:
    return [hint for sign, key, hint in table if re.search(sign, source) and key not in source]


def in_python(kind: Kind, baseline: Baseline) -> list[str]:
    """A sentence about the module that helps, if the job saves from Python."""
    programs = (save.writes[0].program for save in baseline.profile.saves)
    if kind.in_python and any(re.match(r"python|pt_main|.*\.py$", each) for each in programs):
        return [f"slurmfault.mitigations.{kind.in_python} does that in Python."]
    return []


def obstacles(run: Run, baseline: Baseline) -> list[str]:
    """Sentences on what a second submission found of the first, when it failed or hung."""
    own = {job.number for job in run.own_jobs}
    earlier = [event for event in run.events if event.job not in own]
    removed = {family(e.path) for e in baseline.run.events if e.op in ("unlink", "rmdir")}
    last_use = {e.path: e for e in run.events if e.empties or e.op in _MAKES_OR_REMOVES}
    left = [
        shown(path)
        for path, event in last_use.items()
        if event.job not in own and (event.empties or event.op in ("mkdir", "symlink"))
        if family(path) in removed and not baseline.profile.rounds.get(family(path), ())[1:]
    ]
    sentences = [f"It found {left[0]}, which a clean run removes."] if left else []
    written = {event.target or event.path for event in earlier if event.is_work}
    read = [e.path for e in run.events if e.job in own and e.reads and e.path in written]
    if read and not left:
        sentences.append(f"It had just read {shown(read[-1])}.")
    output = run.unfinished[0].outputs[-1] if run.unfinished else ""
    lines = (line.strip() for line in reversed(output.splitlines()))
    if line := next((line for line in lines if line and not _OF_SLURM.match(line)), ""):
        sentences.append(f"Its last line is {line[:160]!r}.")
    return sentences
