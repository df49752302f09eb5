"""What native/cuda.c offers beyond the driver's own functions."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator

_library = ctypes.CDLL("libcuda.so.1")


def visible() -> list[int]:
    """The node's number for cuda:0, cuda:1 and so on, by what CUDA_VISIBLE_DEVICES says now."""
    indices = (ctypes.c_int * 64)()
    return list(indices[: _library.slurmfault_visible(indices)])


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Meanwhile, what the driver refuses is not the job's wish, and goes unnoted."""
    is_quiet = ctypes.c_int.in_dll(_library, "slurmfault_is_quiet")
    is_quiet.value = 1
    try:
        yield
    finally:
        is_quiet.value = 0
