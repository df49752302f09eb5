"""Share files between made-up users, as root: as_users.py CASE. A failed check raises."""

import os
import struct
import sys
import tempfile
import traceback
from pathlib import Path

from slurmfault.mitigations import atomic_save, run_once

LAB, EVERYONE = 7000, 100
ANN, BOB, EVE = (5001, [LAB]), (5002, [LAB]), (5003, [])
ACL, DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"
WAYS = {
    "text": lambda path: atomic_save.save(path, "new"),
    "descriptor": lambda path: atomic_save.save(path, lambda f: os.write(f.fileno(), b"new")),
    "path": lambda path: atomic_save.save_path(path, lambda new: new.write_text("new")),
}


def start(user, action, umask=0o022):
    if child := os.fork():
        return child
    try:
        os.setgroups(user[1])
        os.setgid(EVERYONE)
        os.setuid(user[0])
        os.umask(umask)
        os._exit(int(action() is False))
    except BaseException:
        traceback.print_exc()
        os._exit(2)


def result(child):
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, 1)
    return not status


def do(user, action, umask=0o022):
    return result(start(user, action, umask))


def rights(path):
    """What the kernel lets Ann, Bob and Eve do."""
    flags = {"r": os.R_OK, "w": os.W_OK}
    return [
        "".join(c for c, flag in flags.items() if do(user, lambda f=flag: os.access(path, f)))
        for user in (ANN, BOB, EVE)
    ]


def acl(user, *, owner=6, named=6):
    none = 2**32 - 1
    entries = [
        (1, owner, none),
        (2, named, user[0]),
        (4, 0, none),
        (16, named, none),
        (32, 0, none),
    ]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)


def old_file(name, mode, group=EVERYONE, owner=ANN):
    path = Path(name)
    path.write_text("old")
    os.chown(path, owner[0], group)
    path.chmod(mode)
    return path


def a_save_changes_nobodys_rights():
    for way, save in WAYS.items():
        by_group = old_file(f"{way}-group", 0o660, LAB)
        by_acl = old_file(f"{way}-acl", 0o600)
        os.setxattr(by_acl, ACL, acl(BOB))
        not_her_group = old_file(f"{way}-eve", 0o640, LAB, EVE)
        for path, savers in (by_group, [ANN, BOB]), (by_acl, [ANN, BOB]), (not_her_group, [EVE]):
            before = rights(path)
            for user in (0, []), *savers:
                do(user, lambda save=save, path=path: save(path))
                assert (path.read_text(), rights(path)) == ("new", before), (path, user)
        assert by_group.stat().st_gid == LAB
        program = old_file(f"{way}-program", 0o4777)
        do(BOB, lambda save=save, path=program: save(path))
        assert program.stat().st_mode & 0o7777 == 0o777


def a_default_acl_applies_to_new_files_only():
    private = old_file("private", 0o640, owner=(0, []))
    os.setxattr(".", DEFAULT_ACL, acl(BOB, owner=7, named=7))

    def write(folder):
        (folder / "sub").mkdir()
        (folder / "sub/weights").write_text("new")
        (folder / "key").touch(0o600)

    for umask in 0o022, 0o077:
        for way, save in WAYS.items():
            do(ANN, lambda save=save, name=f"{way}{umask}": save(name), umask)
            assert rights(f"{way}{umask}") == ["rw", "rw", ""], (way, umask)
            save(private)
            assert rights(private) == ["r", "r", "r"], way
        do(ANN, lambda: atomic_save.save_folder("checkpoints", write), umask)
        saved = atomic_save.latest("checkpoints").relative_to(Path.cwd())
        assert rights(saved / "sub/weights") == ["rw", "rw", ""], umask
        assert rights(saved / "key") == ["rw", "", ""], umask


def a_second_user_finds_the_step_done_or_takes_it_over():
    os.mkdir("lab")
    os.chown("lab", 0, LAB)
    os.chmod("lab", 0o775)
    assert do(ANN, lambda: run_once.run("lab/done", list), umask=0o077)
    assert not do(BOB, lambda: run_once.run("lab/done", sys.exit))
    assert not do(EVE, lambda: run_once.run("lab/done", sys.exit))

    do(ANN, lambda: run_once.run("lab/died", lambda: os._exit(0)), umask=0o077)
    old_file("lab/of-the-first-release", 0o644).write_text("")
    for marker in "lab/died", "lab/of-the-first-release":
        tasks = [start(BOB, lambda m=marker: run_once.run(m, list)) for _ in range(4)]
        assert sum(map(result, tasks)) == 1, marker
        assert not do(ANN, lambda m=marker: run_once.run(m, sys.exit))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/tmp") as top:
        os.chmod(top, 0o777)
        os.chdir(top)
        globals()[sys.argv[1]]()
