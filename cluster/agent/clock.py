"""The cluster's clock: a file that every program maps. native/clock.h has its layout."""

from __future__ import annotations

import ctypes
import mmap
import os
import threading
import time

from agent import paths, waiting
from slurmfault._protocol.requests import MoveClock, ResetClock

_MOST_JUMPS = 4095
_Words = ctypes.c_int64 * (2 + 2 * _MOST_JUMPS)
_CLOCK_REALTIME_COARSE = 5  # by which the kernel stamps files
_BETWEEN_JUMPS = 2.9

_jumping = threading.Lock()
_last_jump = -_BETWEEN_JUMPS


def create() -> None:
    # Programs map the clock as soon as it exists, so it must appear at its full size.
    draft = paths.CLOCK.with_name(f"clock.{os.uname().nodename}")
    draft.write_bytes(bytes(_Words()))
    try:
        os.link(draft, paths.CLOCK)
    except FileExistsError:
        pass
    finally:
        draft.unlink()


@MoveClock.handler
def move_clock(request: MoveClock) -> int:
    global _last_jump
    with _jumping:
        # Each jump makes slurmctld ping the nodes, and it must have noted their last answers.
        time.sleep(max(0, _last_jump + _BETWEEN_JUMPS - time.monotonic()))
        # It starts its work on the full second, and a message in flight would time out.
        if not 0.4 <= (fraction := time.time() % 1) <= 0.9:
            time.sleep((0.4 - fraction) % 1)
        words = _mapped()
        step: int = max(request.seconds, request.target - int(time.time()) - words[0])
        _jump(words, words[0] + step)
        _last_jump = time.monotonic()
    return step


@ResetClock.handler
def reset_clock(_: ResetClock) -> None:
    global _last_jump
    with _jumping:
        ctypes.memset(_mapped(), 0, ctypes.sizeof(_Words))
        _last_jump = -_BETWEEN_JUMPS


def _mapped() -> ctypes.Array[ctypes.c_int64]:
    with open(paths.CLOCK, "r+b") as file:
        return _Words.from_buffer(mmap.mmap(file.fileno(), 0))


def _jump(words: ctypes.Array[ctypes.c_int64], offset: int) -> None:
    place = next((index for index in range(2, len(words), 2) if not words[index]), None)
    if place is None:
        raise RuntimeError(f"the clock can move only {_MOST_JUMPS} times; start a new cluster")
    since = time.time_ns()
    words[place], words[place + 1] = since, offset
    # That clock lags. Whatever is written after the jump must get a stamp after `since`.
    waiting.poll(
        lambda: time.clock_gettime_ns(_CLOCK_REALTIME_COARSE) >= since, "the clock to tick"
    )
    words[0] = offset
