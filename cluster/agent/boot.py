"""Turn a fresh container into a host of the cluster."""

from __future__ import annotations

import os
import resource
import shutil
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from agent import channel, clock, memory_watch, mount, network, paths, processes, shims, tasks
from agent.commands import system
from slurmfault._protocol.events import Completions
from slurmfault._protocol.requests import File, Prepare

# As in Slurm's own systemd units.
_MOST_OPEN_FILES = 131072
_FIRST_GROUP = 10_000


@Prepare.handler
def prepare(request: Prepare) -> None:
    for directory in (paths.LOGS, paths.RUN / "spool"):
        directory.mkdir(parents=True)
    for directory, owner in (
        (paths.RUN / "state", "slurm"),
        (Path("/run/munge"), "munge"),
        (Path("/run/mysqld"), "mysql"),
    ):
        directory.mkdir(exist_ok=True)
        shutil.chown(directory, owner)
    _add_user(request.uid)
    _join_groups(request.groups)
    _prepare_volume(request.uid)
    mount.start(request.capacity, request.attribute_cache, request.jobs_have_cgroups)
    for file in request.files:
        _install(file)
    processes.jobs_have_cgroups = request.jobs_have_cgroups
    _cap_open_files()
    shims.listen()
    network.learn(request.addresses)
    if request.role == "controller":
        network.serve_bridge()
        _relay_completions()
    elif request.role == "node":
        tasks.listen()
        if request.unenforced_memory is None:
            unified = (paths.CGROUPS / "cgroup.controllers").exists()
            (_delegate_cgroups_v2 if unified else _delegate_cgroups_v1)()
        for index in range(request.gpus):
            # Slurm drops a GPU that has no device file, and a rootless container can make none.
            os.symlink("/dev/null", f"/dev/fakegpu{index}")
    if request.unenforced_memory is not None:
        memory_watch.start(request.unenforced_memory, request.uid)
    mount.await_ready()


def _install(file: File) -> None:
    path = Path(file.path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # it may be a link to a file that must stay
    path.write_bytes(file.content)
    path.chmod(file.mode)
    shutil.chown(path, file.owner)


def _cap_open_files() -> None:
    """Docker under systemd may allow a billion, and slurmd closes each for `--export=LIST`."""
    soft, hard = (min(n, _MOST_OPEN_FILES) for n in resource.getrlimit(resource.RLIMIT_NOFILE))
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def _add_user(uid: int) -> None:
    for file, line in (
        ("passwd", f"{paths.USER}:x:{uid}:{uid}::{paths.MOUNT}/home:/bin/bash"),
        ("shadow", f"{paths.USER}:*:::::::"),
        ("group", f"{paths.USER}:x:{uid}:"),
        ("group", f"unwatched:x:{processes.UNWATCHED_GROUP}:"),
    ):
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
        rows[name] = row + "," * (not row.endswith(":")) + paths.USER
    file.write_text("".join(f"{row}\n" for row in rows.values()))


def _prepare_volume(uid: int) -> None:
    for name in ("home", "work"):
        (paths.BACKING / name).mkdir(parents=True, exist_ok=True)
        os.chown(paths.BACKING / name, uid, uid)
    clock.create()


def _relay_completions() -> None:
    os.mkfifo(paths.COMPLETIONS)
    shutil.chown(paths.COMPLETIONS, "slurm")
    pipe = os.open(paths.COMPLETIONS, os.O_RDWR)  # as a writer too, to outlast slurmctld

    def relay() -> None:
        while True:
            channel.send(Completions(os.read(pipe, 1 << 16)))

    threading.Thread(target=relay, daemon=True).start()


def _delegate_cgroups_v1() -> None:
    for controller in ("freezer", "memory", "cpuset", "cpuacct", "devices"):
        system("mount", "-o", "remount,bind,rw", str((paths.CGROUPS / controller).resolve()))


def _delegate_cgroups_v2() -> None:
    """Lay out what systemd would. Slurm 22.05 needs all of it, later versions the remount."""
    root = paths.CGROUPS
    system("mount", "-o", "remount,bind,rw", str(root))
    leaf = root / "init.scope"
    leaf.mkdir()
    (root / "system.slice").mkdir()
    # Slurm 22.05 overlooks the last controller in the list, so `pids` follows `memory`.
    offered = (root / "cgroup.controllers").read_text().split()
    wanted = " ".join(f"+{name}" for name in ("cpuset", "cpu", "memory", "pids") if name in offered)
    deadline = time.monotonic() + 30
    while True:
        try:
            for pid in (root / "cgroup.procs").read_text().split():
                (leaf / "cgroup.procs").write_text(pid)
            (root / "cgroup.subtree_control").write_text(wanted)
            break
        except OSError:  # a process started or ended in between
            if time.monotonic() > deadline:
                raise
    (root / "system.slice/cgroup.subtree_control").write_text(wanted)
    # Slurm 22.05 moves slurmstepd to the root at the end, and complains in every job's log.
    system("mount", "--bind", str(leaf / "cgroup.procs"), str(root / "cgroup.procs"))
