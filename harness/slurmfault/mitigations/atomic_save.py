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
import functools
import hashlib
import io
import json
import logging
import os
import pwd
import re
import resource
import shutil
import stat
import struct
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Sized
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple, TypeVar, Union, cast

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

# Mounts of SMB shares and object stores refuse chmod and its kin, each with an errno of its own.
_REFUSALS = (errno.EPERM, errno.EACCES, errno.ENOTSUP, errno.ENOSYS, errno.EINVAL)

# A POSIX ACL as Linux stores it: a version, then a tag, rights and an id for each entry.
_ACL, _DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"
_ACL_VERSION, _ACL_ENTRY, _NO_ID = struct.pack("<I", 2), struct.Struct("<HHI"), 0xFFFFFFFF
_OWNER, _GROUP, _MASK, _OTHERS = ((tag, _NO_ID) for tag in (0x01, 0x04, 0x10, 0x20))
_NAMED_USER, _NAMED_GROUP = 0x02, 0x08
_OTHER_ACLS = ("system.nfs4_acl", "security.selinux")

_IN_MEMORY = ("tmpfs", "ramfs", "rootfs", "devtmpfs")
_ON_THE_NETWORK = re.compile(r"nfs4?|lustre|gpfs|beegfs|ceph|cifs|smb3|panfs|wekafs|dvs")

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
    function is called afresh for each attempt. If it writes nothing and returns bytes or text,
    those are saved. An errno in `retry_on` starts a new attempt after `delay` seconds, doubled
    each time; any other error, and the last attempt's, is raised. That holds even if the function
    hides the error. A symbolic link is followed. Whoever could use the old file can use the new
    one, and no one else.

    Once the function asks for `fileno()`, its writes go through `scratch`, as in `save_path`.
    """

    def attempt(scratch: _Scratch) -> None:
        target = _follow_links(path)
        old = _access_to(target)
        # A function that wants to map the file needs to read it too.
        access = "x+b" if scratch is False else "xb"
        with _temporary_beside(target, os.unlink) as temporary:
            with _new_file(temporary, access, old.safe_mode if old else 0o666) as file:
                _give_access(temporary, old, path)
                data = content
                if callable(data):
                    data = _GuardedFile(file, temporary, scratch).fill(data)
                file.write(data.encode() if isinstance(data, str) else data)
            _rename(temporary, target)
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
    is copied from there. The default is $TMPDIR, /tmp or /var/tmp, but never a folder in memory
    that could push the job over its limit. If `scratch` is False, or there is none with room,
    `write` works beside `path`, and an error that it ignores is noticed only if the disk stays
    full.
    """

    def attempt(scratch: _Scratch) -> None:
        target = _follow_links(path)
        with _temporary_beside(target, shutil.rmtree) as temporary:
            _make_folder(temporary, 0o700)
            _fill_folder(temporary, lambda folder: write(folder / Path(path).name), scratch)
            names = sorted(os.listdir(temporary))
            if len(names) != 1 or not stat.S_ISREG(os.lstat(temporary / names[0]).st_mode):
                raise ValueError(
                    f"Cannot save {path}: the function must write one file, but made {names}. "
                    "Use save_folder for a folder or several files."
                )
            _give_access(temporary / names[0], _access_to(target), path)
            _rename(temporary / names[0], target)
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
    finds. The checksums of its files are stored beside it. All but the last `keep` are then
    removed.
    """
    if keep < 1:
        raise ValueError(f"keep must be 1 or more, not {keep!r}.")
    home = Path(path).absolute()
    sums: dict[str, str] = {}

    def write_and_sum(folder: Path) -> None:
        nonlocal sums
        write(folder)
        sums = {str(file.relative_to(folder)): _checksum(file) for file in _files_in(folder)}

    def attempt(scratch: _Scratch) -> Path:
        with contextlib.suppress(FileExistsError):
            os.mkdir(home)
        with _temporary_beside(home / "saved", shutil.rmtree) as temporary:
            _make_folder(temporary, 0o777)
            _fill_folder(temporary, write_and_sum, scratch)
            if not os.listdir(temporary):
                raise ValueError(f"Cannot save {path}: the function left its folder empty.")
            saved = _rename_to_next_number(temporary)
        _sync_directory(home)
        _sync_directory(home.parent)
        return saved

    saved = _retry(f"Saving {path}", attempt, attempts, delay, retry_on, scratch)
    try:
        save(_sums_of(saved), json.dumps(sums), attempts=attempts, delay=delay, retry_on=retry_on)
    except OSError as error:
        _log.warning("%s has no checksums, so damage to it will go unnoticed: %s", saved, error)
    try:
        for _, old in _saved_folders(home)[:-keep]:
            # Renamed first, so that a numbered folder is never incomplete.
            is_gone = contextlib.suppress(FileNotFoundError)
            with _temporary_beside(old, shutil.rmtree) as temporary, is_gone:
                os.rename(old, temporary)
            _sums_of(old).unlink(missing_ok=True)
    except OSError as error:
        _log.warning("An older save stays in %s until the next one: %s", path, error)
    return saved


def latest(
    path: str | os.PathLike[str], *, verify: bool = True, attempts: int = 8, delay: float = 0.25
) -> Path | None:
    """Return the folder of the last whole `save_folder(path, ...)`, or None if there is no save.

    With `verify`, this reads its files, and passes over a save that differs from its checksums.
    If all do, that raises `ValueError`. A save that has no checksums counts as whole.
    """
    home = Path(path).absolute()

    def attempt(_scratch: _Scratch) -> Path | None:
        _forget_missing_files(home.parent)
        try:
            folders = [folder for _, folder in _saved_folders(home)]
        except FileNotFoundError:
            return None
        for folder in reversed(folders):
            if not (damage := verify and _damage_in(folder)):
                return folder
            _log.warning("Passing over %s, since %s", folder, damage)
        if folders != [folder for _, folder in _saved_folders(home)]:  # another process is saving
            raise OSError(errno.EAGAIN, "The saves changed while they were read", str(home))
        if folders:
            raise ValueError(f"Every save in {path} is damaged. To start over, remove that folder.")
        return None

    return _retry(f"Listing {path}", attempt, attempts, delay, TRANSIENT, None)


def _sums_of(folder: Path) -> Path:
    """Not inside the folder, where a program expects only its own files."""
    return folder.with_name(f".{folder.name}.sha256.v1.json")


def _files_in(folder: Path) -> Iterator[Path]:
    for name in os.listdir(folder):
        mode = os.lstat(folder / name).st_mode
        if stat.S_ISDIR(mode):
            yield from _files_in(folder / name)
        elif stat.S_ISREG(mode):
            yield folder / name


def _checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def _damage_in(folder: Path) -> str:
    try:
        sums = dict(json.loads(_sums_of(folder).read_bytes()))
    except FileNotFoundError:
        return "" if folder.is_dir() else "it has been removed"
    except (ValueError, TypeError):
        return "its checksums are damaged"
    for name, checksum in sums.items():
        try:
            if _checksum(folder / name) != checksum:
                return f"{name} differs from its checksum"
        except (FileNotFoundError, NotADirectoryError):
            return f"{name} is missing"
    return ""


class _ScratchUnusable(Exception):
    """The save has to do without the node's own disk."""


