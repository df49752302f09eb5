"""Weigh one log's evidence: what follows from what, and which cause ended the job."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from slurmfault._signatures.catalog import ANY, Catalog
from slurmfault._signatures.course import Finish, Work
from slurmfault._signatures.findings import Finding, finding
from slurmfault._signatures.last_error import LastError
from slurmfault._signatures.matcher import Evidence, Reading
from slurmfault._signatures.rules import Rule

# Hosts write to one log without order, so a cause can land a little after its consequence.
_LATE_CAUSE_ROWS = 20
# A script goes on after most errors of its commands, but nothing goes on after these.
_ENDS_ITS_PROGRAM = re.compile(
    r"\w(Error|Exception)\b(:|$)|^Error( in |: )|\bERROR: |forrtl: severe|(?i:fatal)|what\(\):"
)
_NOT_FOUND = re.compile(r": (command )?not found$")
_OVER_THE_LIMIT = re.compile(r"Job \d+ exceeded memory limit \((\d+) > (\d+)\)")
_REFUSAL = re.compile(r"\bs(batch|alloc): (error|fatal): |\bsrun: (fatal|error: Unable to alloc)")

_Matches = list[tuple[Rule, Evidence]]


def firm_evidence(by_rule: Mapping[Rule, Evidence]) -> dict[str, Evidence]:
    """By signature, in order of first appearance."""
    matches = _matches(by_rule, tentative=False)
    first = _by_signature(match for match in matches if not match[0].before)
    return _by_signature(
        (rule, evidence)
        for rule, evidence in matches
        if not rule.before or (rule.before in first and evidence.row <= first[rule.before].row)
    )


def _matches(by_rule: Mapping[Rule, Evidence], *, tentative: bool) -> _Matches:
    return [
        (rule, evidence)
        for rule, evidence in by_rule.items()
        if rule.tentative == tentative and (evidence.count > 1 or not rule.repeated)
    ]


def _by_signature(matches: Iterable[tuple[Rule, Evidence]]) -> dict[str, Evidence]:
    groups = defaultdict(list)
    for rule, evidence in sorted(matches, key=lambda match: match[1].row):
        groups[rule.signature].append(evidence)
    return {
        name: replace(
            next((each for each in group if each.is_final), group[0]),
            count=sum(each.count for each in group) or 1,
            last_row=max(each.last_row for each in group),
            last_line=max(each.last_line for each in group),
        )
        for name, group in groups.items()
    }


class Causes:
    """`findings` has the cause of the end first, and what the job outlived last."""

    def __init__(self, reading: Reading, file: str, catalog: Catalog, exit_status: int = 0) -> None:
        self.sample, self._exit_status, self._rows = reading.sample, exit_status, reading.rows
        self._catalog, self._course, self._error = catalog, reading.course, reading.last_error
        firm = self._firm = firm_evidence(reading.evidence)
        guesses = _by_signature(_matches(reading.evidence, tentative=True))
        self._evidence = guesses | firm
        self._roots = self._roots_of(firm)
        guesses = {n: g for n, g in guesses.items() if n not in firm and not self._is_needless(g)}
        self._roots |= self._roots_of(guesses)
        self._evidence = dict(sorted((firm | guesses).items(), key=lambda item: item[1].row))
        self._chains = defaultdict(list)
        for name in self._evidence:
            self._chains[self._roots[name]].append(name)
        self.own_error = self._own_error()
        ending = self._ending()

        def found(name: str, fatal: bool | None) -> Finding:
            evidence = self._evidence[name]
            made = finding(catalog[name], file, evidence, reading.sample, certain=name in firm)
            return replace(made, fatal=fatal, facts=_facts(made))

        findings = []
        for root in sorted(self._chains, key=lambda root: self._rank(root, ending)):
            fatal = root == ending or (None if self._work_after(root) < Work.MUCH else False)
            rest = tuple(found(name, fatal) for name in self._chains[root] if name != root)
            findings.append(replace(found(root, fatal), consequences=rest))
        self.findings = tuple(findings)

    @property
    def finish(self) -> Finish | None:
        """Only if nothing went wrong afterwards."""
        is_clean = not self.own_error and all(each.fatal is False for each in self.findings)
        return self._course.finish if is_clean else None

    def _work_after(self, root: str) -> Work:
        return self._course.work(self._last_row(root))

    def _last_row(self, root: str) -> int:
        return max(self._evidence[name].last_row for name in self._chains[root])

    def _is_needless(self, guess: Evidence) -> bool:
        """A firm cause explains a guess if it comes after it, or may have ended the job."""
        for name, cause in self._firm.items():
            entry, (first, last) = self._catalog[name], sorted((cause.last_row, guess.last_row))
            if self._roots[name] != name or self._course.work(first, last) is Work.MUCH:
                continue
            if entry.conclusive or (ANY not in entry.follows and cause.row > guess.row):
                return True
        return False

    def _roots_of(self, evidence: Mapping[str, Evidence]) -> dict[str, str]:
        """Map each signature to the first cause of its chain, which may be itself."""
        roots = {name: name for name in evidence}
        # Where two may each follow from the other, the later one is taken for the consequence.
        for name in reversed(list(evidence)):
            if cause := self._cause_of(name, evidence, roots):
                roots = {each: roots[cause] if to == name else to for each, to in roots.items()}
        return roots

    def _cause_of(
        self, effect: str, evidence: Mapping[str, Evidence], roots: Mapping[str, str]
    ) -> str | None:
        own = evidence[effect]
        # What is itself a consequence explains only the lines that come after it.
        work_since = {
            name: self._course.work(other.last_row, own.row)
            for name, other in evidence.items()
            if roots[name] != effect
            and other.row <= own.row + _LATE_CAUSE_ROWS * (roots[name] == name)
        }
        for wanted in self._catalog[effect].following(own.advice).follows:
            if work_since.get(wanted, Work.MUCH) < Work.MUCH:
                return wanted
            for name in reversed(work_since) if wanted == ANY else ():
                is_plausible = effect not in self._catalog[name].follows
                if is_plausible and not work_since[name] and not self._is_before_the_error(name):
                    return name
        return None

    def _is_before_the_error(self, name: str) -> bool:
        """Whether the program ended in a later error, of which no signature tells."""
        error = self._error
        if not error or error.only_passes_it_on or self._catalog[name].conclusive:
            return False
        return self._evidence[name].last_line < error.line and not self._names(error)

    def _names(self, error: LastError) -> bool:
        return any(error.line in (e.line, e.last_line) for e in self._evidence.values())

    def _own_error(self) -> LastError | None:
        """The log's last error, unless a finding names it or is the reason for it."""
        error, finish = self._error, self._course.finish
        if not error or (finish and error.line < finish.line):
            return None
        for root in self._chains:
            entry, evidence = self._catalog[root], self._evidence[root]
            parts = (
                n for n in self._chains[root] if n == root or ANY not in self._catalog[n].follows
            )
            if any(
                error.line in (e.line, e.last_line) for e in map(self._evidence.get, parts) if e
            ):
                return None
            is_only_the_end = ANY in entry.follows or root not in self._firm
            explains = entry.conclusive and self._work_after(root) < Work.MUCH
            if not is_only_the_end and (explains or evidence.last_line > error.line):
                return None
        return error

    def _ending(self) -> str | None:
        """Slurm's own word counts most, and of equals the last."""

        def weight(root: str) -> tuple[bool, int]:
            chain = self._chains[root]
            return any(self._evidence[name].is_final for name in chain), self._last_row(root)

        endings = (r for r in self._chains if r in self._firm and not self._work_after(r))
        return max(filter(self._can_end, endings), key=weight, default=None)

    def _can_end(self, root: str) -> bool:
        error = self._error
        for name in self._chains[root]:
            entry, evidence = self._catalog[name], self._evidence[name]
            if entry.conclusive or ANY in entry.follows or _REFUSAL.search(evidence.excerpt):
                return True
            is_last_error = error and error.line == evidence.last_line
            if any(other.row > self._last_row(root) for other in self._firm.values()):
                continue  # the script went on to that
            if error and is_last_error and _ENDS_ITS_PROGRAM.search(error.excerpt):
                return True
            if self._exit_status and _NOT_FOUND.search(evidence.excerpt):
                return self._exit_status == 127 and not self._is_before_the_error(name)
            if self._exit_status and (is_last_error or evidence.last_row >= self._rows - 1):
                return True
        return False

    def _rank(self, root: str, ending: str | None) -> tuple[bool, Work, bool, int]:
        is_last = self._last_row(root) == max(map(self._last_row, self._chains))
        may_end = self._catalog[root].conclusive and is_last
        return root != ending, self._work_after(root), not may_end, self._evidence[root].row


def _facts(found: Finding) -> tuple[str, ...]:
    if not (match := _OVER_THE_LIMIT.search(found.excerpt)):
        return ()
    used, limit = (int(kilobytes) >> 10 for kilobytes in match.groups())
    return (
        f"The job used {used}M of its {limit}M. Try --mem={max(2 * limit, used + used // 4)}M.",
    )
