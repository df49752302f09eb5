"""Save files so that they are always wholly old or wholly new, and outlast passing errors.

    atomic_save.save("model.pt", lambda file: torch.save(model, file))
    atomic_save.save_path("table.h5", lambda path: table.to_hdf(path, key="table"))
    atomic_save.save_folder("checkpoints", model.save_pretrained)
    folder = atomic_save.latest("checkpoints")

From slurmfault (MIT licence). This file needs only Python 3.9, so it can be copied alone.
"""

from __future__ import annotations

import contextlib
import errno
import io
import logging
import os
import re
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, BinaryIO, Literal, TypeVar, Union, cast

__all__ = ["TRANSIENT", "latest", "save", "save_folder", "save_path"]

#: Errors that a network filesystem may not repeat. A full disk or quota is not among them.
TRANSIENT = frozenset(
    {
        errno.E2BIG,
        errno.EAGAIN,
        errno.EBUSY,
        errno.EINTR,
        errno.EIO,
        errno.ENOTCONN,
        errno.ESHUTDOWN,
        errno.ESTALE,
        errno.ETIMEDOUT,
    }
)

# Leaves room for the temporary file's suffix within the usual limit of 255 bytes.
_LONGEST_STEM = 200
_LONGEST_PAUSE = 30.0
_MOST_LINKS = 40
_CHUNK_BYTES = 4 * 1024 * 1024
_SAVED_FOLDER = re.compile(r"saved\.v1\.(\d+)")

_T = TypeVar("_T")
_Scratch = Union[str, "os.PathLike[str]", Literal[False], None]

_log = logging.getLogger(__name__)


def save(
    path: str | os.PathLike[str],
    content: bytes | str | Callable[[BinaryIO], object],
    *,
    attempts: int = 8,
    delay: float = 0.25,
    retry_on: Collection[int] = TRANSIENT,
    scratch: _Scratch = None,
) -> None:
    """Replace `path` with `content`, and return once the storage has it.

    `content` is bytes, text (saved as UTF-8), or a function that writes to a binary file. The
    function is called afresh for each attempt. An errno in `retry_on` starts a new attempt after
    `delay` seconds, doubled each time; any other error, and the last attempt's, is raised. That
    holds even if the function hides the error. A symbolic link is followed, and an existing
    file's permissions are kept.

    Once the function asks for `fileno()`, its writes go through `scratch`, as in `save_path`.
    """

    def attempt(scratch: _Scratch) -> None:
        target = _follow_links(path)
        mode = _mode_of(target)
        # A function that wants to map the file needs to read it too.
        access = "x+b" if scratch is False else "xb"
        with _temporary_beside(target, os.unlink) as temporary:
            with _new_file(temporary, access, 0o666 if mode is None else mode) as file:
                _set_mode(temporary, mode)
                if callable(content):
                    _GuardedFile(file, temporary, scratch).fill(content)
                else:
                    file.write(content.encode() if isinstance(content, str) else content)
            os.replace(temporary, target)
        _sync_directory(target.parent)

    _retry(f"Saving {path}", attempt, attempts, delay, retry_on, scratch)


def save_path(
    path: str | os.PathLike[str],
    write: Callable[[Path], object],
    *,
    attempts: int = 8,
    delay: float = 0.25,
    retry_on: Collection[int] = TRANSIENT,
    scratch: _Scratch = None,
) -> None:
    """As `save`, for a library that wants a path. `write` must make one file, and close it.

    It gets a path with the same name, and may add a suffix to it. No one can see the errors that
    a library ignores, so that path is in `scratch`, a folder on the node's own disk, and the file
    is copied from there. The default is $TMPDIR, or /tmp if that shares a filesystem with `path`.
    If `scratch` is False or has no room, `write` works beside `path`, and an error that it
    ignores is noticed only if the disk stays full.
    """

    def attempt(scratch: _Scratch) -> None:
        target = _follow_links(path)
        with _temporary_beside(target, shutil.rmtree) as temporary:
            os.mkdir(temporary, 0o700)
            _fill_folder(temporary, lambda folder: write(folder / Path(path).name), scratch)
            names = sorted(os.listdir(temporary))
            if len(names) != 1 or not stat.S_ISREG(os.lstat(temporary / names[0]).st_mode):
                raise ValueError(
                    f"Cannot save {path}: the function must write one file, but made {names}. "
                    "Use save_folder for a folder or several files."
                )
            _set_mode(temporary / names[0], _mode_of(target))
            os.replace(temporary / names[0], target)
        _sync_directory(target.parent)

    _retry(f"Saving {path}", attempt, attempts, delay, retry_on, scratch)


