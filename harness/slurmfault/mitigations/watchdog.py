"""Notice that a job makes no progress, show where it stands, and put it back in the queue.

    with watchdog.watch(1800, progress=lambda: last_saved_step) as beat:
        while not finished():
            train_one_step()
            beat()

Use it in every rank, and add `#SBATCH --requeue`. A small process does the watching, so it works
whatever this one is stuck in.

From slurmfault (MIT licence). This file needs only Python 3.9, so it can be copied alone.
"""

from __future__ import annotations

import contextlib
import faulthandler
import json
import math
import os
import re
import signal
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

__all__ = ["watch"]

# A beat is the program's progress, or NaN.
_BEAT = struct.Struct("d")
# No launcher or library is known to use it.
_SHOW_STACKS = getattr(signal, "SIGRTMAX", signal.SIGPROF + 3) - 3
_FOR_THE_JOB = ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "XCPU", "ALRM")
# A longer gap between two looks means that the job was suspended.
_LONGEST_GAP = 30
# After the wall clock has jumped, a program that is well has this long to show that.
_AFTER_A_JUMP = 5
# For the stacks to reach the log, also those of the other ranks.
_LAST_WORDS = 2
_PAUSES = (1, 2, 4, 8, 16, 30, 30, 30, 30, 0)
_REFUSED = re.compile("disabled|denied|Invalid job")
_MOST_UNRECORDED_RESTARTS = 100


@contextlib.contextmanager
def watch(
    timeout: float, *, progress: Callable[[], float] | None = None, max_stalled: int = 3
) -> Iterator[Callable[[], None]]:
    """Give a function to call whenever the work has moved on.

    After `timeout` seconds without a call, the stack of every thread goes to standard error, the
    job is requeued, and this process is killed. It is killed also if the job is not requeued.

    At most `max_stalled` attempts in a row are requeued without progress. `progress` gives a
    number that grows with the work saved. Without it, no attempt that hangs has made progress.
    """
    if not 0 < timeout < math.inf:
        raise ValueError(f"timeout must be a number of seconds above 0, not {timeout!r}.")
    if max_stalled < 0:
        raise ValueError(f"max_stalled must be 0 or more, not {max_stalled!r}.")
    words = map(str, (os.getpid(), timeout, max_stalled))
    with contextlib.ExitStack() as undo:
        faulthandler.register(_SHOW_STACKS, file=2, all_threads=True)
        undo.callback(faulthandler.unregister, _SHOW_STACKS)
        watcher = subprocess.Popen(
            [sys.executable, "-S", "-I", __file__, *words], stdin=subprocess.PIPE
        )
        undo.enter_context(watcher)
        undo.callback(watcher.kill)
        assert watcher.stdin
        beats = watcher.stdin
        os.set_blocking(beats.fileno(), False)

        def beat() -> None:
            value = _BEAT.pack(float(progress()) if progress else math.nan)
            # A full pipe shows life too. And the job must not fail with its watchdog.
            with contextlib.suppress(OSError, ValueError):
                os.write(beats.fileno(), value)

        yield beat


def _say(text: str) -> None:
    rank = os.environ.get("RANK", os.environ.get("SLURM_PROCID", "0"))
    with contextlib.suppress(OSError):
        os.write(2, f"watchdog: rank {rank} on {os.uname().nodename} {text}\n".encode())


def _await_silence(pid: int, timeout: float) -> float | None:
    """Give the progress at the last beat. Exits once the process has ended."""
    os.set_blocking(0, False)
    progress = math.nan
    heard = looked = was_in_time = time.monotonic()
    date = time.time()
    while True:
        time.sleep(min(1, timeout / 10))
        if os.getppid() != pid:
            sys.exit()
        data = b""
        with contextlib.suppress(BlockingIOError):
            data = os.read(0, 1 << 20)
            (progress,) = _BEAT.unpack(data[-_BEAT.size :]) if data else (progress,)
        now = time.monotonic()
        if data or now - looked > _LONGEST_GAP:
            heard, date = now, time.time()
        looked = now
        # The wall clock counts too, so that a test can move it and need not wait.
        if time.time() - date < timeout:
            was_in_time = now
        if now - heard >= timeout or now - was_in_time >= _AFTER_A_JUMP:
            return None if math.isnan(progress) else progress