class _TryAgain(Exception):
    """Another attempt may help, although no errno says so. The real error is the cause."""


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
            _warn_once(f"Saving without scratch space, which is less safe: {error}")
            scratch = False
            continue
        except _TryAgain as error:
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


@functools.lru_cache(maxsize=64)
def _warn_once(message: str) -> None:
    _log.warning("%s", message)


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

    def fill(self, write: Callable[[BinaryIO], object]) -> bytes | str:
        """Call `write`, and return only if all that it wrote has gone to the target file.

        The result is what it returned instead of writing it.
        """
        with self._cleanup:
            try:
                result = write(cast(BinaryIO, self))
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
        return self._unwritten(result)

    def _unwritten(self, result: object) -> bytes | str:
        if result is None or isinstance(result, int) or self._descriptor is not None:
            return b""
        if self._target.tell() or os.fstat(self._target.fileno()).st_size:
            return b""
        if isinstance(result, (str, os.PathLike)) and os.fspath(result) == self.name:
            return b""  # as from shutil.copy
        if isinstance(result, (bytes, bytearray, memoryview, str)):
            return cast("bytes | str", result)
        if result is self or (isinstance(result, Sized) and len(result) == 0):
            return b""
        raise TypeError(
            f"The function wrote nothing, and returned a {type(result).__name__}. "
            "It must write to the file that it is given, or return bytes or text."
        )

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
            raise _TryAgain from error
        _mend_links(folder, folder)
        _sync_tree(folder)
        _require_room(folder, _largest_file(folder))
        return
    with _scratch_folder(scratch, folder) as staged:
        _pass_on_default_acl(folder, staged)
        try:
            write(staged)
        except Exception as error:
            _require_scratch_room(staged, error)
            raise
        _require_scratch_room(staged, None)
        _mend_links(staged, folder)
        _copy_tree(staged, folder, _usual_status(staged))


