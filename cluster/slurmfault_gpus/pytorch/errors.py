"""The errors of PyTorch's C++, in the words and the types of its release 2.8."""

from __future__ import annotations

from typing import Any, NoReturn

import torch

from slurmfault_gpus import record
from slurmfault_gpus.pytorch.patching import Function

# c10/cuda/CUDAFunctions.cpp
NO_GPUS = "No CUDA GPUs are available"
CANNOT_START = (
    "CUDA unknown error - this may be due to an incorrectly set up environment, e.g. changing env "
    "variable CUDA_VISIBLE_DEVICES after program start. Setting the available devices to be zero."
)
# What the driver calls them.
LOST = "unspecified launch failure"
ECC = "uncorrectable ECC error encountered"
BAD_ORDINAL = "invalid device ordinal"


class NotSimulated(NotImplementedError):
    """A limit of the simulation, and no fault of the program."""

    def __init__(self, what: str) -> None:
        super().__init__(record.note_refusal(what))


def refusing(what: str) -> Function:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise NotSimulated(what)

    return refuse


def cuda(what: str) -> RuntimeError:
    """c10/cuda/CUDAException.cpp. The type is a plain RuntimeError before 2.8."""
    kind: type[RuntimeError] = getattr(torch, "AcceleratorError", RuntimeError)
    return kind(
        f"CUDA error: {what}\n"
        "CUDA kernel errors might be asynchronously reported at some other API call, so the "
        "stacktrace below might be incorrect.\n"
        "For debugging consider passing CUDA_LAUNCH_BLOCKING=1\n"
        "Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.\n"
    )


def mixed(first: object, second: object) -> RuntimeError:
    """aten/src/ATen/TensorIterator.cpp"""
    return RuntimeError(
        "Expected all tensors to be on the same device, but found at least two devices, "
        f"{first} and {second}!"
    )


def not_for_numpy(device: object) -> TypeError:
    """torch/csrc/utils/tensor_numpy.cpp"""
    return TypeError(
        f"can't convert {device} device type tensor to numpy. Use Tensor.cpu() to copy the tensor "
        "to host memory first."
    )


def index_elsewhere(device: object) -> RuntimeError:
    """aten/src/ATen/native/TensorAdvancedIndexing.cpp"""
    return RuntimeError(
        f"indices should be either on cpu or on the same device as the indexed tensor ({device})"
    )


def _size(count: int) -> str:
    for unit, power in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if count > 1 << power:
            return f"{count / (1 << power):.2f} {unit}"
    return f"{count} bytes"


def out_of_memory(
    ordinal: int, wanted: int, *, total: int, free: int, own: int, others: dict[int, int]
) -> RuntimeError:
    """c10/cuda/CUDACachingAllocator.cpp"""
    holders = [f"Process {pid} has {_size(held)} memory in use. " for pid, held in others.items()]
    error: RuntimeError = torch.cuda.OutOfMemoryError(
        f"CUDA out of memory. Tried to allocate {_size(wanted)}. GPU {ordinal} has a total "
        f"capacity of {_size(total)} of which {_size(free)} is free. {''.join(holders)}"
        f"Including non-PyTorch memory, this process has {_size(own)} memory in use. "
        f"Of the allocated memory {_size(own)} is allocated by PyTorch, and 0 bytes is reserved by "
        "PyTorch but unallocated. If reserved but unallocated memory is large try setting "
        "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True to avoid fragmentation.  See "
        "documentation for Memory Management  "
        "(https://pytorch.org/docs/stable/notes/cuda.html#environment-variables)"
    )
    return error
