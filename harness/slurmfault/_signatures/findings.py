"""Findings, and how one log's evidence becomes causes with their consequences."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from slurmfault._signatures.catalog import ANY, Signature
from slurmfault._signatures.matcher import Evidence, Matcher, built_in_matcher
from slurmfault._signatures.rules import Rule
from slurmfault._signatures.source import blocks_of_text

# Hosts write to one log without order, so a cause can land a little after its consequence.
_LATE_CAUSE_ROWS = 20


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One signature in one file: where it first shows, and what to do about it.

    `count` is the number of lines that show it. `certain` is false for evidence that has other
    explanations, such as a bare "Killed". `reproduce` is a command, if there is a scenario.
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


def finding(entry: Signature, file: str, evidence: Evidence, *, certain: bool = True) -> Finding:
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
        reproduce=f"slurmfault reproduce {entry.scenario}" if entry.scenario else None,
    )


def findings_of(blocks: Iterable[bytes], file: str, matcher: Matcher) -> tuple[Finding, ...]:
    """Return a log's independent causes in order, each with its consequences."""
    by_rule = matcher.evidence(blocks)
    evidence = _by_signature(by_rule, tentative=False)
    certain = bool(evidence)
    evidence = evidence or _by_signature(by_rule, tentative=True)

    roots = {name: name for name in evidence}
    for name in evidence:
        if cause := _cause_of(matcher.catalog[name], evidence, roots):
            roots = {each: roots[cause] if root == name else root for each, root in roots.items()}

    found = {
        name: finding(matcher.catalog[name], file, evidence[name], certain=certain)
        for name in evidence
    }
    return tuple(
        replace(found[name], consequences=tuple(found[c] for c in found if roots[c] == name != c))
        for name in found
        if roots[name] == name
    )


def findings_in_text(text: str, file: str, matcher: Matcher | None = None) -> tuple[Finding, ...]:
    return findings_of(blocks_of_text(text), file, matcher or built_in_matcher())


def certain_ids(text: str, matcher: Matcher | None = None) -> tuple[str, ...]:
    evidence = (matcher or built_in_matcher()).evidence(blocks_of_text(text))
    return tuple(_by_signature(evidence, tentative=False))


def _by_signature(by_rule: Mapping[Rule, Evidence], *, tentative: bool) -> dict[str, Evidence]:
    groups = defaultdict(list)
    for rule, evidence in sorted(by_rule.items(), key=lambda item: item[1].row):
        if rule.tentative == tentative:
            groups[rule.signature].append(evidence)
    return {
        name: replace(group[0], count=sum(evidence.count for evidence in group) or 1)
        for name, group in groups.items()
    }


def _cause_of(
    entry: Signature, evidence: Mapping[str, Evidence], roots: Mapping[str, str]
) -> str | None:
    latest = evidence[entry.id].row + _LATE_CAUSE_ROWS
    candidates = [
        name for name in evidence if evidence[name].row <= latest and roots[name] != entry.id
    ]
    for wanted in entry.follows:
        if wanted in candidates:
            return wanted
        if wanted == ANY and candidates:
            return candidates[-1]
    return None
