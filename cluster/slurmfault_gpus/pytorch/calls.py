"""Above autograd, where each of the program's calls passes: name devices, and refuse to mix them.

Within a call this is switched off, so PyTorch's own code sees plain CPU tensors there.
"""

from __future__ import annotations

import threading
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import checkpoint
from torch.utils._device import DeviceContext, _device_constructors

from slurmfault_gpus.pytorch import errors, gpus, marks, moving, nccl, operators, tensor_types
from slurmfault_gpus.pytorch.gpus import Gpu
from slurmfault_gpus.pytorch.marks import Tensor, gpu_of, mark, storage_of, tensors_in
from slurmfault_gpus.pytorch.moving import device_of, made_on, placed
from slurmfault_gpus.pytorch.operators import placement
from slurmfault_gpus.pytorch.patching import Function, around, nothing

_CONSTRUCTORS = _device_constructors()
# These take some of their tensors from any device.
_MAY_MIX = {
    *("copy_", "_foreach_copy_", "__set__", "set_", "_has_compatible_shallow_copy_type"),
    *("view_as", "reshape_as", "expand_as", "resize_as_", "is_same_size", "is_set_to"),
    *("index_put", "index_put_", "tensor_split", "broadcast_tensors", "result_type", "ctc_loss"),
    *("_pack_padded_sequence", "_pad_packed_sequence", "lstm", "gru", "rnn_tanh", "rnn_relu"),
    *("backward", "grad", "module_load", "_fused_adam_", "_fused_adamw_", "_fused_sgd_"),
    # A tensor here stands for numbers.
    *("view", "reshape", "expand", "repeat", "split", "narrow", "pad", "interpolate"),
    *("new_zeros", "new_ones", "new_empty", "new_full", "__contains__"),
}


def _handle(_: Any, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    if function in _ASKS_NO_DEVICE:
        return function(*args, **kwargs) if kwargs else function(*args)
    kwargs = kwargs or {}
    if special := _SPECIAL.get(function):
        return special(*args, **kwargs)
    if kwargs.get("pin_memory"):
        return _pinned(_handle(_, function, types, args, {**kwargs, "pin_memory": False}))
    if kwargs.get("device") is not None:
        gpu, device = moving.resolve(kwargs["device"])
        return made_on(gpu, function, args, {**kwargs, "device": device})
    if function in _CONSTRUCTORS:
        return placed(None, False, function, args, kwargs)
    tensors = tensors_in([*args, *kwargs.values()] if kwargs else args)
    return placed(_common_gpu(function, tensors), False, function, args, kwargs)


def _common_gpu(function: Any, tensors: list[Any]) -> Gpu | None:
    places = list(map(gpu_of, tensors))
    gpu = next(filter(None, places), None)
    if gpu is None or places.count(gpu) == len(places) or placement.is_in_backward:
        return gpu
    if getattr(function, "__name__", "") not in _MAY_MIX:
        for tensor, place in zip(tensors, places):
            if place is not gpu and (place or (tensor.dim() and not _is_ignored(tensor))):
                raise errors.mixed(gpu.device, device_of(tensor))
    return gpu


def _is_ignored(tensor: Any) -> bool:
    """A subclass keeps its data in other tensors, and `cat` skips a tensor without a shape."""
    is_wrapper: bool = torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python)
    return is_wrapper or tuple(tensor.shape) == (0,)


def _indexing(function: Function) -> Function:
    def index(tensor: Any, where: Any, *value: Any) -> Any:
        gpu = gpu_of(tensor)
        for each in tensors_in([where]):
            if each.dim() and gpu_of(each) not in (None, gpu) and not placement.is_in_backward:
                raise errors.index_elsewhere(device_of(tensor))
        return placed(gpu, True, function, (tensor, where, *value), {})

    return index


def _for_numpy(function: Function) -> Function:
    def convert(tensor: Any, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("force"):
            tensor = moving.to(tensor, "cpu")
        if gpu := gpu_of(tensor):
            raise errors.not_for_numpy(gpu.device)
        return function(tensor, *args, **kwargs)

    return convert


def _like_its_tensor(function: Function) -> Function:
    def make(tensor: Any, *args: Any, **kwargs: Any) -> Any:
        given = kwargs.pop("device", None)
        gpu, device = moving.resolve(device_of(tensor) if given is None else given)
        kwargs |= {} if given is None else {"device": device}
        return made_on(gpu, function, (tensor, *args), kwargs)

    return make


def _checked(tensor: Any) -> Any:
    if gpu := gpu_of(tensor):
        gpu.check()
    return tensor


def _grad(tensor: Any) -> Any:
    """DistributedDataParallel makes gradients in C++, where no device is known."""
    if (grad := tensor.grad) is not None and (gpu := gpu_of(tensor)) and not gpu_of(grad):
        mark(storage_of(grad), gpu)
    return grad


def _pinned(tensor: Any, device: Any = None) -> Any:
    if gpu_of(tensor):
        kind = tensor_types.name_of(tensor)
        raise RuntimeError(f"cannot pin '{kind}' only dense CPU tensors can be pinned")
    if not _is_pinned(tensor):
        tensor = tensor.clone()
        marks.hide_from_the_collector(storage := storage_of(tensor))
        storage._is_pinned = True
    return tensor


def _is_pinned(tensor: Any, device: Any = None) -> bool:
    return hasattr(storage_of(tensor), "_is_pinned")


def _repr(tensor: Any, **kwargs: Any) -> Any:
    if not gpu_of(_checked(tensor)):
        return Tensor.__repr__(tensor, **kwargs)
    # It sums with the operators' mode switched off, so only its last step may see the device.
    text = torch._tensor_str._str(tensor, **kwargs)
    ends = (text.find(f"{name}=") for name in ("size", "dtype", "grad_fn", "requires_grad"))
    at = min((end for end in ends if end > 0), default=0)
    suffix = f"device='{device_of(tensor)}'"
    return f"{text[:at]}{suffix}, {text[at:]}" if at else f"{text[:-1]}, {suffix})"


def _format(tensor: Any, specification: str) -> Any:
    is_whole = tensor.dim() and type(tensor) is Tensor and not specification
    return _repr(tensor) if is_whole else tensor.__format__(specification)


def _cuda_array_interface(tensor: Any) -> Any:
    if gpu_of(tensor):
        raise errors.NotSimulated("a library that takes a tensor's memory on the GPU")
    return tensor.__cuda_array_interface__


def _with_devices(function: Function) -> Function:
    """For the two functions that only parse what names a device."""

    def parse(*args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], Tensor):
            args = (device_of(args[0]), args[0].dtype, *args[1:])
        elif args and type(args[0]) is int:
            args = (gpus.as_device(args[0]), *args[1:])
        if type(kwargs.get("device")) is int:
            kwargs["device"] = gpus.as_device(kwargs["device"])
        return function(*args, **kwargs)

    return parse


