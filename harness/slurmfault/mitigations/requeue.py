"""Checkpoint when Slurm signals the job, and put the job back in the queue.

    with requeue.on_signal(save_checkpoint) as safe_point:
        while not finished():
            train_one_step()
            safe_point()

The signal has to reach Python: use `#SBATCH --signal=B:USR1@120` with `exec python3 ...`, or
`#SBATCH --signal=USR1@120` with `srun python3 ...`. Add `#SBATCH --requeue` to either.

From slurmfault (MIT licence). This file needs only Python 3.9, so it can be copied alone.
"""

from __future__ import annotations

import contextlib
import logging
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator

__all__ = ["on_signal", "requeue"]

_CONTROLLER_AWAY = ("Socket timed out", "Unable to contact slurm controller", "Zero Bytes")

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def on_signal(
    checkpoint: Callable[[], object],
    *,
    signals: Iterable[int] = (signal.SIGUSR1, signal.SIGTERM),
) -> Iterator[Callable[[], None]]:
    """Catch `signals`, and give a function to call wherever the program's state is consistent.

    That function does nothing until a signal has come. Then it calls `checkpoint` and `requeue`,
    and exits with 128 plus the signal's number. Further signals do not interrupt it. If
    `checkpoint` raises, the job is not requeued. Use this in the main thread.
    """
    received: list[int] = []

    def safe_point() -> None:
        if not received:
            return
        _log.warning("Received %s: saving a checkpoint", signal.Signals(received[0]).name)
        checkpoint()
        if "SLURM_JOB_ID" in os.environ:
            requeue()
        # Not 0: the rest of the batch script and dependent jobs must not take the work as done.
        raise SystemExit(128 + received[0])

    with contextlib.ExitStack() as handlers:
        for number in signals:
            previous = signal.signal(number, lambda caught, _frame: received.append(caught))
            handlers.callback(signal.signal, number, previous or signal.SIG_DFL)
        yield safe_point


def requeue(*, attempts: int = 5, delay: float = 1.0) -> None:
    """Put this job, or this one task of an array, back in the queue if it is still running.

    A job that Slurm has already requeued, cancelled or timed out is left as it is. A controller
    that does not answer is asked again after `delay` seconds, doubled each time. A refusal
    raises `RuntimeError` with Slurm's words. Expect SIGTERM at any moment after the call.
    """
    if attempts < 1:
        raise ValueError(f"attempts must be 1 or more, not {attempts!r}.")
    # Without "Incomplete", the SIGTERM from scancel would bring a cancelled job back to life,
    # and a job that preemption has already requeued would get an error.
    command = ["scontrol", "requeue", "Incomplete", _job_id()]
    for attempt in range(1, attempts + 1):
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode == 0:
            return
        # Slurm signals every process of a job that it is ending, and scontrol is one of them.
        was_signalled = result.returncode < 0
        controller_away = any(text in result.stderr for text in _CONTROLLER_AWAY)
        if not (was_signalled or controller_away) or attempt == attempts:
            break
        if controller_away:
            time.sleep(delay)
            delay *= 2
    reason = result.stderr.strip() or f"exit status {result.returncode}"
    raise RuntimeError(f"`{' '.join(command)}` failed: {reason}")


def _job_id() -> str:
    # One task of an array has the array's own id as its SLURM_JOB_ID, which names all the tasks.
    if "SLURM_ARRAY_JOB_ID" in os.environ and "SLURM_ARRAY_TASK_ID" in os.environ:
        return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    if "SLURM_JOB_ID" not in os.environ:
        raise RuntimeError("There is no job to requeue: SLURM_JOB_ID is not set.")
    return os.environ["SLURM_JOB_ID"]
