"""Stand in for the kernel's limit on a host's memory, where the engine can set none."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import threading
import time

from agent import channel, processes, users
from agent.sharedfs.callers import has_program
from slurmfault._protocol.events import KilledForMemory

# A process gains a few hundred megabytes in this time at most.
_INTERVAL = 0.1
_RESIDENT = re.compile(r"^(?:RssAnon|RssShmem|VmSwap):\s+(\d+) kB", re.MULTILINE)
# Slow to read, but it counts a page once, however many processes share it.
_PROPORTIONAL = re.compile(r"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+) kB", re.MULTILINE)


def start(limit: int) -> None:
    threading.Thread(target=_watch, args=(limit,), daemon=True).start()


def _sizes(file: str, fields: re.Pattern[str]) -> dict[int, int]:
    # Reading smaps_rollup would wait for an execve that is behind a held write.
    pids = (pid for pid in processes.everyone() if file == "status" or has_program(pid))
    texts = {pid: processes.read(pid, file) for pid in pids}
    return {pid: sum(map(int, fields.findall(text))) << 10 for pid, text in texts.items()}


def _watch(limit: int) -> None:
    while True:
        time.sleep(_INTERVAL)
        if sum(_sizes("status", _RESIDENT).values()) <= limit:
            continue
        sizes = _sizes("smaps_rollup", _PROPORTIONAL)
        excess = sum(sizes.values()) - limit
        for pid in sorted(sizes, key=sizes.__getitem__, reverse=True):
            if excess > 0 and processes.uid_of(pid) in users.uids.values():
                excess -= sizes[pid]
                channel.send(KilledForMemory(processes.read(pid, "comm").strip(), sizes[pid]))
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
