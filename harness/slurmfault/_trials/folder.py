"""A copy of the user's folder, taken once. The original is only ever read."""

import copy
import os
import re
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from slurmfault._base.errors import UsageError
from slurmfault._cluster import packing
from slurmfault._script import sbatch, shell
from slurmfault._timeline.watches import glob_pattern
from slurmfault._trials.request import Request

MOST_BYTES = 200 << 20
MOST_FILES = 20_000

_LARGEST_SOURCE = 1 << 20
_SOURCE = re.compile(r"\.(sh|bash|sbatch|slurm|job|py|r|jl|pl|ya?ml|toml|cfg|conf|ini|env)$", re.I)


class Folder:
    def __init__(self, request: Request, *, offers_data: bool = False) -> None:
        self.adaptations: list[str] = []
        self._entries = self._measured(request, offers_data)
        self.sources = self._sources(request.command)
        """The text of the scripts that the command leads to, by name."""
        given = sbatch.parse(request.command[1:])[1][:1] if request.command[0] == "sbatch" else []
        self.submitted_script = next(filter(self.sources.get, map(os.path.normpath, given)), None)
        """Its name, if the command is a plain call of sbatch."""
        self._leave_out_results(request.results)
        self.names = set(self._entries)

    def with_scripts(self, edited: Mapping[str, str]) -> "Folder":
        other = copy.copy(self)
        other.sources = self.sources | dict(edited)
        return other

    def texts(self) -> dict[str, str]:
        """The `sources`, and the small text files that they name, such as an input deck."""
        words = set(re.findall(r"[\w.+-]+", "\n".join(self.sources.values())))
        named = {n: e.source for n, e in self._entries.items() if n.rpartition("/")[2] in words}
        files = {n: path for n, path in named.items() if isinstance(path, Path) and path.is_file()}
        return {
            name: _text_of(path, _LARGEST_SOURCE) for name, path in files.items()
        } | self.sources

    def packed(self, texts: Mapping[str, str] | None = None) -> bytes:
        """`texts` take the place of the `sources`."""
        contents = {name: os.fsencode(text) for name, text in (texts or self.sources).items()}
        entries = (
            entry
            if name not in contents or entry.header.issym()
            else packing.Entry(copy.copy(entry.header), contents[name])
            for name, entry in self._entries.items()
        )
        return b"".join(packing.pieces(entries))

    def _measured(self, request: Request, offers_data: bool) -> dict[str, packing.Entry]:
        data = {os.path.normpath(path) for path in request.data}
        data_sources = {os.path.realpath(request.source_of(path)) for path in request.data}

        def is_data(name: str, path: Path) -> bool:
            return bool(data) and (name in data or os.path.realpath(path) in data_sources)

        walk = packing.Walk(request.folder, request.exclude, skips=is_data)
        entries, sizes, total = {}, Counter[str](), 0
        for entry in walk.entries():
            entries[entry.header.name] = entry
            sizes[entry.header.name.partition("/")[0]] += entry.header.size
            total += entry.header.size
            if total > MOST_BYTES or len(entries) > MOST_FILES:
                largest = shlex.quote(sizes.most_common(1)[0][0])
                as_data = f"\n  Or, if it only reads that, bring it once with --data {largest}"
                raise UsageError(
                    f"{request.folder} holds more than {MOST_BYTES >> 20} MB or {MOST_FILES:,} "
                    "files, and each trial needs a copy.\n"
                    f"  Leave out what the job can do without, as with --exclude {largest}"
                    + (as_data if offers_data else "")
                )
        self.adaptations += [
            f"left out the environment {name}; --pip brings packages" for name in walk.environments
        ]
        return entries

    def _sources(self, command: Sequence[str]) -> dict[str, str]:
        by_word: dict[str, list[str]] = {}
        paths = {name: Path(os.fsdecode(entry.source)) for name, entry in self._entries.items()}
        for name, path in paths.items():
            if path.is_file():
                base = name.rpartition("/")[2]
                for word in {base, base.removesuffix(".py")}:  # an import leaves the suffix out
                    by_word.setdefault(word, []).append(name)
        sources: dict[str, str] = {}
        unread = [(" ".join(command), True)]
        while unread:
            text, is_command = unread.pop()
            for word in dict.fromkeys(re.findall(r"[\w.+-]+", shell.without_comment_lines(text))):
                for name in by_word.pop(word, ()):
                    largest = sbatch.LARGEST_SCRIPT if is_command else _LARGEST_SOURCE
                    content = _text_of(paths[name], largest)
                    is_code = _is_code(name, content)
                    is_needed = is_command and is_code
                    if content and (is_command or is_code) and self._fits(name, content, is_needed):
                        sources[name] = content
                        unread.append((content, False))
        return sources

    def _fits(self, name: str, text: str, is_needed: bool) -> bool:
        try:
            if shell.may_be_shell(name):
                list(shell.parse_with_embedded(text))
        except shell.TooLarge as error:
            if is_needed:
                raise UsageError(f"Cannot read {name}: {error}.") from None
            self.adaptations.append(f"did not look for what {name} needs: it has {error.excess}")
            return False
        return True

    def _leave_out_results(self, results: Sequence[str]) -> None:
        """An earlier run's result would pass for the one that a trial failed to write."""
        for glob in results:
            pattern = re.compile(glob_pattern(f"/{os.path.normpath(glob)}") + "(/.*)?")
            old = [
                name
                for name, entry in self._entries.items()
                if pattern.fullmatch(f"/{name}") and not entry.header.isdir()
                if not (name in self.sources and _is_program(name, self.sources[name]))
            ]
            for name in old:
                del self._entries[name]
                self.sources.pop(name, None)
            if old:
                self.adaptations.append(f"left out the {glob} that is there already")


def _is_code(name: str, text: str) -> bool:
    return bool(_SOURCE.search(name)) or text.startswith("#!")


def _is_program(name: str, text: str) -> bool:
    """Settings look like results, whose names a command gives just as well."""
    return _is_code(name, text) and not name.endswith((".yaml", ".yml", ".toml"))


def _text_of(path: Path, largest: int) -> str:
    try:
        content = path.read_bytes() if path.stat().st_size <= largest else b""
    except OSError as error:
        raise packing.unreadable(error) from None
    return "" if b"\0" in content else os.fsdecode(content)
