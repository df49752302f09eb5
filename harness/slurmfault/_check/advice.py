"""What helps against a verdict, from what the job was seen to do."""

import re
from collections.abc import Iterable

from slurmfault._check.aiming.baseline import Baseline
from slurmfault._check.kinds import KINDS
from slurmfault._trials.fitting.stand_ins import shown
from slurmfault._trials.run import Run
from slurmfault._trials.trace import LOAD, checkpoints, family, is_named_like_a_log

AGAINST_FLAKINESS = "Find out why some runs fail. Until then, no verdict can be trusted."

_AGAINST_SILENCE = (
    "Let the script fail when a command does (set -eo pipefail), and make a step that runs twice "
    "harmless: replace results, and never append to them."
)
_AGAINST_HANGS = "Give every wait a time-out. A job that is killed leaves its lock files behind."
_NEED_A_REQUEUE = ("preempt", "node-loss", "kill-mid-write")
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


def mitigation(verdict: str, fault: str, run: Run, baseline: Baseline) -> str | None:
    """`fault` is a name of KINDS, or else describes a schedule."""
    if verdict == "restarted":
        return _against_restarts(run, baseline)
    if verdict == "unverified" and run.victim and run.victim.outputs[1:]:
        return " ".join(_hints(_RESUMING, baseline.source)) or None
    if verdict == "hung":
        return _AGAINST_HANGS
    if verdict not in ("failed", "wrong-result") or fault not in KINDS:
        return None
    parts = [_AGAINST_SILENCE] * (verdict == "wrong-result")
    if fault == "kill-mid-write" and (name := _overwritten(baseline)):
        parts.insert(0, f"It overwrites {name} in place.")
    parts.append(KINDS[fault].mitigation)
    if fault == "time-limit":
        parts += _hints(_STOPPING_IN_TIME, baseline.source)
    if fault in _NEED_A_REQUEUE and run.victim and len(run.victim.outputs) == 1:
        parts.append("It was not requeued. Allow that with #SBATCH --requeue.")
    return " ".join(parts)


def _against_restarts(run: Run, baseline: Baseline) -> str:
    series = checkpoints(baseline.profile.saves)
    if series and not is_named_like_a_log(series[0]):
        name = shown(series[-1].path)
        loads = (event for event in run.events if event.op == LOAD)
        since = run.first_fault.seconds if run.first_fault else 0
        if any(e.seconds > since and family(e.path) == series[0].family for e in loads):
            text = f"It read {name}, and still began at the first step. Restore the step count too."
        else:
            text = (
                f"A run writes {name} {len(series)} times, but it was never read after the "
                "restart. Load it at the start."
            )
    else:
        text = (
            "It saves no regular checkpoint on the shared filesystem, and /tmp does not last. "
            "Save one there as the work goes on, and load it at the start."
        )
    return " ".join([text, *_hints(_RESUMING, baseline.source)])


def _hints(table: Iterable[tuple[str, str, str]], source: str) -> list[str]:
    return [hint for sign, key, hint in table if re.search(sign, source) and key not in source]


def _overwritten(baseline: Baseline) -> str:
    if flushed := baseline.flushed_file():
        return shown(flushed[0].path)
    series = checkpoints(baseline.profile.saves)
    is_in_place = len({save.written for save in series} | {save.path for save in series}) == 1
    return shown(series[0].path) if is_in_place and not series[-1].writes[0].offset else ""
