"""A finding: one signature in one file, with the advice that fits there."""

from dataclasses import dataclass

from slurmfault._signatures.catalog import Signature
from slurmfault._signatures.matcher import Evidence


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One signature in one file: where it first shows, and what to do about it.

    `count` is the number of lines that show it. `certain` is false for evidence that has other
    explanations, such as a bare "Killed". `reproduce` is a command, if there is a scenario.
    `fatal` is true if this ended the job, false if the job outlived it, and None if the evidence
    cannot tell. `facts` are sentences about this very job, such as its limit and its use. If
    `transient`, the job is not at fault, and can simply be submitted again.
    """

    signature: str
    file: str
    line: int
    excerpt: str
    count: int
    certain: bool
    symptom: str
    causes: tuple[str, ...]
    checks: tuple[str, ...]
    fixes: tuple[str, ...]
    non_fixes: tuple[str, ...]
    reproduce: str | None
    consequences: tuple["Finding", ...] = ()
    fatal: bool | None = None
    facts: tuple[str, ...] = ()
    transient: bool = False


def finding(
    entry: Signature, file: str, evidence: Evidence, sample: str = "", *, certain: bool = True
) -> Finding:
    """`sample` is text from the job, by which advice for other programs is left out."""
    entry = entry.following(evidence.advice).for_the_programs_in(f"{evidence.excerpt}\n{sample}")
    return Finding(
        signature=entry.id,
        file=file,
        line=evidence.line,
        excerpt=evidence.excerpt,
        count=evidence.count,
        certain=certain,
        symptom=entry.symptom,
        causes=entry.causes,
        checks=entry.checks,
        fixes=entry.fixes,
        non_fixes=entry.non_fixes,
        transient=entry.transient,
        reproduce=f"slurmfault reproduce {entry.scenario}" if entry.scenario else None,
    )
