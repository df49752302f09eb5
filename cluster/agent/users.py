"""The site's users, with their folders on the shared filesystem."""

from __future__ import annotations

import errno
import grp
import os
import pwd
from collections.abc import Mapping, Sequence
from pathlib import Path

from agent import paths, processes
from slurmfault._protocol.paths import home_of

_FIRST_GROUP = 10_000

uids: dict[str, int] = {}


def add(accounts: Mapping[str, int], groups: Sequence[str]) -> None:
    taken = {*(each.pw_name for each in pwd.getpwall()), *(each.gr_name for each in grp.getgrall())}
    for name in taken.intersection(accounts):
        raise OSError(errno.EUSERS, f"{name} is an account or a group of the system")
    uids.update(accounts)
    _append("group", f"unwatched:x:{processes.UNWATCHED_GROUP}:")
    for name, uid in accounts.items():
        _append("passwd", f"{name}:x:{uid}:{uid}::{home_of(name)}:/bin/bash")
        _append("shadow", f"{name}:*:::::::")
        _append("group", f"{name}:x:{uid}:")
    _join_groups(groups)
    prepare_folders()


def _append(file: str, line: str) -> None:
    with open(f"/etc/{file}", "a") as accounts:
        accounts.write(line + "\n")


def _join_groups(names: Sequence[str]) -> None:
    """Every host gives a group the same id, as all start from one image."""
    if not names:
        return
    file = Path("/etc/group")
    rows = {line.split(":")[0]: line for line in file.read_text().splitlines()}
    for gid, name in enumerate(names, _FIRST_GROUP):
        row = rows.get(name, f"{name}:x:{gid}:")
        rows[name] = row + "," * (not row.endswith(":")) + ",".join(uids)
    file.write_text("".join(f"{row}\n" for row in rows.values()))


def folders() -> dict[Path, int]:
    """Each with its owner."""
    homes = {Path(home_of(name)).relative_to(paths.MOUNT): uid for name, uid in uids.items()}
    owners = {Path("work"): uids[paths.USER], **homes}
    return {paths.BACKING / folder: uid for folder, uid in owners.items()}


def prepare_folders() -> None:
    for folder, uid in folders().items():
        folder.mkdir(parents=True, exist_ok=True)
        os.chown(folder, uid, uid)
        # All users run their commands in the working directory, and get their logs there.
        is_common = len(uids) > 1 and folder == paths.BACKING / "work"
        folder.chmod(0o1777 if is_common else 0o755)
