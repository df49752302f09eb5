"""A storage keeps its GPU in a file, in a copy, and on its way to another process."""

from __future__ import annotations

from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch.multiprocessing import reductions

from slurmfault_gpus.pytorch import gpus
from slurmfault_gpus.pytorch.marks import mark
from slurmfault_gpus.pytorch.patching import Function, around

_BEFORE_THAT_OF_THE_CPU = 1


def _location(storage: Any) -> str | None:
    if not (block := getattr(storage, "_block", None)):
        return None
    block.gpu.check()
    return str(block.gpu.device)


def _on_gpu(storage: Any, ordinal: int) -> Any:
    gpu = gpus.opened(ordinal)
    gpu.check()
    mark(storage, gpu)
    return storage


def _restored(storage: Any, location: str) -> Any:
    if not location.startswith("cuda"):
        return None
    return _on_gpu(storage, torch.serialization._validate_device(location, "cuda").index)


def _cloned(clone: Function, storage: Any) -> Any:
    block = storage._block
    return _on_gpu(clone(storage), block.gpu.ordinal) if block else clone(storage)


def _shared(storage: Any) -> Any:
    block, (rebuild, args) = storage._block, reductions.reduce_storage(storage)
    return (_received, (rebuild, args, block.gpu.ordinal)) if block else (rebuild, args)


def _received(rebuild: Function, args: Any, ordinal: int) -> Any:
    # In PyTorch 2.8, only the object that a tensor gives for a shared storage is a lasting one.
    tensor = torch.empty(0, dtype=torch.uint8, device="cpu").set_(rebuild(*args))
    return _on_gpu(tensor.untyped_storage(), ordinal)


def install() -> None:
    torch.serialization.register_package(_BEFORE_THAT_OF_THE_CPU, _location, _restored)
    around(torch.UntypedStorage, "clone", _cloned)
    # For map_location=lambda storage, location: storage.cuda(0).
    torch.UntypedStorage.cuda = lambda storage, device=None, non_blocking=False: _on_gpu(
        storage.clone(), torch.cuda._get_device_index(device, optional=True)
    )
    ForkingPickler.register(torch.UntypedStorage, _shared)