def save_folder(
    path: str | os.PathLike[str],
    write: Callable[[Path], object],
    *,
    keep: int = 2,
    attempts: int = 8,
    delay: float = 0.25,
    retry_on: Collection[int] = TRANSIENT,
    scratch: _Scratch = None,
) -> Path:
    """As `save_path`, for several files that belong together. `write` fills an empty folder.

    Each save becomes a new numbered folder inside `path`, which is returned, and which `latest`
    finds. All but the last `keep` are then removed.
    """
    if keep < 1:
        raise ValueError(f"keep must be 1 or more, not {keep!r}.")
    home = Path(path).absolute()

    def attempt(scratch: _Scratch) -> Path:
        with contextlib.suppress(FileExistsError):
            os.mkdir(home)
        with _temporary_beside(home / "saved", shutil.rmtree) as temporary:
            os.mkdir(temporary)
            _fill_folder(temporary, write, scratch)
            if not os.listdir(temporary):
                raise ValueError(f"Cannot save {path}: the function left its folder empty.")
            saved = _rename_to_next_number(temporary)
        _sync_directory(home)
        _sync_directory(home.parent)
        return saved

    saved = _retry(f"Saving {path}", attempt, attempts, delay, retry_on, scratch)
    try:
        for _, old in _saved_folders(home)[:-keep]:
            # Renamed first, so that a numbered folder is never incomplete.
            with _temporary_beside(old, shutil.rmtree) as temporary:
                os.rename(old, temporary)
    except OSError as error:
        _log.warning("An older save stays in %s until the next one: %s", path, error)
    return saved


def latest(path: str | os.PathLike[str], *, attempts: int = 8, delay: float = 0.25) -> Path | None:
    """Return the folder of the last complete `save_folder(path, ...)`, or None if there is none."""
    home = Path(path).absolute()

    def attempt(_scratch: _Scratch) -> Path | None:
        # Opening the parent makes an NFS client forget a cached "no such file".
        with contextlib.suppress(OSError), os.scandir(home.parent) as entries:
            next(entries, None)
        try:
            folders = _saved_folders(home)
        except FileNotFoundError:
            return None
        return folders[-1][1] if folders else None

    return _retry(f"Listing {path}", attempt, attempts, delay, TRANSIENT, None)


class _ScratchUnusable(Exception):
    """The save has to do without the node's own disk."""


class _WriterFailed(Exception):
    """A library failed on the shared filesystem and gave no errno. Its error is the cause."""


def _retry(
    what: str,
    action: Callable[[_Scratch], _T],
    attempts: int,
    delay: float,
    retry_on: Collection[int],
    scratch: _Scratch,
) -> _T:
    if attempts < 1:
        raise ValueError(f"attempts must be 1 or more, not {attempts!r}.")
    attempt = 1
    while True:
        # After a failed fsync the kernel may drop the data and report success the next time, so
        # every attempt starts from a new file.
        try:
            return action(scratch)
        except _ScratchUnusable as error:
            _log.warning("%s without scratch space, which is less safe: %s", what, error)
            scratch = False
            continue
        except _WriterFailed as error:
            failure = cast(Exception, error.__cause__)
        except OSError as error:
            if error.errno not in retry_on:
                raise
            failure = error
        if attempt == attempts:
            raise failure
        _log.warning("%s failed, attempt %d of %d: %s", what, attempt, attempts, failure)
        time.sleep(delay)
        attempt += 1
        delay = min(2 * delay, _LONGEST_PAUSE)


