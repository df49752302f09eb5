"""What a trial can come to, and the form that a judge has."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import Generic, TypeVar

from slurmfault._signatures.findings import Finding
from slurmfault._trials.run import Run

FactsT = TypeVar("FactsT")
OutcomeT = TypeVar("OutcomeT")


class Grade(Enum):
    BAD = "bad"
    UNKNOWN = "unknown"
    GOOD = "good"


class Verdict(str, Enum):
    """The worst comes first. Each is equal to its name in reports, such as "survived"."""

    WRONG_RESULT = "wrong-result", Grade.BAD
    FALSE_SUCCESS = "false-success", Grade.BAD
    DUPLICATE_JOB = "duplicate-job", Grade.BAD
    ORPHAN_JOB = "orphan-job", Grade.BAD
    FAILED = "failed", Grade.BAD
    HUNG = "hung", Grade.BAD
    UNVERIFIED = "unverified", Grade.UNKNOWN
    NOT_TESTED = "not-tested", Grade.UNKNOWN
    RESTARTED = "restarted", Grade.GOOD
    GAVE_UP = "gave-up", Grade.GOOD
    SURVIVED = "survived", Grade.GOOD
    CORRECT = "correct", Grade.GOOD

    grade: Grade

    def __new__(cls, name: str, grade: Grade = Grade.UNKNOWN) -> "Verdict":
        verdict = str.__new__(cls, name)
        verdict._value_, verdict.grade = name, grade
        return verdict

    __str__ = str.__str__
    __repr__ = str.__repr__
    __format__ = str.__format__  # type: ignore[assignment]

    @property
    def is_bad(self) -> bool:
        return self.grade is Grade.BAD

    @property
    def rank(self) -> int:
        return list(Verdict).index(self)


@dataclass(frozen=True, kw_only=True)
class Trial:
    """How a job or a client fared under one fault, or under one schedule of them."""

    fault: str
    verdict: Verdict
    reason: str
    kept: float | None = None
    """The share of the work before the fault that was not done again, if that is known."""
    mitigation: str | None = None
    findings: tuple[Finding, ...] = field(default=(), repr=False)
    aim: str = ""
    """Where the fault struck."""
    resubmitted: "Trial | None" = None
    """After a job has `failed`: how it fared when it was submitted again."""
    run: Run | None = field(default=None, repr=False, compare=False)
    """For reports. It is no part of the public API."""


def is_spoilt(trial: Trial) -> bool:
    """The cluster went wrong, so the trial does not even show that the job completed."""
    return bool(trial.run and trial.run.incident)


def severity(trial: Trial) -> tuple[object, ...]:
    """Sorts the worst first: a failure that submitting the job again does not mend."""
    again = trial.resubmitted.verdict if trial.resubmitted else trial.verdict
    return not (trial.resubmitted and again.is_bad), trial.verdict.rank, again.rank


def exit_status(verdicts: Collection[Verdict]) -> int:
    """1 for something bad, 5 where nothing was proved, and otherwise 0."""
    if any(verdict.is_bad for verdict in verdicts):
        return 1
    is_untested = all(verdict is Verdict.NOT_TESTED for verdict in verdicts)
    return 5 if is_untested or Verdict.UNVERIFIED in verdicts else 0


class Judge(Generic[FactsT, OutcomeT]):
    """An ordered table of named rules. Each is a pure function, and gives its reason or nothing."""

    def __init__(self) -> None:
        self.rules: dict[Callable[[FactsT], str | None], OutcomeT] = {}

    def rule(self, outcome: OutcomeT) -> Callable[[Callable[[FactsT], str | None]], None]:
        return lambda function: self.rules.update({function: outcome})

    def matches(self, facts: FactsT) -> Iterator[tuple[OutcomeT, str]]:
        for function, outcome in self.rules.items():
            if reason := function(facts):
                yield outcome, reason
