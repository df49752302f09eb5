"""Keep other runs on this machine away from what one run is making."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from slurmfault._base import progress
from slurmfault._base.deadline import SLOW_STEP, Deadline
from slurmfault._base.errors import HostError


@contextmanager
def exclusively(path: Path, doing: str) -> Iterator[None]:
    """Hold the lock file `path`. `doing` is the work that it guards, as "building the image"."""
    lock, seconds = FileLock(path), Deadline(SLOW_STEP).seconds
    try:
        lock.acquire(blocking=False)
    except Timeout:
        try:
            with progress.task(f"waiting for another run that is {doing}"):
                lock.acquire(timeout=seconds)
        except Timeout:
            raise HostError(
                f"Waited {seconds:g} s for another run that is {doing}.\n"
                f"  If it hangs, end it. `fuser {path}` names its process."
            ) from None
    try:
        yield
    finally:
        lock.release()