def _pass_on_default_acl(folder: Path, staged: Path) -> None:
    """Have new files in `staged` get the access that they would get in `folder`."""
    with contextlib.suppress(AttributeError, OSError):
        os.removexattr(staged, _DEFAULT_ACL)
    if _DEFAULT_ACL in (_unless_refused(lambda: os.listxattr(folder)) or ()):
        _set_attribute(staged, _DEFAULT_ACL, os.getxattr(folder, _DEFAULT_ACL))


def _mend_links(folder: Path, destination: Path) -> None:
    """Make the links in `folder` lead to the same files once it has taken its place."""
    root, home = Path(os.path.realpath(folder)), Path(os.path.realpath(destination.parent))
    for link in [path for path in root.rglob("*") if stat.S_ISLNK(os.lstat(path).st_mode)]:
        text = Path(os.readlink(link))
        if not text.is_absolute() and ".." not in text.parts:
            continue
        aim = link.parent / text
        inside = _one_step_to(aim)
        # From the scratch folder, ".." may mean the place where the link is going to be.
        planned = _one_step_to(home / destination.name / link.parent.relative_to(root) / text)
        if inside.is_relative_to(root):
            mended = Path(os.path.relpath(inside, link.parent))
        else:
            is_from_scratch = not os.path.lexists(planned) and os.path.lexists(inside)
            mended = inside if is_from_scratch else text
            final = Path(os.path.realpath(inside if is_from_scratch else planned))
            if final.exists() and any(_is_save_in(home, each) for each in (final, *final.parents)):
                link.unlink()  # an older save is going to be removed
                (shutil.copytree if final.is_dir() else shutil.copy)(final, link)
                continue
        if mended != text:
            link.unlink()
            link.symlink_to(mended)


def _one_step_to(path: Path) -> Path:
    """Resolve the folders of `path`, but not a link at its end."""
    return Path(os.path.normpath(os.path.join(os.path.realpath(path.parent), path.name)))


def _is_save_in(home: Path, folder: Path) -> bool:
    return folder.parent == home and bool(_SAVED_FOLDER.fullmatch(folder.name))


