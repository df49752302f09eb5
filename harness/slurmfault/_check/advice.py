"""What helps against a verdict, from what the job was seen to do."""

import re
from collections.abc import Iterable

from slurmfault._check.aiming.baseline import Baseline, name_of
from slurmfault._check.judge import Facts
from slurmfault._check.kinds import Kind
from slurmfault._check.work.sides import Sides
from slurmfault._trials.trace import is_named_like_a_log, saves_in
from slurmfault._trials.verdicts import Verdict

_AGAINST_FLAKINESS = "Find out why some runs fail. Until then, no verdict can be trusted."
_AGAINST_SILENCE = "It exited with 0. Let the script fail when a command does (set -eo pipefail)."
_AGAINST_BAD_RESTARTS = (
    "The result went wrong in a restart. Go on from just where the checkpoint was saved, and "
    "replace or cut back whatever was written after it."
)
_AGAINST_HANGS = "Give every wait a time-out. A job that is killed leaves its lock files behind."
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
    if sides and facts.starts_over:
        return " ".join([_against_restarts(sides, baseline), *_hints(_RESUMING, baseline.source)])
    if verdict is Verdict.HUNG:
        return _AGAINST_HANGS
    if not (verdict.is_bad and kind):
        return None
    parts = []
    if verdict is Verdict.WRONG_RESULT:
        parts.append(_AGAINST_BAD_RESTARTS if sides and sides.ran_again else _AGAINST_SILENCE)
    if kind.tears_a_save and (name := _overwritten(baseline)):
        parts.insert(0, f"It overwrites {name} in place.")
    parts.append(kind.helps)
    if kind.in_python and _saves_from_python(baseline):
        parts.append(f"slurmfault.mitigations.{kind.in_python} does that in Python.")
    if kind.comes_again:
        parts += _hints(_STOPPING_IN_TIME, baseline.source)
    if kind.needs_a_requeue and sides and not sides.ran_again:
        parts.append("It was not requeued. Allow that with #SBATCH --requeue.")
    return " ".join(parts)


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


def _saves_from_python(baseline: Baseline) -> bool:
    programs = (save.writes[0].program for save in baseline.profile.saves)
    return any(re.match(r"python|pt_main|.*\.py$", program) for program in programs)


def _overwritten(baseline: Baseline) -> str:
    rounds = baseline.checkpoint().rounds
    names = {name for each in rounds for name in (each.save.path, each.save.written)}
    end = max(write.offset + write.size for write in rounds[0].writes)
    goes_back = any(write.offset < end for each in rounds[1:] for write in each.writes)
    return name_of(rounds) if len(names) == 1 and goes_back else ""
