"""Read logs, each once, and note what could not be read."""

import errno
import io
import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import IO

from slurmfault._base.files import open_stream
from slurmfault._signatures.causes import Causes
from slurmfault._signatures.matcher import Matcher, Reading
from slurmfault._signatures.source import Source, blocks_of_text

NOT_A_LOG = re.compile(
    r"\.(sh|bash|sbatch|py|pyc|ipynb|jl|r|c|cpp|h|md|toml|ya?ml|so|o|pkl|pickle|pt|pth|ckpt"
    r"|safetensors|npy|npz|h5|hdf5|nc|parquet|bam|png|jpe?g|pdf|zip|tar|tar\.gz|tgz)$",
    re.IGNORECASE,
)


class Logs:
    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher
        self.catalog = matcher.catalog
        self.read: dict[str, Causes] = {}
        self.unreadable: dict[str, str] = {}

    def of_text(self, text: str, name: str) -> Causes:
        return Causes(self._matcher.read(blocks_of_text(text)), name, self.catalog)

    def of_file(self, file: str, exit_status: int = 0) -> Causes | None:
        """`exit_status` is that of the job, if it is known to have failed."""
        if file not in self.read and (reading := self._reading(file)):
            self.read[file] = Causes(reading, file, self.catalog, exit_status)
        return self.read.get(file)

    def _reading(self, file: str) -> Reading | None:
        try:
            with nullcontext(sys.stdin.buffer) if file == "-" else open_stream(file) as stream:
                _refuse_a_device(stream)
                source = Source(stream)
                reading = self._matcher.read(source.blocks())
        except OSError as error:
            self.unreadable[file] = error.strerror or str(error)
            return None
        if source.problem:
            self.unreadable[file] = source.problem
        return reading if reading.evidence or not source.problem else None

    def at(self, path: str) -> Iterator[str]:
        """That file, or the logs in that folder."""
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
                self.unreadable[directory] = error.strerror or str(error)
        if not found:
            self.unreadable.setdefault(path, "it is a directory with no logs")
        yield from sorted(found, key=lambda file: re.sub(r"[0-9]+", lambda n: n[0].zfill(20), file))


def _may_be_a_log(file: str) -> bool:
    # A pipe or a device would block. A dangling link is kept, so that it is reported.
    return not NOT_A_LOG.search(file) and (os.path.isfile(file) or not os.path.exists(file))


def _refuse_a_device(stream: IO[bytes]) -> None:
    """One such as /dev/zero never ends."""
    with suppress(io.UnsupportedOperation):  # a stream in memory
        status = os.fstat(stream.fileno())
        is_device = stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode)
        if is_device and not stream.isatty() and status.st_rdev != os.stat(os.devnull).st_rdev:
            raise OSError(errno.EINVAL, "it is a device; name a log, or a folder of logs")