class _GuardedFile(io.BufferedIOBase):
    """The file that a serializer gets, which holds back a failure until the serializer is done.

    Given the error, one library would hide it, and another (h5py) would crash the process. So
    after a failure, writes seem to succeed and are dropped. This is no BufferedWriter, so numpy
    calls `write` and leaves the descriptor alone.
    """

    mode = "xb"

    def __init__(self, file: BinaryIO, path: Path, scratch: _Scratch) -> None:
        self.name = os.fspath(path)
        self._target = self._file = file
        self._scratch = scratch
        self._error: Exception | None = None
        self._pretended_position = 0
        self._descriptor: int | None = None
        self._cleanup = contextlib.ExitStack()

    def fill(self, write: Callable[[BinaryIO], object]) -> None:
        """Call `write`, and return only if all that it wrote has gone to the target file."""
        with self._cleanup:
            try:
                write(cast(BinaryIO, self))
                self.flush()
            except Exception as error:
                if self._file is not self._target:
                    _require_scratch_room(Path(self.name).parent, self._error or error)
                if self._error is None or self._error is error:
                    raise
                raise self._error from error
            if self._file is not self._target:
                _require_scratch_room(Path(self.name).parent, self._error)
            if self._error is not None:
                raise self._error
            if self._file is not self._target:
                with open(self.name, "rb") as staged:
                    shutil.copyfileobj(staged, self._target, _CHUNK_BYTES)
            elif self._descriptor is not None:
                _require_room(Path(self.name).parent, os.fstat(self._file.fileno()).st_size)

    def _call(self, method: Callable[..., _T], *arguments: object) -> _T | None:
        if self._error is None:
            try:
                return method(*arguments)
            except OSError as error:
                self._error = error
        return None

    def write(self, data: Any) -> int:
        written = self._call(self._file.write, data)
        if written is None:
            written = memoryview(data).nbytes
            self._pretended_position += written
        return written

    def flush(self) -> None:
        self._call(self._file.flush)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = self._call(self._file.seek, offset, whence)
        if position is None:
            start = 0 if whence == os.SEEK_SET else self._pretended_position
            position = self._pretended_position = start + offset
        return position

    def tell(self) -> int:
        position = self._call(self._file.tell)
        return self._pretended_position if position is None else position

    def truncate(self, size: int | None = None) -> int:
        size = self.tell() if size is None else size
        self._call(self._file.truncate, size)
        return size

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        """Only flush, since the file still has to be synced."""
        if not self._file.closed:
            self.flush()

    @property
    def raw(self) -> _GuardedFile:
        return self

    def fileno(self) -> int:
        """Give a descriptor that the serializer may duplicate, map or close."""
        if self._descriptor is not None:
            return self._descriptor
        self.flush()
        if self._error is not None:
            raise self._error
        try:
            if self._scratch is not False:
                self._move_to_scratch()
            self._descriptor = os.dup(self._file.fileno())
        except (OSError, _ScratchUnusable) as error:
            self._error = error
            raise
        self._cleanup.callback(self._close_descriptor, self._descriptor)
        return self._descriptor

    def _move_to_scratch(self) -> None:
        folder = self._cleanup.enter_context(_scratch_folder(self._scratch, Path(self.name).parent))
        path = folder / Path(self.name).name
        try:
            staged = open(path, "x+b")  # noqa: SIM115
            self._cleanup.callback(_discard, staged)
            with open(self.name, "rb") as so_far:
                shutil.copyfileobj(so_far, staged, _CHUNK_BYTES)
            staged.flush()
        except OSError as error:
            _require_scratch_room(folder, error)
            raise
        staged.seek(self._target.tell())
        self._target.seek(0)
        self._target.truncate()
        self._file, self.name = staged, os.fspath(path)

    def _close_descriptor(self, descriptor: int) -> None:
        try:
            is_ours = os.path.sameopenfile(descriptor, self._file.fileno())
        except OSError as error:
            if error.errno != errno.EBADF:
                raise
            is_ours = False
        if is_ours:  # or else the serializer closed it, and the number may be in other use
            os.close(descriptor)


def _discard(file: BinaryIO) -> None:
    with contextlib.suppress(OSError):
        file.close()


def _fill_folder(folder: Path, write: Callable[[Path], object], scratch: _Scratch) -> None:
    """Return once the storage has all that `write` makes, in `folder`."""
    if scratch is False:
        try:
            write(folder)
        except Exception as error:
            if isinstance(error, OSError) and error.errno in errno.errorcode:
                raise
            _require_room(folder, _largest_file(folder))
            raise _WriterFailed from error
        _sync_tree(folder)
        _require_room(folder, _largest_file(folder))
        return
    with _scratch_folder(scratch, folder) as staged:
        try:
            write(staged)
        except Exception as error:
            _require_scratch_room(staged, error)
            raise
        _require_scratch_room(staged, None)
        _copy_tree(staged, folder)


