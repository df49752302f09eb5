"""Turn a fresh container into a host of the cluster."""

from __future__ import annotations

import os
import resource
import shutil
import threading
import time
from pathlib import Path

from agent import (
    channel,
    clock,
    files,
    memory_watch,
    mount,
    network,
    paths,
    processes,
    shims,
    tasks,
    users,
)
from agent.commands import system
from slurmfault._protocol.events import Completions
from slurmfault._protocol.requests import Prepare

# As in Slurm's own systemd units.
_MOST_OPEN_FILES = 131072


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
    users.add(request.users, request.groups)
    clock.create()
    mount.start(request.capacity, request.attribute_cache, request.jobs_have_cgroups)
    for file in request.files:
        files.install(file)
    processes.jobs_have_cgroups = request.jobs_have_cgroups
    _cap_open_files()
    shims.listen()
    network.learn(request.addresses, request.name_server)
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
        memory_watch.start(request.unenforced_memory)
    mount.await_ready()


def _cap_open_files() -> None:
    """Docker under systemd may allow a billion, and slurmd closes each for `--export=LIST`."""
    soft, hard = (min(n, _MOST_OPEN_FILES) for n in resource.getrlimit(resource.RLIMIT_NOFILE))
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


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
