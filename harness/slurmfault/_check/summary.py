"""The sentences with which a check's report opens."""

import re
from collections.abc import Sequence

from slurmfault._trials.verdicts import Trial, Verdict

_HARMS = {
    "beyond": "a second sbatch cannot mend it after {}",
    "wrong": "it gives a wrong result after {}",
    "hung": "it hangs after {}",
    "over": "it starts over after {}",
    "open": "no verdict was reached for {}",
}


def summary(worst_first: Sequence[Trial]) -> str:
    """What the job survives and what needs a resubmission, what is lost, and what to change."""
    groups: dict[str, list[str]] = {}
    for trial in worst_first:
        groups.setdefault(_group_of(trial), []).append(trial.fault)
    if not groups.keys() - {""}:
        return "No fault could be tried on this job." if groups else ""
    own, again = (_listed(groups.get(name, [])) for name in ("survives", "resubmitted"))
    first = f"The job survives {own or 'none of these faults'} by itself"
    sentences = [f"{first}, and needs a second sbatch after {again}." if again else f"{first}."]
    if harms := [text.format(_listed(groups[n])) for n, text in _HARMS.items() if n in groups]:
        sentences.append(f"{harms[0][0].upper()}{'; '.join(harms)[1:]}.")
    order = [*_HARMS, "resubmitted"]
    advised = (t for name in order for t in worst_first if _group_of(t) == name)
    for trial in advised:
        if advice := _advice_of(trial):
            return " ".join([*sentences, f"First, for {trial.fault}: {advice}"])
    return " ".join(sentences)


def _group_of(trial: Trial) -> str:
    if again := trial.resubmitted:
        if again.verdict.is_bad:
            return "beyond"
        return "over" if again.verdict is Verdict.RESTARTED else "resubmitted"
    return {
        Verdict.SURVIVED: "survives",
        Verdict.RESTARTED: "over",
        Verdict.WRONG_RESULT: "wrong",
        Verdict.FAILED: "resubmitted",
        Verdict.HUNG: "hung",
        Verdict.UNVERIFIED: "open",
    }.get(trial.verdict, "")


def _advice_of(trial: Trial) -> str:
    """What was seen and what to do about it, as one sentence."""
    again = trial.resubmitted
    of_the_restart = again and again.verdict is not Verdict.SURVIVED and again.mitigation
    advice = of_the_restart or trial.mitigation or ""
    sentences = re.split(r"(?<=\.) (?=[A-Z]|slurmfault\.)", advice)
    first, *rest = (
        re.sub(r"^(?!Slurm)[A-Z](?![A-Z])", lambda m: m[0].lower(), s) for s in sentences
    )
    return f"{first[:-1]}; {rest[0]}" if rest and not rest[0].startswith("slurmfault") else first


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
