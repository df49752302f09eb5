"""Import PyTorch, and put the simulated GPUs in the place of CUDA."""

from __future__ import annotations

import importlib
import re
import warnings
from collections.abc import Callable
from typing import Any

from slurmfault_gpus import driver, record

# Before this one, the CPU lacks the kernels of a GradScaler and of the fused optimizers.
_OLDEST = (2, 4)
_PARTS = (
    *("cuda_api", "streams", "generators", "precision", "tensor_types", "saving", "nccl"),
    *("parallel", "kernels", "calls"),
)


def load(torch: Any, execute: Callable[[], None]) -> None:
    with driver.quietly():
        execute()
        # A build for CUDA counts the GPUs once, which it would otherwise do in a backward pass.
        if hasattr(torch._C, "_cuda_getDeviceCount"):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                torch._C._cuda_getDeviceCount()
    if tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) < _OLDEST:
        oldest = ".".join(map(str, _OLDEST))
        what = f"PyTorch {torch.__version__}, which is older than {oldest}"
        warnings.warn(record.note_refusal(what), stacklevel=1)
        return
    for name in _PARTS:
        importlib.import_module(f"slurmfault_gpus.pytorch.{name}").install()
