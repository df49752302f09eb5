"""Weigh what Slurm says of one task against what its logs show."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from slurmfault._signatures.catalog import ANY
from slurmfault._signatures.findings import Finding
from slurmfault._signatures.last_error import LastError
from slurmfault._support.attempts import Attempt
from slurmfault._support.logs import Logs

#: The `file` of a finding that comes from Slurm's record of the job.
SLURM = "<slurm>"
_ENDED_BY_SLURM = {
    **dict.fromkeys(("TIMEOUT", "DEADLINE"), "time-limit"),
    **dict.fromkeys(("NODE_FAIL", "BOOT_FAIL"), "node-failure"),
    "OUT_OF_MEMORY": "host-oom",
    "PREEMPTED": "preempted",
    "CANCELLED": "cancelled",
}
_OF_EARLIER_ATTEMPTS = re.compile(r"\bJOB .* DUE TO (PREEMPTION|NODE FAILURE|JOB REQUEUE)")


@dataclass(frozen=True, kw_only=True)
class Task:
    """A job, a task of its array, or a task of a workflow."""

    id: str
    name: str
    state: str
    exit_status: int | None
    nodes: str
    reason: str
    earlier: tuple[str, ...]
    """The states in which its earlier attempts ended."""
    logs: tuple[str, ...]
    is_silent: bool
    """Whether it has logs, and all of them are empty."""
    findings: tuple[Finding, ...]
    error: LastError | None
    """The program's own."""

    @property
    def has_failed(self) -> bool:
        return self.state == "FAILED" or self.state in _ENDED_BY_SLURM

    @property
    def cause(self) -> Finding | None:
        """What ended it or holds it up, or else the likeliest candidate."""
        first = self.findings[0] if self.findings else None
        if not first or first.fatal is False or (self.error and not first.fatal):
            return None
        return first


def weighed(attempts: Sequence[Attempt], files: Sequence[str], logs: Logs) -> Task:
    *earlier, last = attempts
    status = last.status if last.state == "FAILED" else 0
    read = [log for file in files if (log := logs.of_file(file, status))]
    shown = [each for log in read for each in log.findings]
    errors = [log.own_error for log in reversed(read) if log.own_error]
    error = min(errors, key=lambda each: each.only_passes_it_on, default=None)
    for log in read:  # one task has one error
        log.own_error = log.own_error if log.own_error is error else None
    said = [*logs.of_text(last.as_slurm_says(), SLURM).findings]
    if earlier or last.restarts:
        shown = [_outlived(f) if _OF_EARLIER_ATTEMPTS.search(f.excerpt) else f for f in shown]
    ending = _ending(last, shown, said, error, logs)
    rest = [_not_the_end(each, last) for each in (*shown, *said) if each is not ending]
    for attempt in earlier:
        rest += map(_outlived, logs.of_text(attempt.as_slurm_says(), SLURM).findings)
    rest.sort(key=lambda each: (each.fatal is False, not each.certain))
    if ending and (guess := next((f for f in rest if not f.certain), None)):
        rest = [each for each in rest if each is not guess or _only_reports(ending, logs)]
    return Task(
        id=last.id,
        name=last.name,
        state=last.state,
        exit_status=last.status if last.state in ("FAILED", "COMPLETED") else None,
        nodes=last.nodes,
        reason=last.reason if last.state == "PENDING" else "",
        earlier=tuple(each.state for each in earlier),
        logs=tuple(files),
        is_silent=bool(read) and not any(log.sample.strip() for log in read),
        findings=_once_each([*([_with(ending, fatal=True)] if ending else []), *rest]),
        error=None if last.state in _ENDED_BY_SLURM else error,
    )


def _names(found: Finding) -> set[str]:
    return {found.signature, *(each.signature for each in found.consequences)}


def _only_reports(found: Finding, logs: Logs) -> bool:
    """Whether it says that something ended, and not why."""
    return ANY in logs.catalog[found.signature].follows


def _ending(
    last: Attempt, shown: list[Finding], said: list[Finding], error: LastError | None, logs: Logs
) -> Finding | None:
    firm = [each for each in said if each.certain]
    if name := _ENDED_BY_SLURM.get(last.state):
        same = (f for f in (*shown, *firm) if f.certain and f.fatal is not False)
        return next((each for each in same if each.signature == name), None)
    if last.state != "FAILED":
        return None
    # Slurm's word on a crash or a step's memory counts unless the program went on to another error.
    candidates = [each for each in shown if each.fatal]
    for effect in () if error else firm:
        follows = logs.catalog[effect.signature].follows
        causes = (f for f in shown if f.signature in follows and f.certain and f.fatal is None)
        cause = next(causes, None)
        candidates.append(
            replace(cause, consequences=(*cause.consequences, effect)) if cause else effect
        )
    return min(candidates, key=lambda each: _only_reports(each, logs), default=None)


def _with(found: Finding, *, fatal: bool | None) -> Finding:
    consequences = tuple(replace(each, fatal=fatal) for each in found.consequences)
    return replace(found, fatal=fatal, consequences=consequences)


def _outlived(found: Finding) -> Finding:
    return _with(found, fatal=False)


def _not_the_end(found: Finding, last: Attempt) -> Finding:
    is_outlived = last.state == "COMPLETED" or found.fatal is False
    return _with(found, fatal=False if is_outlived else None)


def _once_each(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    kept: list[Finding] = []
    for each in findings:
        if not any(each.signature in _names(other) for other in kept):
            kept.append(each)
    return tuple(kept)


def ranges(numbers: Iterable[int]) -> str:
    runs = groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in run] for _, run in runs)
    return ",".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)


def to_resubmit(tasks: Iterable[Task]) -> str | None:
    indices = (task.id.partition("_")[2] for task in tasks if task.has_failed)
    return ranges(int(index) for index in indices if index) or None
