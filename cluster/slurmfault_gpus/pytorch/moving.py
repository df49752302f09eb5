"""Make a tensor on a device that the program names, or move one there."""

from __future__ import annotations

from typing import Any

import torch

from slurmfault_gpus.pytorch import gpus
from slurmfault_gpus.pytorch.gpus import Gpu
from slurmfault_gpus.pytorch.marks import Tensor, gpu_of
from slurmfault_gpus.pytorch.operators import placement
from slurmfault_gpus.pytorch.patching import Function

CPU = torch.device("cpu")


def device_of(tensor: Any) -> Any:
    gpu = gpu_of(tensor)
    return gpu.device if gpu else tensor.device


def resolve(given: Any) -> tuple[Gpu | None, Any]:
    """The GPU that a program's device stands for, and the device to give to PyTorch."""
    device = gpus.as_device(given)
    return (gpus.opened(device.index), CPU) if device.type == "cuda" else (None, device)


def placed(gpu: Gpu | None, is_forced: bool, function: Function, args: Any, kwargs: Any) -> Any:
    before = placement.gpu, placement.is_forced
    placement.gpu, placement.is_forced = gpu, is_forced
    try:
        return function(*args, **kwargs)
    finally:
        placement.gpu, placement.is_forced = before


def made_on(gpu: Gpu | None, function: Function, args: Any, kwargs: Any) -> Any:
    """Call a function whose result belongs on that GPU, or with None on the CPU."""
    result = placed(gpu, True, function, args, kwargs)
    if not isinstance(result, Tensor) or result.is_meta:
        return result
    given = args[0] if args and isinstance(args[0], Tensor) else None
    if gpu_of(result) is not gpu:  # PyTorch saw no need for a copy
        is_new_leaf = result is not given and result.requires_grad and result.is_leaf
        result = placed(gpu, True, Tensor.clone, [result.detach() if is_new_leaf else result], {})
        if is_new_leaf:
            result.requires_grad_()
    if given is not None and result.grad_fn and (source := gpu_of(given)) is not gpu:
        result.grad_fn.register_hook(lambda grads, _: _carried_back(grads, source))
    return result


def _carried_back(grads: Any, gpu: Gpu | None) -> tuple[Any, ...]:
    with torch._C.DisableTorchFunction():
        return tuple(g if g is None else made_on(gpu, Tensor.clone, [g], {}) for g in grads)


def to(tensor: Any, *args: Any, **kwargs: Any) -> Any:
    like = kwargs.pop("other", kwargs.pop("tensor", args[0] if args else None))
    if isinstance(like, Tensor):
        args = (device_of(like), like.dtype, *args[1:])
    if args and isinstance(args[0], (str, int, torch.device)):
        gpu, device = resolve(args[0])
        return made_on(gpu, Tensor.to, (tensor, device, *args[1:]), kwargs)
    if kwargs.get("device") is not None:
        gpu, kwargs["device"] = resolve(kwargs["device"])
        return made_on(gpu, Tensor.to, (tensor, *args), kwargs)
    return tensor.to(*args, **kwargs)


def cuda(tensor: Any, device: Any = None, non_blocking: bool = False, **kwargs: Any) -> Any:
    device = gpus.as_device("cuda" if device is None else device)
    if device.type != "cuda":
        raise RuntimeError("Invalid device, must be cuda device")
    return to(tensor, device, **kwargs)
