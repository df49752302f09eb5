"""Take something away from a job or a host. Each change is kept under a key, for `undo`."""

from __future__ import annotations

import contextlib
import ctypes
import os
import pwd
import re
import resource
import subprocess
import sys
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Callable

from agent import channel, paths, processes
from agent.commands import system

_libc = ctypes.CDLL(None, use_errno=True)
_CLONE_FS = 0x200
_MS_RDONLY = 1
_MNT_DETACH = 2

_undoers: defaultdict[str, list[Callable[[], object]]] = defaultdict(list)
# By directory, then by key. The empty key has the size without faults.
_sizes: dict[str, dict[str, int]] = {}
_resizing = threading.Lock()

# Joins the victim's memory cgroup, and takes memory until the kernel has killed the victim.
# It keeps that memory unmapped, where the kernel's choice of a victim does not count it.
_NEIGHBOUR = """
import os, sys
procs, victim = sys.argv[1:]
open(procs, "w").write("0")
status, taken = open(f"/proc/{victim}/status", "rb", 0), os.memfd_create("taken")
while os.fstat(taken).st_size < 1 << 30 and b"VmRSS" in status.read():
    os.write(taken, b"x" * 65536)
    status.seek(0)
"""


def undo(key: str) -> None:
    for undoer in reversed(_undoers.pop(key, [])):
        with contextlib.suppress(FileNotFoundError):  # the job has ended, and its cgroup with it
            undoer()


def _set_proc_cover(pid: int, covered: bool) -> None:
    """Runs in a thread of its own, which moves into the process's mount namespace for good."""
    with contextlib.ExitStack() as opened:
        try:
            namespace, root = (os.open(f"/proc/{pid}/{x}", os.O_RDONLY) for x in ("ns/mnt", "root"))
        except (FileNotFoundError, ProcessLookupError):
            return
        opened.callback(os.close, namespace)
        opened.callback(os.close, root)
        if os.fstat(namespace).st_ino == os.stat("/proc/self/ns/mnt").st_ino:
            return  # Slurm's own, before the task has got its namespace
        _check(_libc.unshare(_CLONE_FS))
        _check(_libc.setns(namespace, 0))
        os.fchdir(root)
    if covered and os.path.exists("proc/stat"):
        _check(_libc.mount(b"none", b"proc", b"tmpfs", _MS_RDONLY, None))
    elif not covered and os.path.ismount("proc") and not os.path.exists("proc/stat"):
        _check(_libc.umount2(b"proc", _MNT_DETACH))


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _cover_proc(job: int, covered: bool) -> None:
    for pid in processes.of_job(job):
        with ThreadPoolExecutor(1) as thread:
            thread.submit(_set_proc_cover, pid, covered).result()


def hide_proc(key: str, job: int) -> None:
    marker = paths.HIDE_PROC / str(job)  # for the steps that start later; see spank_mounts.c
    marker.touch()
    _undoers[key] += [partial(_cover_proc, job, False), marker.unlink]
    _cover_proc(job, True)


def fill_disk(key: str, directory: str, free: int) -> None:
    """Shrink a tmpfs to what it holds now, plus `free` bytes."""
    filler = Path(directory, ".slurmfault")
    with _resizing:
        filler.write_bytes(b"x")  # a size of zero would mean no limit
        usage = os.statvfs(directory)
        sizes = _sizes.setdefault(directory, {"": usage.f_blocks * usage.f_frsize})
        sizes[key] = (usage.f_blocks - usage.f_bfree) * usage.f_frsize + free
        _resize(directory, min(sizes.values()))

    def restore() -> None:
        with _resizing:
            del sizes[key]
            _resize(directory, min(sizes.values()))
            if len(sizes) == 1:
                filler.unlink()

    _undoers[key].append(restore)


def _resize(directory: str, size: int) -> None:
    system("mount", "--options-mode", "ignore", "-o", f"remount,size={size}", directory)


def limit(key: str, job: int, name: str, value: int) -> None:
    """Lower a soft limit of the job's processes. Their children inherit it."""
    usual = resource.getrlimit(getattr(resource, f"RLIMIT_{name.upper()}"))[0]
    _undoers[key].append(partial(_set_limit, job, name, usual))
    _set_limit(job, name, value)


def _set_limit(job: int, name: str, value: int) -> None:
    uid = str(pwd.getpwnam(paths.USER).pw_uid)
    # Root would need CAP_SYS_RESOURCE for another user's process; the owner needs nothing.
    as_owner = ["setpriv", "--reuid", uid, "--regid", uid, "--clear-groups"]
    for pid in processes.of_job(job):
        try:
            system(*as_owner, "prlimit", "--pid", str(pid), f"--{name}={value}:")
        except RuntimeError:
            if processes.is_alive(pid):
                raise


def _largest(pids: list[int]) -> int:
    # srun only relays for the tasks, however large it is beside them.
    return max(
        pids, key=lambda p: (processes.read(p, "comm") != "srun\n", processes.resident_kb(p))
    )


def signal_process(job: int, number: int, pattern: str | None) -> channel.Message:
    """Signal the job's largest process whose command line matches."""
    lines = {p: processes.read(p, "cmdline").replace("\0", " ") for p in processes.of_job(job)}
    matching = [pid for pid, line in lines.items() if re.search(pattern or "", line)]
    if matching:
        os.kill(_largest(matching), number)
    return {"found": bool(matching), "commands": list(lines.values())}


def squeeze_memory(key: str, job: int, free: int) -> channel.Message:
    """Leave the step of the job's largest process `free` bytes. With none, the kernel kills."""
    pids = processes.of_job(job)
    leaf = processes.cgroup(victim := _largest(pids), "memory") if pids else None
    if leaf is None:
        return {"found": False}
    step = next((path for path in (leaf, *leaf.parents) if path.name.startswith("step_")), None)
    if step is None:
        return {"found": True, "confined": False}
    if (step / "memory.max").exists():
        usage, ceiling = step / "user/memory.current", step / "user/memory.max"
    else:
        usage, ceiling = step / "memory.usage_in_bytes", step / "memory.limit_in_bytes"
    _undoers[key].append(partial(ceiling.write_text, ceiling.read_text()))
    Path(f"/proc/{victim}/oom_score_adj").write_text("1000")
    used = int(usage.read_text())
    if not free:
        # The victim's score gains the limit, which must lift even a shell above the neighbour.
        most = ceiling.read_text().strip()
        ceiling.write_text(str(min(used + (32 << 20), sys.maxsize if most == "max" else int(most))))
        neighbour = [sys.executable, "-S", "-c", _NEIGHBOUR, str(leaf / "cgroup.procs")]
        subprocess.run([*neighbour, str(victim)], capture_output=True)
    with contextlib.suppress(*(() if free else (OSError,))):  # the step may have died with it
        ceiling.write_text(str(used + max(free, 1 << 20)))
    return {"found": True, "confined": True}