@contextlib.contextmanager
def _scratch_folder(scratch: _Scratch, shared: Path) -> Iterator[Path]:
    shared_device = os.stat(shared).st_dev
    try:
        parent = scratch or _default_scratch(shared_device)
        folder = Path(tempfile.mkdtemp(prefix="atomic_save.", dir=parent)).absolute()
    except OSError as error:
        raise _ScratchUnusable(error) from error
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _default_scratch(shared_device: int) -> str:
    """Choose a folder on the node's own disk, or else one in memory that cannot fill it."""
    folders = ["/tmp", "/var/tmp"]
    if os.stat(tempfile.gettempdir()).st_dev != shared_device:
        folders.insert(0, tempfile.gettempdir())
    kinds = {each: _filesystem_of(each) for each in folders if os.access(each, os.W_OK | os.X_OK)}
    for folder, kind in kinds.items():
        if kind not in _IN_MEMORY and not _ON_THE_NETWORK.fullmatch(kind):
            return folder
    # How much a library will write is not known, and it cannot be stopped once it has begun.
    first = next((folder for folder, kind in kinds.items() if kind in _IN_MEMORY), None)
    if first is not None:
        usage = os.statvfs(first)
        if usage.f_blocks and usage.f_bavail * usage.f_frsize <= _spare_memory():
            return first
    raise _ScratchUnusable(
        f"none of {', '.join(dict.fromkeys(folders))} is on the node's own disk, and files in "
        "memory count towards the job's limit. Name a folder with scratch="
    )


def _filesystem_of(folder: str, layers: int = 2) -> str:
    """Give the type of the filesystem that stores what is written in `folder`, or ""."""
    with contextlib.suppress(OSError):
        device = os.stat(folder).st_dev
        for line in _text_of("/proc/self/mountinfo").splitlines():
            if line.split()[2] == f"{os.major(device)}:{os.minor(device)}":
                kind, _, details = line.partition(" - ")[2].partition(" ")
                upper = re.search(r",upperdir=([^,]+)", details)
                return _filesystem_of(upper[1], layers - 1) if upper and layers else kind
    return ""


def _spare_memory() -> int:
    """Give the bytes left under the tightest limit, if this process grows by its size so far."""
    spare = [1024 * _count("MemAvailable:", _text_of("/proc/meminfo"))]
    # A container may hide the job's cgroup.
    for name, count in (("NODE", "1"), ("CPU", os.environ.get("SLURM_CPUS_ON_NODE", "1"))):
        megabytes = os.environ.get(f"SLURM_MEM_PER_{name}", "")
        if (megabytes + count).isdigit() and int(megabytes or 0):
            spare.append(int(megabytes) * int(count or 1) << 20)
    for line in _text_of("/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            names = ("", "memory.max", "memory.current", "")
        elif "memory" in controllers.split(","):
            names = ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
        else:
            continue
        hierarchy, limit_file, usage_file, prefix = names
        for level in (Path(path), *Path(path).parents):
            group = f"/sys/fs/cgroup/{hierarchy}{level}"
            if (limit := _text_of(f"{group}/{limit_file}").strip()).isdigit():
                counts = _text_of(f"{group}/memory.stat")
                cache = sum(_count(f"{prefix}{age}_file", counts) for age in ("active", "inactive"))
                spare.append(int(limit) - int(_text_of(f"{group}/{usage_file}") or limit) + cache)
    return min(spare) - 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _text_of(path: str) -> str:
    with contextlib.suppress(OSError), open(path, errors="replace") as file:
        return file.read()
    return ""


def _count(name: str, table: str) -> int:
    row = re.search(rf"^{name}\s+(\d+)", table, re.MULTILINE)
    return int(row[1]) if row else 0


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


def _usual_status(folder: Path) -> os.stat_result:
    """Show the umask and the group that apply in `folder`. Asking for the umask would change it."""
    with _temporary_beside(folder / "probe", os.rmdir) as probe:
        os.mkdir(probe)
        return os.stat(probe)


def _copy_tree(source: Path, target: Path, usual: os.stat_result) -> None:
    """Copy so that all has the access that it would have had, had it been made in `target`."""
    for name in os.listdir(source):
        old, new = source / name, target / name
        status = os.lstat(old)
        if stat.S_ISLNK(status.st_mode):
            with contextlib.suppress(FileExistsError):  # see _make_folder
                os.symlink(os.readlink(old), new)
            continue
        mode = status.st_mode & 0o777
        widest = 0o777 if mode & 0o100 else 0o666
        is_usual = mode == widest & usual.st_mode
        if stat.S_ISDIR(status.st_mode):
            _make_folder(new, widest if is_usual else mode | 0o700)
            _copy_tree(old, new, usual)
        elif stat.S_ISREG(status.st_mode):
            with open(old, "rb") as file, _new_file(new, "xb", widest if is_usual else mode) as to:
                shutil.copyfileobj(file, to, _CHUNK_BYTES)
        else:
            raise ValueError(f"Cannot save {name}: it is no file, folder or link.")
        if status.st_gid != usual.st_gid:
            _is_allowed(os.chown, new, -1, status.st_gid)
        attributes = _attributes_of(old, labels=False)
        refused = [k for k, value in attributes.items() if not _set_attribute(new, k, value)]
        if _ACL in refused:
            _is_allowed(os.chmod, new, mode & 0o707)  # the group's bits were the ACL's mask
        elif not is_usual:
            _is_allowed(os.chmod, new, mode | os.stat(new).st_mode & stat.S_ISGID)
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
        if {saved.name, (sums := _sums_of(saved)).name} & {*os.listdir(saved.parent)} == {
            sums.name
        }:
            sums.unlink(missing_ok=True)  # of a save that was deleted by hand
        try:
            _rename(folder, saved)
            return saved
        except OSError as error:
            # Another process may have taken the number.
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise


def _rename(old: Path, new: Path) -> None:
    """An NFS client repeats a request whose reply was lost, and the second one then fails."""
    inode = None
    try:
        inode = os.lstat(old).st_ino
        os.replace(old, new)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.EEXIST, errno.ENOTEMPTY):
            raise
        _forget_missing_files(new.parent)
        with contextlib.suppress(FileNotFoundError):
            if os.lstat(new).st_ino == inode:
                return
        if error.errno == errno.ENOENT and old.name not in os.listdir(old.parent):
            raise _TryAgain from error  # another process may have replaced ours since
        raise


