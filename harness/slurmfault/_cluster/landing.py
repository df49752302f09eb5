"""Put the entries of a download in their places, without losing a change made on this machine."""

import itertools
import logging
import os
import posixpath
import secrets
import shutil
import stat
import tarfile
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import IO

from slurmfault._cluster.copies import Copies, Sent, content_of, digest, of_link
from slurmfault.mitigations import atomic_save

_log = logging.getLogger(__name__)


@dataclass
class Landing:
    """The shared file or folder `shared` becomes `name` in `folder`.

    Below `folder`, only the links in `copies.followed` are followed.
    """

    shared: str
    folder: Path
    name: PurePath
    copies: Copies = field(default_factory=Copies)
    since: float | None = None
    """When a command began. Only what it wrote is taken, and every local file is kept somewhere."""
    may_replace: bool = True

    taken: int = field(default=0, init=False)
    set_aside: dict[Path, Path] = field(default_factory=dict, init=False)
    """Where the cluster's version went, for each local path that had to stay as it was."""
    backups: dict[Path, Path] = field(default_factory=dict, init=False)
    """Where each local file went that was replaced, and was not simply one of the project's."""
    _folder_modes: dict[tuple[str, ...], int] = field(default_factory=dict, init=False)
    _folders: dict[tuple[str, ...], Path] = field(default_factory=dict, init=False)

    def take(self, parts: Sequence[str], entry: tarfile.TarInfo, file: IO[bytes] | None) -> None:
        """`parts` lead from the top of the download to the entry."""
        sent = self.copies.sent.get(posixpath.join(self.shared, *parts))
        may_be_old = self.since is not None and sent is not None
        if entry.isdir():
            self._folder_modes[(*self.name.parts, *parts)] = entry.mode | 0o700
            if not (may_be_old and sent and not sent.content):
                self._folder([*self.name.parts, *parts])
                self.taken += 1
        elif entry.issym():
            if not (may_be_old and sent and sent.content == of_link(entry.linkname)):
                self._take_link(parts, entry)
        elif file is None:
            _log.warning("%r was left out: it is a special file", entry.name)
        elif may_be_old and sent and sent.has_the_stamp_of(entry):
            with tempfile.TemporaryFile() as spool:
                if digest(file, spool) != sent.content:
                    spool.seek(0)
                    self._take_file(parts, entry, spool, sent)
        else:
            self._take_file(parts, entry, file, sent)

    def _folder(self, names: Sequence[str]) -> Path:
        if known := self._folders.get(tuple(names)):  # no entry ever replaces a folder
            return known
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder.resolve()
        for depth, name in enumerate(names, 1):
            path = self._leading_on(path / name)
            if path not in self.set_aside and os.path.lexists(path) and not _is_folder(path):
                self.set_aside[path] = _free_name(path, "cluster")
            path = self.set_aside.get(path, path)
            if not os.path.lexists(path):
                path.mkdir(_mode_of_a_new(self._folder_modes.get(tuple(names[:depth]), 0o777)))
        self._folders[tuple(names)] = path
        return path

    def _place(self, parts: Sequence[str]) -> Path:
        *folders, name = *self.name.parts, *parts
        return self._leading_on(self._folder(folders) / name)

    def _leading_on(self, path: Path) -> Path:
        target = self.copies.followed.get(path)
        is_as_it_was = target is not None and Path(os.path.realpath(path)) == target
        return target if target and is_as_it_was and self.may_replace else path

    def _take_link(self, parts: Sequence[str], entry: tarfile.TarInfo) -> None:
        leads_to = posixpath.normpath(posixpath.join("top", *parts[:-1], entry.linkname))
        if not f"{leads_to}/".startswith("top/"):
            _log.warning("%r was left out: it is a link that leads out", entry.name)
            return
        path, content = self._place(parts), of_link(entry.linkname)
        if place := self._room_for(path, content):
            place.unlink(missing_ok=True)
            place.symlink_to(entry.linkname)
            self.copies.agreed[place] = content

    def _take_file(
        self, parts: Sequence[str], entry: tarfile.TarInfo, file: IO[bytes], sent: Sent | None
    ) -> None:
        """Through a new file, so that a link in its place is replaced and a failure is harmless."""
        path = self._place(parts)
        draft = path.with_name(f".slurmfault-{secrets.token_hex(8)}")
        mode = _mode_of_a_new(entry.mode)
        with ExitStack() as cleanup:
            cleanup.callback(draft.unlink, missing_ok=True)
            # Until its place is known, it must be as private as the file that it may replace.
            first_mode = mode & path.stat().st_mode | 0o600 if path.is_file() else mode
            with open(draft, "xb", opener=lambda name, how: os.open(name, how, first_mode)) as new:
                content = digest(file, new)
            place = self._room_for(path, content)
            if place is None:
                return
            if place.is_symlink() or not place.exists():
                draft.replace(place)
            else:
                with draft.open("rb") as new:  # this keeps the mode, the group and the ACL
                    atomic_save.save(place, lambda to: shutil.copyfileobj(new, to), attempts=1)
                _follow_mode_change(place, sent.mode if sent else None, entry.mode)
            self.copies.agreed[place] = content

    def _room_for(self, path: Path, content: str) -> Path | None:
        """Where `content` may go. None if the cluster has nothing that this machine lacks."""
        self.taken += 1
        local, agreed = content_of(path), self.copies.agreed.get(path)
        if local is None:
            return path
        if local == content and self.since is not None and self.may_replace:
            os.utime(path, follow_symlinks=False)  # it was written anew
        if local == content:
            self.copies.agreed[path] = content
        if local == content or (self.may_replace and agreed == content):
            return None
        if self.may_replace and local:
            if self.since is None and agreed in (local, None):
                return path
            if local == agreed and not any(map(path.is_relative_to, self.copies.followed.values())):
                return path
            # A command that had seen the file might have added to it. One that had seen the link
            # to it might have replaced only that.
            if local == agreed or (agreed is None and path.lstat().st_ctime < (self.since or 0)):
                self.backups[path] = _free_name(path, "local")
                shutil.copy2(path, self.backups[path], follow_symlinks=False)
                return path
        self.set_aside[path] = _free_name(path, "cluster")
        return self.set_aside[path]


def _is_folder(path: Path) -> bool:
    return stat.S_ISDIR(path.lstat().st_mode)


def _free_name(path: Path, side: str) -> Path:
    """The side comes last, so that no glob such as *.xml or test_*.py takes the file in."""
    stem = os.fsdecode(os.fsencode(path.name)[:230])
    numbers = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    names = (path.with_name(f"{stem}.{side}{number}") for number in numbers)
    return next(name for name in names if not os.path.lexists(name))


def _mode_of_a_new(in_cluster: int) -> int:
    """The umask decides, but for a file that the job hid from its group or from others."""
    mode = 0o777 if in_cluster & 0o100 else 0o666
    for reads, whose in ((0o040, 0o070), (0o004, 0o007)):
        if not in_cluster & reads:
            mode &= ~whose
    return mode


def _follow_mode_change(path: Path, before: int | None, after: int) -> None:
    """A job may make a file more private or executable, and never more public."""
    old = stat.S_IMODE(path.stat().st_mode)
    hidden = _mode_of_a_new(0o644 if before is None else before) & ~_mode_of_a_new(after | 0o100)
    new = old & ~hidden
    if after & ~(before or 0) & 0o100:
        new |= (new & 0o444) >> 2
    if new != old:
        path.chmod(new)
