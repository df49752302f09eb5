"""Findings, and how one log's evidence becomes causes with their consequences."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from slurmfault._signatures.catalog import ANY, Catalog, Signature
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
    entry = entry.following(evidence.advice)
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


def findings_of(
    by_rule: Mapping[Rule, Evidence], file: str, catalog: Catalog
) -> tuple[Finding, ...]:
    """Return a log's independent causes in order, each with its consequences."""
    firm = _firm(by_rule)
    roots = _roots(firm, catalog)
    causes = [catalog[name] for name in firm if roots[name] == name]
    guesses = {
        name: guess
        for name, guess in _by_signature(_matches(by_rule, tentative=True)).items()
        if name not in firm and not any(_explains(c, firm[c.id], guess) for c in causes)
    }
    roots |= _roots(guesses, catalog)
    found = {
        name: finding(catalog[name], file, evidence, certain=name in firm)
        for name, evidence in sorted((firm | guesses).items(), key=lambda item: item[1].row)
    }
    return tuple(
        replace(found[name], consequences=tuple(found[c] for c in found if roots[c] == name != c))
        for name in found
        if roots[name] == name
    )


def findings_in_text(text: str, file: str) -> tuple[Finding, ...]:
    matcher = built_in_matcher()
    return findings_of(matcher.read(blocks_of_text(text)).evidence, file, matcher.catalog)


def certain_ids(text: str, matcher: Matcher | None = None) -> tuple[str, ...]:
    return tuple(_firm((matcher or built_in_matcher()).read(blocks_of_text(text)).evidence))


def _matches(by_rule: Mapping[Rule, Evidence], *, tentative: bool) -> list[tuple[Rule, Evidence]]:
    return [
        (rule, evidence)
        for rule, evidence in by_rule.items()
        if rule.tentative == tentative and (evidence.count > 1 or not rule.repeated)
    ]


def _firm(by_rule: Mapping[Rule, Evidence]) -> dict[str, Evidence]:
    matches = _matches(by_rule, tentative=False)
    first = _by_signature(match for match in matches if not match[0].before)
    return _by_signature(
        (rule, evidence)
        for rule, evidence in matches
        if not rule.before or (rule.before in first and evidence.row <= first[rule.before].row)
    )


def _by_signature(matches: Iterable[tuple[Rule, Evidence]]) -> dict[str, Evidence]:
    groups = defaultdict(list)
    for rule, evidence in sorted(matches, key=lambda match: match[1].row):
        groups[rule.signature].append(evidence)
    return {
        name: replace(group[0], count=sum(evidence.count for evidence in group) or 1)
        for name, group in groups.items()
    }


def _explains(cause: Signature, evidence: Evidence, guess: Evidence) -> bool:
    """Whether a firm cause makes a guess needless. A job may well survive an earlier error."""
    return cause.conclusive or (ANY not in cause.follows and evidence.row > guess.row)


def _roots(evidence: Mapping[str, Evidence], catalog: Catalog) -> dict[str, str]:
    """Map each signature to the first cause of its chain, which may be itself."""
    roots = {name: name for name in evidence}
    # Where two may each follow from the other, the later one is taken for the consequence.
    for name in reversed(list(evidence)):
        if cause := _cause_of(catalog[name], evidence, roots, catalog):
            roots = {each: roots[cause] if root == name else root for each, root in roots.items()}
    return roots


def _cause_of(
    entry: Signature, evidence: Mapping[str, Evidence], roots: Mapping[str, str], catalog: Catalog
) -> str | None:
    row = evidence[entry.id].row
    # What is itself a consequence explains only the lines that come after it.
    candidates = [
        name
        for name, other in evidence.items()
        if roots[name] != entry.id and other.row <= row + _LATE_CAUSE_ROWS * (roots[name] == name)
    ]
    for wanted in entry.follows:
        if wanted in candidates:
            return wanted
        if wanted == ANY:
            for name in reversed(candidates):
                if entry.id not in catalog[name].follows:
                    return name
    return None
