"""The harness's own file access. It bypasses the mount, so no fault or trigger sees it."""

from __future__ import annotations

import contextlib
import errno
import os
import pwd
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path
from typing import IO, NamedTuple

from agent import paths, users, waiting
from agent.commands import KEPT_AT_EACH_END, SYSTEM_ENVIRONMENT, elision, system
from slurmfault._protocol.paths import OWNER
from slurmfault._protocol.requests import File, NameOwner, Read, Run, Unpack, WipeShared

# The dates in an archive are those of the test's machine, where time does not jump.
_REAL_CLOCK = {"SLURMFAULT_REAL_CLOCK": "1"}
_MOST_LINKS = 40
_MOST_READ_WHOLE = 256 << 20


class _Tar(NamedTuple):
    process: subprocess.Popen[bytes]
    errors: IO[bytes]


_unpacking: dict[str, _Tar] = {}


def _resolve(path: str) -> Path:
    """Follow symbolic links as a job would, but through the mount's backing directory."""
    resolved = Path("/")
    pending = list(reversed(Path(path).parts[1:]))
    links = 0
    while pending:
        part = pending.pop()
        resolved = resolved.parent if part == ".." else resolved / part
        if _backing(resolved).is_symlink():
            links += 1
            if links > _MOST_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
            target = resolved.parent / os.readlink(_backing(resolved))
            pending += reversed(target.parts[1:])
            resolved = Path("/")
    return _backing(resolved)


def _backing(path: Path) -> Path:
    if path.is_relative_to(paths.MOUNT):
        return paths.BACKING / path.relative_to(paths.MOUNT)
    return path


def _start_tar(request: Unpack) -> _Tar:
    account, errors = pwd.getpwnam(request.user), tempfile.TemporaryFile()  # noqa: SIM115
    process = subprocess.Popen(
        ["sh", "-c", 'mkdir -p "$0" && exec tar -x -C "$0"', _resolve(request.directory)],
        stdin=subprocess.PIPE,
        stdout=errors,
        stderr=errors,
        env={**SYSTEM_ENVIRONMENT, **_REAL_CLOCK},
        user=account.pw_uid,
        group=account.pw_gid,
    )
    return _Tar(process, errors)


@Unpack.handler
def unpack(request: Unpack) -> None:
    tar = _unpacking.pop(request.key, None) or _start_tar(request)
    assert tar.process.stdin
    with contextlib.suppress(BrokenPipeError):  # its status tells why
        tar.process.stdin.write(request.archive)
    if not request.is_last:
        _unpacking[request.key] = tar
        return
    with tar.errors:
        tar.process.communicate(timeout=waiting.PATIENCE)
        if tar.process.returncode:
            tar.errors.seek(0)
            raise RuntimeError(tar.errors.read(4000).decode(errors="replace").strip())


@Read.handler
def read(request: Read) -> bytes:
    with open(os.open(_resolve(request.path), os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "Not a regular file")
        excess = status.st_size - 2 * KEPT_AT_EACH_END
        if request.abridged and excess > 0:
            head = file.read(KEPT_AT_EACH_END)
            file.seek(excess, os.SEEK_CUR)
            return head + elision(excess) + file.read(KEPT_AT_EACH_END)
        if status.st_size > _MOST_READ_WHOLE:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
        return file.read()


def archiver(path: str, user: str) -> Run:
    """The command that prints a file or a folder as a tar archive."""
    resolved = _resolve(path)
    if not resolved.is_relative_to(paths.BACKING):
        raise OSError(errno.EXDEV, "It is a link that leads off the shared filesystem")
    resolved.stat()
    options = ["--create", "--hard-dereference", "--format=posix", "--blocking-factor=128"]
    options += ["--pax-option=delete=atime,delete=ctime", f"--directory={resolved.parent}"]
    return Run(
        ["tar", *options, "--no-unquote", f"--add-file={resolved.name}"], 0, user, _REAL_CLOCK
    )


@NameOwner.handler
def name_owner(request: NameOwner) -> None:
    Path(OWNER).write_bytes(os.fsencode(request.test))


def install(file: File) -> None:
    path = Path(file.path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # it may be a link to a file that must stay
    path.write_bytes(file.content)
    path.chmod(file.mode)
    shutil.chown(path, file.owner)


def empty(*directories: Path) -> None:
    used = [str(path) for path in directories if path.exists() and any(path.iterdir())]
    if used:  # find copes with any depth, unlike shutil.rmtree
        system("find", *used, "-xdev", "-mindepth", "1", "-delete")


@WipeShared.handler
def wipe_shared(_: WipeShared) -> None:
    empty(*users.folders(), paths.RECORDS)
    users.prepare_folders()
