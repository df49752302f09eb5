"""Below autograd, where every operator passes: put its results on a GPU, and let that fail."""

from __future__ import annotations

import functools
import math
import re
import threading
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from slurmfault_gpus.pytorch import errors, generators
from slurmfault_gpus.pytorch.gpus import Gpu
from slurmfault_gpus.pytorch.marks import Tensor, gpu_of, mark, storage_of, tensors_in

_TOO_LARGE = re.compile(r"DefaultCPUAllocator.* allocate (\d+) bytes")
_NO_KERNEL = re.compile(r"""Could not run '\S+' with arguments|" not implemented for '\w+'""")
# Their last result is on the CPU wherever their arguments are.
_ENDS_WITH_LENGTHS = ("aten::_pack_padded_sequence", "aten::_pad_packed_sequence")
_PARTS = torch._C.DispatchKey.CompositeImplicitAutograd
_HALVES = (torch.float16, torch.bfloat16)
_PRODUCTS = {
    f"aten::{name}"
    for name in ("convolution", "convolution_backward", "mm", "addmm", "bmm", "baddbmm")
}


class Placement(threading.local):
    """Where a thread's new tensors go."""

    gpu: Gpu | None = None
    """For those that are made of no other tensor, as C++ makes them in the midst of a call."""
    is_forced = False
    """Whether all go there."""
    is_in_backward = False


placement = Placement()


class _Traits(NamedTuple):
    is_view: bool
    may_copy: bool
    """As `reshape` and `to` do. Only in inference mode do they get here, and not their parts."""
    draws: bool
    is_product: bool
    size_at: int | None
    """The position of the argument that is its result's shape."""
    marks_results: slice


@functools.cache
def _traits(operator: Any) -> _Traits:
    schema = operator._schema
    aliases = [each.alias_info for each in schema.returns if each.alias_info]
    is_in_place = any(alias.is_write for alias in aliases)
    names = [each.name for each in schema.arguments]
    has_out = any(each.is_out for each in schema.arguments)
    is_view = (bool(aliases) and not is_in_place) or schema.name == "aten::_unsafe_view"
    marks_results = slice(-1 if schema.name in _ENDS_WITH_LENGTHS else None)
    if is_in_place and not has_out and "resize" not in schema.name:
        marks_results = slice(0)
    return _Traits(
        is_view=is_view or schema.name in ("aten::set_", "aten::record_stream"),
        may_copy=is_view
        and torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), _PARTS),
        draws=torch.Tag.nondeterministic_seeded in operator.tags,
        is_product=schema.name in _PRODUCTS and not schema.overload_name,
        size_at=names.index("size") if "size" in names and "device" in names else None,
        marks_results=marks_results,
    )


def _run(_: Any, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    if types and any(each.__torch_dispatch__ is not Tensor.__torch_dispatch__ for each in types):
        return NotImplemented  # that subclass first turns it into operators on plain tensors
    kwargs = kwargs or {}
    with torch._C.DisableTorchFunction():
        traits = _traits(operator)
        if traits.is_view:
            result = operator(*args, **kwargs)
            if traits.may_copy and isinstance(result, Tensor) and not result.is_meta:
                _mark_if_copied(result, args[0])
            return result
        tensors, source = tensors_in(args), None
        for tensor in tensors:
            if source := gpu_of(tensor):
                source.check()
                break
        target = source if tensors and not placement.is_forced else placement.gpu
        if placement.is_in_backward and tensors and not placement.is_forced:
            placement.gpu = source
        if target is None:
            return operator(*args, **kwargs)
        if target is not source:
            target.check()
        return _on_gpu(target, operator, traits, args, kwargs)


def _mark_if_copied(result: Any, source: Any) -> None:
    gpu = placement.gpu if placement.is_forced else gpu_of(source)
    if gpu and storage_of(result) is not storage_of(source):
        gpu.check()
        mark(storage_of(result), gpu)


def _on_gpu(gpu: Gpu, operator: Any, traits: _Traits, args: Any, kwargs: Any) -> Any:
    if traits.size_at is not None and getattr(kwargs.get("device"), "type", "cpu") == "cpu":
        like = args[0].dtype if isinstance(args[0], Tensor) else torch.get_default_dtype()
        if kwargs.get("layout") in (None, torch.strided) and "sparse" not in operator.__name__:
            gpu.require_room(
                math.prod(args[traits.size_at]) * (kwargs.get("dtype") or like).itemsize
            )
    try:
        if traits.draws:
            with generators.of_the_gpus.drawing():
                result = operator(*args, **kwargs)
        elif traits.is_product and args[0].dtype in _HALVES:
            result = _widened(operator, args, kwargs)
        else:
            result = operator(*args, **kwargs)
    except RuntimeError as error:
        if too_large := _TOO_LARGE.search(str(error)):
            gpu.require_room(int(too_large[1]))
            raise errors.NotSimulated("a tensor that is larger than the host's memory") from error
        if _NO_KERNEL.search(str(error)):
            raise errors.NotSimulated(f"{operator}, which the CPU lacks for this input") from error
        raise
    results = [result] if isinstance(result, Tensor) else tensors_in([result])
    for tensor in results[traits.marks_results]:
        if not tensor.is_meta:
            mark(storage_of(tensor), gpu)
    return result


def _widened(operator: Any, args: Any, kwargs: Any) -> Any:
    """A GPU adds up 16-bit products in 32 bits. Most CPUs are also far quicker that way."""
    half = args[0].dtype
    if any(tensor.dtype != half for tensor in tensors_in(args)):
        return operator(*args, **kwargs)  # which refuses them
    result = operator(*(a.float() if isinstance(a, Tensor) else a for a in args), **kwargs)
    if isinstance(result, Tensor):
        return result.to(half)
    return tuple(None if each is None else each.to(half) for each in result)


class Mode(TorchDispatchMode):
    pass


# Only now, or PyTorch would wrap it in something that imports torch._dynamo, and is slow.
Mode.__torch_dispatch__ = _run
