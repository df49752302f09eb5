"""A copy of the user's folder, taken once. The original is only ever read."""

import io
import os
import re
import shlex
import tarfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from slurmfault._base.errors import UsageError
from slurmfault._script import sbatch, shell
from slurmfault._timeline.watches import exclusion, glob_pattern
from slurmfault._trials.request import Request
from slurmfault._trials.sbatch_wrapper import portable, portable_line

MOST_BYTES = 200 << 20
MOST_FILES = 20_000
MOST_LEVELS = 100

_NEVER_COPIED = {".git", ".hg", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
_MARKS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")
_LARGEST_SOURCE = 1 << 20
_SOURCE = re.compile(r"\.(sh|bash|sbatch|slurm|job|py|r|jl|pl|ya?ml|toml|cfg|conf|ini|env)$", re.I)


class Folder:
    def __init__(
        self,
        request: Request,
        edited: Mapping[str, str] | None = None,
        *,
        offers_data: bool = False,
    ) -> None:
        self._offers_data = offers_data
        self._root = request.folder.resolve()
        self.adaptations: list[str] = []
        self._data = {os.path.normpath(path) for path in request.data}
        self._data_sources = {request.source_of(path).resolve() for path in request.data}
        self._entries = self._measured(request.exclude)
        self.sources = self._sources(request.command) | dict(edited or {})
        """The text of the scripts that the command leads to, by name."""
        given = sbatch.parse(request.command[1:])[1][:1] * (request.command[0] == "sbatch")
        self.submitted_script = next(filter(self.sources.get, map(os.path.normpath, given)), None)
        """Its name, if the command is a plain call of sbatch."""
        self._leave_out_results(request.results)
        self.names = set(self._entries)
        self.archive = self._packed()

    def _measured(self, exclude: Sequence[str]) -> dict[str, Path]:
        entries, sizes, total = {}, Counter[str](), 0
        unwanted = exclusion(exclude)
        try:
            for name, path in self._walk(self._root, "", unwanted):
                entries[name] = path
                size = path.lstat().st_size
                sizes[name.partition("/")[0]] += size
                total += size
                if total > MOST_BYTES or len(entries) > MOST_FILES:
                    largest = shlex.quote(sizes.most_common(1)[0][0])
                    raise UsageError(
                        f"{self._root} holds more than {MOST_BYTES >> 20} MB or {MOST_FILES:,} "
                        "files, and each trial needs a copy.\n"
                        f"  Leave out what the job can do without, as with --exclude {largest}"
                        + f"\n  Or, if it only reads that, bring it once with --data {largest}"
                        * self._offers_data
                    )
        except OSError as error:
            raise _unreadable(error) from None
        return entries

    def _walk(
        self, folder: Path, prefix: str, unwanted: re.Pattern[str]
    ) -> Iterator[tuple[str, Path]]:
        for path in sorted(folder.iterdir()):
            name = prefix + path.name
            if path.name in _NEVER_COPIED or unwanted.fullmatch(f"/{name}"):
                continue
            if self._data and (name in self._data or self._is_data(path)):
                continue
            if path.is_symlink() and os.path.exists(path):
                target = path.resolve()
                # A link out of the folder would dangle in the cluster, so its target is copied.
                if not (target.is_relative_to(self._root) or folder.is_relative_to(target)):
                    path = target
            if path.is_symlink() or path.is_file():
                yield name, path
            elif any((path / mark).exists() for mark in _MARKS_OF_AN_ENVIRONMENT if path.is_dir()):
                self.adaptations.append(f"left out the environment {name}; --pip brings packages")
            elif path.is_dir():
                if name.count("/") >= MOST_LEVELS:
                    raise UsageError(
                        f"{self._root} has folders more than {MOST_LEVELS} levels deep, which is "
                        "too deep to copy.\n"
                        f"  Leave them out with --exclude {shlex.quote(name.partition('/')[0])}"
                    )
                yield name, path
                yield from self._walk(path, f"{name}/", unwanted)

    def _is_data(self, path: Path) -> bool:
        return Path(os.path.realpath(path)) in self._data_sources

    def _sources(self, command: Sequence[str]) -> dict[str, str]:
        by_word: dict[str, list[str]] = {}
        for name, path in self._entries.items():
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
                    content = _text_of(self._entries[name], largest)
                    is_code = bool(_SOURCE.search(name)) or content[:2] == "#!"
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
                for name, path in self._entries.items()
                if pattern.fullmatch(f"/{name}") and not path.is_dir() and name not in self.sources
            ]
            for name in old:
                del self._entries[name]
            if old:
                self.adaptations.append(f"left out the {glob} that is there already")

    def _packed(self) -> bytes:
        buffer = io.BytesIO()
        try:
            with tarfile.open(fileobj=buffer, mode="w") as archive:
                for name, path in self._entries.items():
                    self._add(archive, name, path)
        except OSError as error:
            raise _unreadable(error) from None
        return buffer.getvalue()

    def _add(self, archive: tarfile.TarFile, name: str, path: Path) -> None:
        entry, status = tarfile.TarInfo(name), path.lstat()
        entry.mtime, entry.mode = status.st_mtime, status.st_mode & 0o777 | 0o600
        content = b""
        if path.is_symlink():
            entry.type = tarfile.SYMTYPE
            entry.linkname = os.path.relpath(os.path.realpath(path), path.parent)
        elif path.is_dir():
            entry.type, entry.mode = tarfile.DIRTYPE, entry.mode | 0o700
        elif name in self.sources:
            lines = map(self._portable, self.sources[name].splitlines(keepends=True))
            content = os.fsencode("".join(lines))
        else:
            content = path.read_bytes()
        entry.size = len(content)
        archive.addfile(entry, io.BytesIO(content))

    def _portable(self, line: str) -> str:
        options = sbatch.directive(line)
        self.adaptations += [ignoring(each) for each in options if _kept(each) != each.words]
        return portable_line(line, _kept)


def _kept(option: sbatch.Option) -> Sequence[str]:
    """A job id that is written out in a file is that of a job at the script's own site."""
    is_foreign = option.name == "dependency" and re.fullmatch(
        r"(after\w*:)?\d[\d:_]*", option.value
    )
    return [] if is_foreign else portable(option)


def ignoring(option: sbatch.Option) -> str:
    """How the list of adaptations words an option that is not portable."""
    kept = _kept(option)
    return f"ignored {' '.join(option.words)}" + (f", except for {kept[0]}" if kept else "")


def _text_of(path: Path, largest: int) -> str:
    try:
        content = path.read_bytes() if path.stat().st_size <= largest else b""
    except OSError as error:
        raise _unreadable(error) from None
    return "" if b"\0" in content else os.fsdecode(content)


def _unreadable(error: OSError) -> UsageError:
    return UsageError(f"Cannot copy {error.filename}: {error.strerror}. --exclude leaves it out.")
