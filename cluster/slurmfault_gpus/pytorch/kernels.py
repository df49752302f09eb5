"""Code that is compiled for a GPU. torch.compile is skipped, and the rest is refused."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import torch

from slurmfault_gpus.pytorch import errors
from slurmfault_gpus.pytorch.patching import Function, around, replace


def _build(build: Function, name: str, sources: Any = (), *args: Any, **kwargs: Any) -> Any:
    paths = [sources] if isinstance(sources, str) else sources
    is_inline = build.__name__ == "load_inline"
    has_cuda = (
        kwargs.get("with_cuda") or kwargs.get("cuda_sources") or (is_inline and any(args[:1]))
    )
    if has_cuda or any(str(path).endswith((".cu", ".cuh")) for path in paths):
        raise errors.NotSimulated(f"the CUDA extension {name}")
    return build(name, *([] if "cpp_sources" in kwargs else [sources]), *args, **kwargs)


def load_cpp_extension(module: Any, execute: Callable[[], None]) -> None:
    execute()
    for name in ("load", "load_inline"):
        around(module, name, _build)


def load_triton(module: Any, execute: Callable[[], None]) -> None:
    execute()
    module.KernelInterface.__getitem__ = errors.refusing("a Triton kernel")


def install() -> None:
    # The model is still wrapped, so its state_dict has the keys of a compiled one.
    os.environ["TORCH_COMPILE_DISABLE"] = "1"
    refuse = errors.refusing("a CUDA graph")
    replace(torch.cuda.CUDAGraph, __new__=refuse)
    replace(torch.cuda, make_graphed_callables=refuse, graph_pool_handle=refuse)
