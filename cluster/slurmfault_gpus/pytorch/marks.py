"""Which GPU a tensor is on. These are for use while `calls` is switched off."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable
from typing import Any

import torch
from torch._C import _functorch

from slurmfault_gpus.pytorch.gpus import Block, Gpu

Tensor = torch.Tensor
_storage = torch._C.TensorBase.untyped_storage
# A storage keeps its Python object, and so this attribute, for as long as any tensor uses it.
torch.UntypedStorage._block = None
# PyTorch 2.8 lets the collector empty that object if only garbage refers to it, as after a save.
hide_from_the_collector = ctypes.PYFUNCTYPE(None, ctypes.py_object)(
    ("PyObject_GC_UnTrack", ctypes.pythonapi)
)


def storage_of(tensor: Any) -> Any:
    """Of a sparse tensor, that of its values. None for one of a layout that has none."""
    try:
        return _storage(tensor)
    except RuntimeError:
        if _functorch.is_functorch_wrapped_tensor(tensor):
            return storage_of(_functorch.get_unwrapped(tensor))
        if tensor.is_mkldnn:
            return None
        return _storage(tensor._values() if tensor.is_sparse else tensor.values())


def gpu_of(tensor: Any) -> Gpu | None:
    block: Block | None = getattr(storage_of(tensor), "_block", None)
    return block.gpu if block else None


def mark(storage: Any, gpu: Gpu | None) -> None:
    """This also counts a storage anew whose size has changed."""
    if storage is None:
        return
    block, size = storage._block, storage.nbytes()
    if block and block.gpu is gpu and block.fits(size):
        return
    hide_from_the_collector(storage)
    storage._block = Block(gpu, size) if gpu else None


def tensors_in(values: Iterable[Any]) -> list[Any]:
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)) and value and type(value[0]) not in (int, float):
            found += tensors_in(value)
    return found