@contextlib.contextmanager
def _scratch_folder(scratch: _Scratch, shared: Path) -> Iterator[Path]:
    shared_device = os.stat(shared).st_dev
    try:
        if not scratch:
            scratch = tempfile.gettempdir()
            if os.stat(scratch).st_dev == shared_device:
                scratch = "/tmp"
        folder = Path(tempfile.mkdtemp(prefix="atomic_save.", dir=scratch)).absolute()
    except OSError as error:
        raise _ScratchUnusable(error) from error
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _require_scratch_room(folder: Path, writers_error: Exception | None) -> None:
    # A library that failed may have removed its file, which makes room again.
    if any(os.strerror(number) in str(writers_error) for number in (errno.ENOSPC, errno.EDQUOT)):
        raise _ScratchUnusable(f"{folder.parent}: {writers_error}")
    try:
        _require_room(folder, _largest_file(folder))
    except OSError as error:
        raise _ScratchUnusable(f"{folder.parent}: {error}") from error


def _require_room(folder: Path, size: int) -> None:
    """Fail as a write to a file of `size` must have, if it met a full disk or `ulimit -f`."""
    with _temporary_beside(folder / "room", os.unlink) as path, open(path, "xb") as file:
        file.seek(size)
        file.write(bytes(_CHUNK_BYTES))


def _largest_file(folder: Path) -> int:
    return max((os.lstat(path).st_size for path in folder.rglob("*")), default=0)


def _copy_tree(source: Path, target: Path) -> None:
    for name in os.listdir(source):
        mode = os.lstat(source / name).st_mode
        if stat.S_ISLNK(mode):
            os.symlink(os.readlink(source / name), target / name)
        elif stat.S_ISDIR(mode):
            os.mkdir(target / name)
            _copy_tree(source / name, target / name)
        else:
            with open(source / name, "rb") as old, _new_file(target / name, "xb", mode) as new:
                shutil.copyfileobj(old, new, _CHUNK_BYTES)
    _sync_directory(target)


def _sync_tree(folder: Path) -> None:
    for name in os.listdir(folder):
        mode = os.lstat(folder / name).st_mode
        if stat.S_ISDIR(mode):
            _sync_tree(folder / name)
        elif stat.S_ISREG(mode):
            _sync(folder / name)
    _sync_directory(folder)


def _saved_folders(home: Path) -> list[tuple[int, Path]]:
    matches = filter(None, map(_SAVED_FOLDER.fullmatch, os.listdir(home)))
    return sorted((int(match[1]), home / match[0]) for match in matches)


def _rename_to_next_number(folder: Path) -> Path:
    number = max((number for number, _ in _saved_folders(folder.parent)), default=0)
    while True:
        number += 1
        saved = folder.with_name(f"saved.v1.{number:08d}")
        try:
            os.rename(folder, saved)
            return saved
        except OSError as error:
            # Another process may have taken the number.
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise


def _follow_links(path: str | os.PathLike[str]) -> Path:
    # os.path.realpath takes a link that it fails to examine for a plain file.
    target = Path(path).absolute()
    for _ in range(_MOST_LINKS):
        try:
            target = target.parent / os.readlink(target)
        except OSError as error:
            if error.errno in (errno.EINVAL, errno.ENOENT):
                return target
            raise
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), os.fspath(path))


@contextlib.contextmanager
def _temporary_beside(path: Path, remove: Callable[[Path], object]) -> Iterator[Path]:
    """Give an unused name, and afterwards remove whatever still has it."""
    stem = os.fsencode(path.name)[:_LONGEST_STEM].decode(errors="ignore")
    temporary = path.parent / f".{stem}.{os.urandom(8).hex()}.tmp"
    try:
        yield temporary
    finally:
        with contextlib.suppress(OSError):
            remove(temporary)


@contextlib.contextmanager
def _new_file(path: Path, access: str, mode: int) -> Iterator[BinaryIO]:
    """Create a file with at most the permissions in `mode`, and sync and close it afterwards."""
    with open(path, access, opener=lambda name, flags: os.open(name, flags, mode & 0o777)) as file:
        yield cast(BinaryIO, file)
        file.flush()
        os.fsync(file.fileno())


def _mode_of(path: Path) -> int | None:
    try:
        return stat.S_IMODE(os.stat(path).st_mode)
    except FileNotFoundError:
        return None


def _set_mode(path: Path, mode: int | None) -> None:
    if mode is None:
        return
    try:
        os.chmod(path, mode)
    except OSError as error:
        # Mounts of SMB shares and object stores refuse chmod, each with an errno of its own.
        if error.errno not in (
            errno.EPERM,
            errno.EACCES,
            errno.ENOTSUP,
            errno.ENOSYS,
            errno.EINVAL,
        ):
            raise


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _sync_directory(directory: Path) -> None:
    """Make new names durable, where the filesystem lets a directory be synced."""
    try:
        _sync(directory)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EINVAL, errno.ENOTSUP):
            raise