def _make_folder(path: Path, mode: int) -> None:
    """The name is ours alone, so only a request that NFS has repeated can find it taken."""
    with contextlib.suppress(FileExistsError):
        os.mkdir(path, mode)


def _forget_missing_files(folder: Path) -> None:
    """Opening a folder makes an NFS client forget a cached "no such file"."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        next(entries, None)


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


class _Access(NamedTuple):
    """Who may use a file."""

    owner: int
    group: int
    mode: int
    attributes: dict[str, bytes]

    @property
    def safe_mode(self) -> int:
        """A mode that lets in no one new, whatever the file's group."""
        everyone = 0 if _ACL in self.attributes else self.mode & self.mode >> 3 & 0o7
        return self.mode & 0o700 | everyone << 3 | everyone

    @property
    def rights(self) -> dict[tuple[int, int], int]:
        """What each entry of the ACL allows in effect. A plain mode makes three entries."""
        plain = {_OWNER: self.mode >> 6 & 7, _GROUP: self.mode >> 3 & 7, _OTHERS: self.mode & 7}
        entries = _ACL_ENTRY.iter_unpack(self.attributes.get(_ACL, b"")[len(_ACL_VERSION) :])
        return plain | {
            (tag, who): allowed & plain[_GROUP]  # with an ACL, those bits are its mask
            for tag, allowed, who in entries
            if (tag, who) not in (_OWNER, _MASK, _OTHERS)
        }


def _access_to(path: Path) -> _Access | None:
    try:
        status, attributes = os.stat(path), _attributes_of(path, labels=True)
    except FileNotFoundError:
        return None
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        raise ValueError(f"Cannot save {path}: a device, pipe or socket has that name.")
    return _Access(status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode), attributes)


