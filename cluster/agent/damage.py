"""Damage stored files, as a disk or a file server does: without a trace in their dates."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from agent import paths
from slurmfault._protocol.requests import DamageFiles

_CHUNK = 1 << 20


def _stored(pattern: re.Pattern[str]) -> Iterator[tuple[str, Path]]:
    """Each regular file that matches, under its name for a job and on the volume."""
    for folder, folders, names in os.walk(paths.BACKING):
        folders[:] = [name for name in folders if Path(folder, name) != paths.BACKED_SOFTWARE]
        for file in (Path(folder, name) for name in names):
            shown = str(paths.MOUNT / file.relative_to(paths.BACKING))
            if pattern.fullmatch(shown) and file.is_file() and not file.is_symlink():
                yield shown, file


def _digit_in(data: bytes) -> int:
    """In a text, where the lowest bit turns one number into another. Otherwise 0."""
    found = None if b"\0" in data else re.search(rb"(?<=\d)\d", data) or re.search(rb"\d", data)
    return found.start() if found and data.isascii() else 0


def _damage(file: Path, how: str) -> bool:
    """Whether that changed it. All three begin in the middle."""
    before = file.stat()
    middle, is_changed = before.st_size // 2, before.st_size > 0
    with open(file, "r+b") as opened:
        descriptor = opened.fileno()
        if how == "truncate":
            opened.truncate(middle)
        elif how == "flip" and is_changed:
            data = os.pread(descriptor, _CHUNK, middle)
            at = _digit_in(data)
            os.pwrite(descriptor, bytes([data[at] ^ 1]), middle + at)
        elif how == "zeros":
            offsets = range(middle, before.st_size, _CHUNK)
            is_changed = any(os.pread(descriptor, _CHUNK, at).strip(b"\0") for at in offsets)
            opened.truncate(middle)
            opened.truncate(before.st_size)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    return is_changed


@DamageFiles.handler
def damage_files(request: DamageFiles) -> list[str]:
    found = list(_stored(re.compile(request.pattern)))
    inodes = {file.stat().st_ino: file for _, file in found}  # a second flip would undo the first
    damaged = {inode for inode, file in inodes.items() if _damage(file, request.how)}
    return sorted(shown for shown, file in found if file.stat().st_ino in damaged)