def _state_of(pid: int) -> str:
    """For a process that is stopped, or in the kernel, and so cannot print its stacks."""
    with contextlib.suppress(OSError):
        status, place = (Path(f"/proc/{pid}/{name}").read_text() for name in ("status", "wchan"))
        state = re.findall(r"State:\s*(.*)", status)[0]
        return f" Its state is {state}" + (f", in {place}." if place.strip("0") else ".")
    return ""


def _count_stalled(progress: float | None) -> int:
    """Record this attempt in the file that requeue.py keeps, so that the two share one bound."""
    restarts = int(os.environ.get("SLURM_RESTART_COUNT", 0))
    folder = os.environ.get("SLURM_SUBMIT_DIR", "")
    path = Path(folder, f".requeue-{os.environ['SLURM_JOB_ID']}.json")
    record: dict[str, Any] = {"schema": 1, "restarts": -1, "stalled": 0, "best": None}
    try:
        with contextlib.suppress(FileNotFoundError, ValueError):
            record = json.loads(path.read_text())
        stalled, best = int(record["stalled"]), record["best"]
        if progress is not None and (best is None or progress > best):
            stalled, best = 0, progress
        elif record["restarts"] != restarts:  # or else another task of this attempt came first
            is_in_a_row = progress is not None or record["restarts"] == restarts - 1
            stalled = stalled + 1 if is_in_a_row else 1
        draft = path.with_suffix(f".{os.urandom(8).hex()}.tmp")
        draft.write_text(
            json.dumps({**record, "restarts": restarts, "stalled": stalled, "best": best})
        )
        os.replace(draft, path)
    except OSError as error:
        _say(f"cannot record the job's progress: {error}")
        return restarts + 1 if restarts >= _MOST_UNRECORDED_RESTARTS else 0
    return stalled


def _ask_slurm() -> str:
    """Give the reason why the job was not requeued, if it was not."""
    env = {name: value for name, value in os.environ.items() if name != "SLURM_CLUSTERS"}
    job = env.get("SLURM_JOB_ID_HET_GROUP_0", env["SLURM_JOB_ID"])
    if env.get("SLURM_ARRAY_JOB_ID") == job:  # alone, that would name all the tasks
        job += f"_{env['SLURM_ARRAY_TASK_ID']}"
    for pause in _PAUSES:
        # "Incomplete" leaves a job alone that has been cancelled, or requeued by another rank.
        command = ["scontrol", "requeue", "Incomplete", job]
        done = subprocess.run(command, capture_output=True, errors="replace", env=env)
        if not done.returncode or _REFUSED.search(done.stderr):
            break
        time.sleep(pause)
    return (done.stderr.strip() or "scontrol failed") if done.returncode else ""


def _requeue(progress: float | None, max_stalled: int) -> str:
    """Give the reason why the job is not requeued, if it is not."""
    jobs, _, mailbox = os.environ.get("REQUEUE_MAILBOX", "").partition(":")
    if mailbox and os.environ.get("SLURM_JOB_ID", "") in ("", *jobs.split(",")):
        # `requeue.py COMMAND` has started this program's container, and decides as for a signal.
        request = {"schema": 1, "signal": signal.SIGALRM, "progress": progress}
        draft = Path(mailbox, f"{os.urandom(8).hex()}.tmp")
        draft.write_text(json.dumps({**request, "has_worked": False, "max_stalled": max_stalled}))
        os.replace(draft, draft.with_suffix(".json"))
        return ""
    if "SLURM_JOB_ID" not in os.environ:
        return "this is no Slurm job"
    if (stalled := _count_stalled(progress)) > max_stalled:
        return f"{stalled} attempts in a row made no progress"
    return _ask_slurm()


def _main(pid: int, timeout: float, max_stalled: int) -> None:
    for name in _FOR_THE_JOB:
        signal.signal(getattr(signal, f"SIG{name}"), signal.SIG_IGN)
    progress = _await_silence(pid, timeout)
    _say(f"has made no progress for {timeout:g} seconds.{_state_of(pid)}")
    os.kill(pid, _SHOW_STACKS)
    time.sleep(_LAST_WORDS)
    try:
        refusal = _requeue(progress, max_stalled)
    except OSError as error:
        refusal = str(error)
    if refusal:
        _say(f"is killed, and the job is not requeued: {refusal}")
    if os.getppid() == pid:
        os.kill(pid, signal.SIGKILL)


if __name__ == "__main__":
    _main(int(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]))
