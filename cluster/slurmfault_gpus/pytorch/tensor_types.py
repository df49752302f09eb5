"""torch.cuda.FloatTensor and its kin, which older programs use in the place of a device."""

from __future__ import annotations

from typing import Any

import torch

from slurmfault_gpus.pytorch import moving
from slurmfault_gpus.pytorch.marks import Tensor, gpu_of
from slurmfault_gpus.pytorch.patching import Function, around

_KINDS = ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Short", "Char", "Byte", "Bool")


class _OnGpu(type):
    on_cpu: Any
    dtype: Any
    is_cuda = True

    def __call__(cls, *args: Any, device: Any = None) -> Any:
        if args and isinstance(args[0], Tensor):
            return args[0].to(cls.dtype).cuda(device)
        return cls.on_cpu(*args).cuda(device)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, cls.on_cpu) and bool(instance.is_cuda)


def _named(kind: Any) -> Any:
    if not isinstance(kind, str):
        return kind
    module, _, name = kind.rpartition(".")
    return getattr(torch.cuda, name, kind) if module == "torch.cuda" else kind


def name_of(tensor: Any) -> str:
    name: str = tensor.type()
    return name.replace("torch.", "torch.cuda.") if gpu_of(tensor) else name


def converted(tensor: Any, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
    """Tensor.type"""
    kind = _named(dtype)
    if kind is None:
        return name_of(tensor)
    if isinstance(kind, _OnGpu):
        return moving.to(tensor, moving.device_of(tensor) if gpu_of(tensor) else "cuda", kind.dtype)
    if isinstance(kind, torch.dtype):
        return tensor.type(kind, *args, **kwargs)
    return moving.made_on(None, Tensor.type, (tensor, kind, *args), kwargs)


def _starting_on_gpu(tensor: Any, *args: Any, **_: Any) -> None:
    if type(tensor) is Tensor and not (args and isinstance(args[0], Tensor)):
        tensor.data = tensor.cuda()


def _set_default(set_default: Function, kind: Any) -> None:
    kind = _named(kind)
    is_cuda = isinstance(kind, _OnGpu)
    set_default(kind.on_cpu if is_cuda else kind)
    torch.set_default_device("cuda" if is_cuda else None)
    # Unlike a default device, a default type also holds for torch.Tensor(...).
    if is_cuda:
        Tensor.__init__ = _starting_on_gpu
    elif "__init__" in vars(Tensor):
        del Tensor.__init__


def install() -> None:
    for name in (f"{kind}Tensor" for kind in _KINDS):
        on_cpu = getattr(torch, name)
        members = {"on_cpu": on_cpu, "dtype": on_cpu.dtype, "__module__": "torch.cuda"}
        setattr(torch.cuda, name, _OnGpu(name, (), members))
    around(torch, "set_default_tensor_type", _set_default)