def _attributes_of(path: Path, *, labels: bool) -> dict[str, bytes]:
    found = {}
    for name in _unless_refused(lambda: os.listxattr(path)) or ():
        if name == _ACL or name.startswith("user.") or (labels and name in _OTHER_ACLS):
            value = _unless_refused(lambda: os.getxattr(path, name))  # noqa: B023 (called at once)
            if value is not None:
                found[name] = value
    return found


def _give_access(path: Path, old: _Access | None, name: object) -> None:
    """Let those use `path` who could use the file that it replaces, and no one else."""
    if old is None:
        return
    new = os.stat(path)
    if (new.st_uid, new.st_gid) != (old.owner, old.group):
        # Only root can give a file away, and only a member can give it to a group.
        if not _is_allowed(os.chown, path, old.owner, old.group):
            _is_allowed(os.chown, path, -1, old.group)
        new = os.stat(path)
    mode, acl = old.mode, old.attributes.get(_ACL)
    if (new.st_uid, new.st_gid) != (old.owner, old.group):
        mode &= ~(stat.S_ISUID | stat.S_ISGID)  # they would lend out the saver's own rights
    rights = _rights_under(new, old)
    if rights != old.rights:
        mode, acl = _as_acl(rights)
    if acl is None:  # the folder's default ACL may have given it one
        if _ACL in (_unless_refused(lambda: os.listxattr(path)) or ()):
            os.removexattr(path, _ACL)
    elif not _set_attribute(path, _ACL, acl):
        mode = mode & 0o700 | rights[_GROUP] << 3 | rights[_OTHERS]
        _warn_once(
            f"{name} gets a new owner or group and cannot have an ACL, so others may lose their "
            "access. Share it through a group that all who save it are in."
        )
    _is_allowed(os.chmod, path, mode)
    for key, value in old.attributes.items():  # after chmod, which rewrites an NFSv4 ACL
        if key != _ACL:
            _set_attribute(path, key, value)


def _rights_under(new: os.stat_result, old: _Access) -> dict[tuple[int, int], int]:
    """Name the old owner and the old group in the ACL, where they would otherwise lose."""
    rights = old.rights
    if new.st_gid != old.group and rights[_GROUP] != rights[_OTHERS]:
        named = _NAMED_GROUP, old.group
        rights[named] = rights.get(named, 0) | rights[_GROUP]
        rights[_GROUP] &= rights[_OTHERS]
    if old.owner not in (new.st_uid, 0):
        as_other = rights[_GROUP if _is_member(old.owner, new.st_gid) else _OTHERS]
        if rights[_OWNER] & ~rights.get((_NAMED_USER, old.owner), as_other):
            rights[_NAMED_USER, old.owner] = rights[_OWNER]
    return rights


def _is_member(user: int, group: int) -> bool:
    try:
        account = pwd.getpwuid(user)
    except KeyError:
        return False
    return group in os.getgrouplist(account.pw_name, account.pw_gid)


def _as_acl(rights: dict[tuple[int, int], int]) -> tuple[int, bytes]:
    """Give the mode and the ACL that allow exactly `rights`."""
    mask = 0
    for entry, allowed in rights.items():
        mask |= 0 if entry in (_OWNER, _OTHERS) else allowed
    entries = sorted((rights | {_MASK: mask}).items())
    packed = b"".join(_ACL_ENTRY.pack(tag, allowed, who) for (tag, who), allowed in entries)
    return rights[_OWNER] << 6 | mask << 3 | rights[_OTHERS], _ACL_VERSION + packed


def _set_attribute(path: Path, name: str, value: bytes) -> bool:
    return _is_allowed(lambda: os.setxattr(path, name, value))


def _is_allowed(change: Callable[..., object], *arguments: object) -> bool:
    return _unless_refused(lambda: [change(*arguments)]) is not None


def _unless_refused(call: Callable[[], _T]) -> _T | None:
    try:
        return call()
    except AttributeError:  # Python has extended attributes only on Linux
        return None
    except OSError as error:
        if error.errno not in _REFUSALS:
            raise
        return None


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
