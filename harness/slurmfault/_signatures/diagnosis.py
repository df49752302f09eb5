"""`slurmfault.diagnose`: from files, directories and a script to their findings."""

import errno
import io
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import IO

from slurmfault._base.errors import UsageError
from slurmfault._base.files import open_stream, read_whole
from slurmfault._script.sbatch import LARGEST_SCRIPT
from slurmfault._signatures import findings_in_script
from slurmfault._signatures.catalog import ANY, Catalog, with_site_entries
from slurmfault._signatures.findings import Finding, findings_of
from slurmfault._signatures.last_error import LastError, last_error
from slurmfault._signatures.matcher import Matcher, Reading, built_in_matcher
from slurmfault._signatures.source import Source, blocks_of_text

_Path = str | os.PathLike[str]

_NOT_A_LOG = re.compile(
    r"\.(sh|bash|sbatch|py|pyc|ipynb|jl|r|c|cpp|h|md|toml|ya?ml|so|o|pkl|pickle|pt|pth|ckpt"
    r"|safetensors|npy|npz|h5|hdf5|nc|parquet|bam|png|jpe?g|pdf|zip|tar|tar\.gz|tgz)$",
    re.IGNORECASE,
)


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """What `diagnose` found.

    `findings` is in order of file, then line. `files` names every log that was read, and
    `unreadable` maps each file that could not be read to its end to the reason. `last_errors`
    maps each log that ends in an error of the program's own to that error.
    """

    findings: tuple[Finding, ...]
    files: tuple[str, ...]
    unreadable: Mapping[str, str]
    last_errors: Mapping[str, LastError] = field(default_factory=dict)


def diagnose(
    *logs: _Path,
    text: str | None = None,
    script: _Path | None = None,
    catalogs: Iterable[_Path] = (),
) -> Diagnosis:
    """Name the causes of failure that logs show. Needs neither Docker nor Slurm.

    Each of `logs` is a file, a directory or "-" for standard input; `text` is a log held in a
    string. `script` is a batch script to check too. `catalogs` are a site's own entries.
    Raises `UsageError` for a bad argument or catalog, but not for an unreadable log.
    """
    paths = [_path("A log", log) for log in logs]
    if text is not None and not isinstance(text, str):
        raise UsageError(f"text must be a string, not {type(text).__name__}.")
    if not paths and text is None and script is None:
        raise UsageError("Nothing to diagnose. Give a log, a directory of logs or a script.")
    if isinstance(catalogs, str | os.PathLike):
        catalogs = [catalogs]
    sites = [_path("A catalog", catalog) for catalog in catalogs]
    matcher = Matcher(with_site_entries(sites)) if sites else built_in_matcher()

    findings: list[Finding] = []
    files: list[str] = []
    unreadable: dict[str, str] = {}
    last_errors: dict[str, LastError] = {}

    def read(blocks: Iterable[bytes], file: str) -> tuple[Finding, ...]:
        reading = matcher.read(blocks)
        found = findings_of(reading.evidence, file, matcher.catalog)
        if error := _own_error(reading, found, matcher.catalog):
            last_errors[file] = error
        return found

    for file in dict.fromkeys(file for path in paths for file in _logs_at(path, unreadable)):
        try:
            with nullcontext(sys.stdin.buffer) if file == "-" else open_stream(file) as stream:
                _refuse_a_device(stream)
                source = Source(stream)
                found = read(source.blocks(), file)
        except OSError as error:
            unreadable[file] = error.strerror or str(error)
            continue
        findings += found
        if source.problem:
            unreadable[file] = source.problem
        if found or not source.problem:
            files.append(file)
    if text is not None:
        findings += read(blocks_of_text(text), "<text>")
        files.append("<text>")
    if script is not None:
        findings += _check_script(_path("script", script), unreadable)
    return Diagnosis(
        findings=tuple(findings), files=tuple(files), unreadable=unreadable, last_errors=last_errors
    )


def _refuse_a_device(stream: IO[bytes]) -> None:
    """One such as /dev/zero never ends."""
    with suppress(io.UnsupportedOperation):  # a stream in memory
        status = os.fstat(stream.fileno())
        is_device = stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode)
        if is_device and not stream.isatty() and status.st_rdev != os.stat(os.devnull).st_rdev:
            raise OSError(errno.EINVAL, "it is a device; name a log, or a folder of logs")


def _own_error(reading: Reading, found: Iterable[Finding], catalog: Catalog) -> LastError | None:
    """Return the log's last error, unless a finding names it or is the reason for it."""
    error = last_error(reading.last_window)
    if error is None:
        return None
    for cause in found:
        entry = catalog[cause.signature]
        if cause.line == error.line or reading.last_lines[entry.id] == error.line:
            return None
        is_only_the_end = ANY in entry.follows or not cause.certain
        if not is_only_the_end and (entry.conclusive or reading.last_lines[entry.id] > error.line):
            return None
    return error


def _path(name: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise UsageError(f"{name} must be a path, not {value!r}.")
    path = os.fsdecode(value)
    if "\0" in path or ("\n" in path and not os.path.lexists(path)):
        raise UsageError(f"{name} must be a path. In Python, pass a log's content as text=.")
    return path


def _logs_at(path: str, unreadable: dict[str, str]) -> Iterator[str]:
    if path == "-" or not os.path.isdir(path):
        yield path
        return

    found = []
    directories = [path]  # os.walk recurses before Python 3.12, and fails in a very deep tree
    while directories:
        directory = directories.pop()
        try:
            with os.scandir(directory) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        directories += [entry.path] * (entry.name not in (".git", ".venv"))
                    elif _may_be_a_log(entry.path):
                        found.append(entry.path)
        except OSError as error:
            unreadable[directory] = error.strerror or str(error)
    if not found:
        unreadable.setdefault(path, "it is a directory with no logs")
    yield from sorted(found, key=lambda file: re.sub(r"[0-9]+", lambda n: n[0].zfill(20), file))


def _may_be_a_log(file: str) -> bool:
    # A pipe or a device would block. A dangling link is kept, so that it is reported.
    return not _NOT_A_LOG.search(file) and (os.path.isfile(file) or not os.path.exists(file))


def _check_script(path: str, unreadable: dict[str, str]) -> tuple[Finding, ...]:
    try:
        if path == "-":
            content = sys.stdin.buffer.read(LARGEST_SCRIPT + 1)
        else:
            content = read_whole(path, most_bytes=LARGEST_SCRIPT)
    except OSError as error:
        unreadable[path] = error.strerror or str(error)
        return ()
    if len(content) > LARGEST_SCRIPT:
        unreadable[path] = "it is too large to be a batch script"
        return ()
    try:
        return findings_in_script(content, path)
    except UsageError as error:
        unreadable[path] = str(error)
        return ()
