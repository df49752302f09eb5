"""Compare a run's results with what two clean runs agree on."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from slurmfault._trials.comparison import Tolerance
from slurmfault._trials.paths import shown
from slurmfault._trials.run import File, Run

_MOST_NAMED = 3
# The same content can take a few bytes more or less, with other digits in it or once compressed.
_CHANCE_BYTES = 7


class Difference(NamedTuple):
    text: str
    path: str = ""
    """Of the run's file. Empty for one that is missing."""


class Expectation:
    """A file that both clean runs have goes by its name. The others go by their content."""

    def __init__(self, first: Run, second: Run, tolerance: Tolerance | None = None) -> None:
        self._tolerance = tolerance or Tolerance()
        self.clean = second
        self._first, self._files = first.results, second.results
        self._named = {path: file for path, file in self._files.items() if path in self._first}
        self._unordered = _appended_by_turns(second) | {
            path
            for path, file in self._named.items()
            if file.digest != self._first[path].digest
            and file.unordered == self._first[path].unordered
        }
        unmatched, others = self._unmatched(self._unnamed(second), self._unnamed(first))
        self._steady = {p: f for p, f in self._unnamed(second).items() if p not in unmatched}
        self._varying = [sorted(f.length for f in each.values()) for each in (unmatched, others)]
        differing = (path for path in self._named if not self._is_same(path, self._first[path]))
        self.unstable = dict.fromkeys([*differing, *unmatched, *others])
        """The files on which the clean runs differ."""

    @property
    def is_whole(self) -> bool:
        """Whether a run without differences has the same result."""
        texts = (file.text for file in self._files.values())
        is_all_ignored = self._tolerance.ignore and not any(
            text is None or "".join(self._tolerance.lines(text)).strip() for text in texts
        )
        return bool(self._files) and not self.unstable and not is_all_ignored

    def doubt(self) -> str:
        """What keeps results from being judged, and the option that would settle it."""
        if not self.unstable:
            return "" if self.is_whole or not self._files else _ALL_IGNORED
        rest = ", although the others can" if self._files.keys() - self.unstable else ""
        name = shown(next(iter(self.unstable)))
        return (
            f"Two clean runs gave a different {name}, so that result cannot be "
            f"compared{rest}. {self._hint(self._first, self.unstable)}"
        ).strip()

    def doubt_about(self, run: Run) -> str:
        """Also of a file that may hold the same in other bytes, as one with a date in it does."""
        for path in self._named:
            found = run.results.get(path)
            if (
                found
                and found.lacks
                and path not in self.unstable
                and not self._is_same(path, found)
            ):
                return f"{shown(path)} has other bytes. {self._hint(run.results, [path])}"
        return self.doubt()

    def suggestion(self, run: Run) -> str:
        """The options that would accept a run's results, if only rounding or a date differs."""
        paths = [difference.path for difference in self.differences(run)]
        return self._hint(run.results, paths)

    def differences(self, run: Run) -> list[Difference]:
        if run.missing:
            return [Difference(f"{glob} is missing") for glob in run.missing]
        found = [
            Difference(f"{shown(path)} {text}", path if path in run.results else "")
            for path in self._named
            if (text := self._contrast(path, run.results.get(path)))
        ]
        lost, extra = self._unmatched(self._steady, self._unnamed(run))
        found += [Difference(f"no result has the content of {shown(path)}") for path in lost]
        lengths, (usual, other) = sorted(file.length for file in extra.values()), self._varying
        if not usual and not other:
            found += [Difference(f"{shown(p)} is more than a clean run leaves", p) for p in extra]
        elif len(usual) == len(other) != len(lengths):
            text = f"{len(lengths)} results vary from run to run, and not {len(usual)}"
            found.append(Difference(text, next(iter(extra)) if lengths[len(usual) :] else ""))
        elif usual == other and any(map(_is_longer_or_shorter, lengths, usual)):
            text = "a result that varies from run to run has not its usual length"
            found.append(Difference(text, next(iter(extra))))
        return found

    def _unnamed(self, run: Run) -> dict[str, File]:
        """Their names hold a job's id, a date or chance, or else they are extra."""
        return {path: file for path, file in run.results.items() if path not in self._named}

    def _unmatched(
        self, expected: Mapping[str, File], found: Mapping[str, File]
    ) -> tuple[dict[str, File], dict[str, File]]:
        """Those of either side that are left when files of the same content are paired off."""
        lost, extra, by_digest = {}, dict(found), defaultdict(list)
        for path, file in found.items():
            by_digest[file.digest].append(path)
        for path, file in expected.items():
            if by_digest[file.digest]:
                del extra[by_digest[file.digest].pop(0)]
            else:
                lost[path] = file
        for path in [path for path in lost if self._tolerance or path in self._unordered]:
            if twin := next((p for p, file in extra.items() if self._is_same(path, file)), None):
                del lost[path], extra[twin]
        return lost, extra

    def _is_same(self, path: str, file: File) -> bool:
        expected, ordered = self._files[path], path not in self._unordered
        if file.digest == expected.digest or (not ordered and file.unordered == expected.unordered):
            return True
        allowed = self._tolerance
        return bool(allowed) and allowed.between(file, expected, ordered=ordered) <= allowed.share

    def _contrast(self, path: str, found: File | None) -> str:
        expected = self._files[path]
        if found is None:
            return "is missing"
        if path in self.unstable:
            is_steady = expected.length == self._first[path].length and not self._tolerance.ignore
            if is_steady and _is_longer_or_shorter(found.length, expected.length):
                return "has {} {}, where both clean runs have {} {}".format(
                    *found.length, *expected.length
                )
            return ""
        if self._is_same(path, found):
            return ""
        if not found.size:
            return "is empty"
        if found.is_unreadable and expected.parts:
            return "is damaged: the library of its format cannot read it"
        if found.parts and expected.parts:
            names = (
                n
                for n in {**expected.parts, **found.parts}
                if found.parts.get(n) != expected.parts.get(n)
            )
            return f"differs from the baseline's in {next(names, 'its last arrays')}"
        if found.lacks and expected.lacks:
            return ""
        pairs = zip(found.start.splitlines(), expected.start.splitlines(), strict=False)
        for number, (seen, wanted) in enumerate(pairs, 1):
            if seen != wanted and (seen + wanted).isprintable() and len(seen + wanted) < 160:
                return f"has {seen!r} on line {number}, where the baseline has {wanted!r}"
        if found.size != expected.size:
            return f"has {found.size} bytes, where the baseline has {expected.size}"
        return "differs from the baseline's"

    def _hint(self, files: Mapping[str, File], paths: Iterable[str]) -> str:
        pairs = []
        for path in paths:
            found, expected = files.get(path), self._files.get(path)
            if not (found and expected):
                return ""
            if found.lacks:
                return f"With --pip {found.lacks}, it would be compared by its content."
            pairs.append((found, expected))
        return self._tolerance.suggestion(pairs)


_ALL_IGNORED = "--ignore leaves nothing of the result to compare. Make it match less."


def described(differences: Sequence[Difference]) -> str:
    more = len(differences) - _MOST_NAMED
    named = "; ".join(difference.text for difference in differences[:_MOST_NAMED])
    return f"{named}; and {more} more" if more > 0 else named


def _is_longer_or_shorter(found: tuple[int, str], usual: tuple[int, str]) -> bool:
    chance = _CHANCE_BYTES if usual[1] == "bytes" else 0
    return found[1] != usual[1] or abs(found[0] - usual[0]) > chance


def _appended_by_turns(run: Run) -> set[str]:
    """The files to which several jobs or nodes add, in an order that is a matter of chance."""
    handles = defaultdict(set)
    for event in run.events:
        if event.op == "write" and event.handle:
            handles[event.path].add(event.handle)
    return {
        path
        for path, used in handles.items()
        if len(used if run.has_several_jobs else {host for host, _ in used}) > 1
    }