_ASKS_NO_DEVICE = {
    *(Tensor.size, Tensor.dim, Tensor.numel, Tensor.stride, Tensor.is_contiguous, Tensor.__len__),
    *(Tensor.is_floating_point, Tensor.is_complex, torch.is_complex, torch._C._set_grad_enabled),
    *(
        getattr(Tensor, name).__get__
        for name in ("shape", "dtype", "ndim", "requires_grad", "is_sparse", "is_nested", "layout")
    ),
}
_SPECIAL: dict[Any, Function] = {
    Tensor.device.__get__: device_of,
    Tensor.is_cuda.__get__: lambda tensor: bool(gpu_of(tensor)),
    Tensor.is_cpu.__get__: lambda tensor: tensor.is_cpu and not gpu_of(tensor),
    Tensor.grad.__get__: _grad,
    Tensor.__cuda_array_interface__.__get__: _cuda_array_interface,
    **dict.fromkeys(
        (Tensor.get_device, torch.get_device),
        lambda tensor: gpu.ordinal if (gpu := gpu_of(tensor)) else -1,
    ),
    Tensor.to: moving.to,
    Tensor.cuda: moving.cuda,
    Tensor.cpu: lambda tensor, **kwargs: moving.to(tensor, "cpu", **kwargs),
    Tensor.type: tensor_types.converted,
    Tensor.type_as: lambda tensor, other: moving.to(tensor, other),
    Tensor.tolist: lambda tensor: _checked(tensor).tolist(),
    Tensor.pin_memory: _pinned,
    Tensor.is_pinned: _is_pinned,
    Tensor.record_stream: nothing,
    Tensor.__repr__: _repr,
    Tensor.__format__: _format,
    **{each: _indexing(each) for each in (Tensor.__getitem__, Tensor.__setitem__)},
    **{each: _for_numpy(each) for each in (Tensor.numpy, Tensor.__array__)},
    **{each: _like_its_tensor(each) for each in (Tensor.new, Tensor.new_tensor)},
    **{each: _with_devices(each) for each in (torch.device, torch._C._nn._parse_to)},
}


class Mode(TorchFunctionMode):
    __torch_function__ = _handle


# PyTorch 2.8 frees a mode as it pops it, unless something else refers to it.
_MODE, _OPERATORS_MODE = Mode(), operators.Mode()


def _backward(run: Function, outputs: Any, *args: Any, **kwargs: Any) -> Any:
    """Hooks and checkpointed layers are the program's code, within a call that is ours."""
    before, placement.is_in_backward = placement.is_in_backward, True
    try:
        with _MODE, nccl.watched():
            return run(outputs, *args, **kwargs)
    finally:
        placement.is_in_backward = before


def _with_default_device(
    context: Any, function: Any, types: Any, args: Any = (), kwargs: Any = None
) -> Any:
    """PyTorch may put that mode below ours, where it would hand `cuda` straight to C++."""
    kwargs = kwargs or {}
    if function in _CONSTRUCTORS and kwargs.get("device") is None:
        kwargs["device"] = context.device
        if context.device.type == "cuda":
            with torch._C.DisableTorchFunction():
                return _handle(None, function, types, args, kwargs)
    return function(*args, **kwargs)


def _without_devices(describe: Function, tensor: Any) -> Any:
    """A checkpointed layer's tensors are described once within a call, and once outside."""
    with torch._C.DisableTorchFunction():
        return describe(tensor)


def _enter_modes() -> None:
    """For good. `with` would also make PyTorch believe that it is being traced."""
    torch._C._push_on_torch_function_stack(_MODE)
    torch._C._push_on_torch_dispatch_stack(_OPERATORS_MODE)


def _in_new_thread(run: Function, thread: threading.Thread) -> None:
    _enter_modes()
    try:
        run(thread)
    finally:
        torch._C._pop_torch_dispatch_stack(None)
        torch._C._pop_torch_function_stack()


def install() -> None:
    DeviceContext.__torch_function__ = _with_default_device
    around(torch.autograd, "_engine_run_backward", _backward)
    describe = around(checkpoint, "_default_meta_extractor", _without_devices)
    checkpoint._allowed_determinism_checks_to_fns["default"] = describe
    around(threading.Thread, "_bootstrap_inner", _in_new_thread)
    _enter_modes()
