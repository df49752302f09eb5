"""The C++ below torch.cuda and torch.accelerator: devices, and the counts of their memory."""

from __future__ import annotations

import uuid
from types import SimpleNamespace
from typing import Any

import torch

from slurmfault_gpus.pytorch import errors, gpus
from slurmfault_gpus.pytorch.patching import nothing, replace
from slurmfault_gpus.record import CAPABILITY, CUDA, MEBIBYTE

_SEGMENT = 2 * MEBIBYTE
_COMPILED_FOR, _CUDNN, _NCCL = 12080, 91002, (2, 27, 3)
_POOLED = (
    *("allocation", "segment", "active", "inactive_split", "allocated_bytes", "reserved_bytes"),
    *("active_bytes", "inactive_split_bytes", "requested_bytes"),
)


class _Properties(SimpleNamespace):
    def __repr__(self) -> str:
        return (
            f"_CudaDeviceProperties(name={self.name!r}, major={self.major}, minor={self.minor}, "
            f"total_memory={self.total_memory // MEBIBYTE}MB, "
            f"multi_processor_count={self.multi_processor_count})"
        )


def _properties(ordinal: int) -> _Properties:
    card = gpus.card_of(ordinal)
    return _Properties(
        name=card.name.decode(),
        gcnArchName=card.name.decode(),
        uuid=uuid.UUID(card.uuid.decode().removeprefix("GPU-")),
        total_memory=card.total,
        major=CAPABILITY[0],
        minor=CAPABILITY[1],
        multi_processor_count=108,
        max_threads_per_multi_processor=2048,
        warp_size=32,
        is_integrated=0,
        is_multi_gpu_board=0,
    )


def _memory_stats(ordinal: int) -> dict[str, Any]:
    """Nothing is cached, so what is reserved is what is allocated, in whole segments."""

    def counts(current: int = 0, peak: int = 0, ever: int = 0) -> dict[str, int]:
        return {"current": current, "peak": peak, "allocated": ever, "freed": ever - current}

    def pools(*numbers: int) -> dict[str, dict[str, int]]:
        return {"all": counts(*numbers), "large_pool": counts(*numbers), "small_pool": counts()}

    gpu = gpus.if_opened(ordinal)
    used = (gpu.slot.held, gpu.peak, gpu.ever_allocated) if gpu else ()
    return {
        **{name: pools() for name in _POOLED},
        **{f"{name}_bytes": pools(*used) for name in ("allocated", "active", "requested")},
        "reserved_bytes": pools(*(size + -size % _SEGMENT for size in used)),
        **{name: counts() for name in ("oversize_allocations", "oversize_segments")},
        "num_ooms": gpu.refusals if gpu else 0,
        "num_alloc_retries": 0,
    }


def _reset_peak(ordinal: int) -> None:
    if gpu := gpus.if_opened(ordinal):
        gpu.peak = gpu.slot.held


def _free_and_total(ordinal: int) -> tuple[int, int]:
    gpu = gpus.opened(ordinal)
    gpu.check()
    gpu.card.felt_taken += bool(gpu.card.taken)
    return gpus.record.free(gpu.index), gpu.card.total


def _allow(fraction: float, ordinal: int) -> None:
    gpu = gpus.opened(ordinal)
    gpu.allowed = int(fraction * gpu.card.total)


def _synchronize(ordinal: int | None = None) -> None:
    gpus.opened(ordinal).check()


def _other_function(name: str) -> Any:
    """A build for the CPU lacks them all."""
    if not name.startswith("_cuda_"):
        raise AttributeError(f"module 'torch._C' has no attribute {name!r}")
    setattr(torch._C, name, errors.refusing(f"torch._C.{name}"))
    return getattr(torch._C, name)


def install() -> None:
    native = torch._C
    for name in [name for name in vars(native) if name.startswith("_cuda_")]:
        _other_function(name)
    native.__getattr__ = _other_function
    cuda = {
        "init": gpus.start,
        "getDeviceCount": gpus.count,
        "getCompiledVersion": lambda: _COMPILED_FOR,
        "getDevice": gpus.current,
        **dict.fromkeys(("setDevice", "exchangeDevice", "maybeExchangeDevice"), gpus.exchange),
        "synchronize": _synchronize,
        "memoryStats": _memory_stats,
        "resetPeakMemoryStats": _reset_peak,
        "setMemoryFraction": _allow,
        "hasPrimaryContext": lambda ordinal: bool(gpus.if_opened(ordinal)),
        "canDeviceAccessPeer": lambda *_: True,
        "getAllocatorBackend": lambda: "native",
        "isCurrentStreamCapturing": lambda: False,
        **dict.fromkeys(("emptyCache", "resetAccumulatedMemoryStats", "ipc_collect"), nothing),
        **dict.fromkeys(("getArchFlags", "clearCublasWorkspaces", "set_sync_debug_mode"), nothing),
        "cudaCachingAllocator_set_allocator_settings": nothing,
    }
    accelerator = {
        "getAccelerator": lambda: torch.device("cuda"),
        "getDeviceIndex": torch.cuda.current_device,
        **dict.fromkeys(("setDeviceIndex", "exchangeDevice", "maybeExchangeDevice"), gpus.exchange),
        "synchronizeDevice": _synchronize,
        "isAllocatorInitialized": torch.cuda.is_initialized,
        "getDeviceStats": _memory_stats,
        "resetPeakStats": _reset_peak,
        "getMemoryInfo": _free_and_total,
        **dict.fromkeys(("emptyCache", "emptyHostCache", "resetAccumulatedStats"), nothing),
        "setAllocatorSettings": nothing,
    }
    replace(native, **{f"_cuda_{name}": each for name, each in cuda.items()})
    replace(native, **{f"_accelerator_{name}": each for name, each in accelerator.items()})
    replace(
        torch.cuda,
        _cudart=SimpleNamespace(cudaMemGetInfo=_free_and_total),
        _is_in_bad_fork=gpus.is_bad_fork,
        _exchange_device=gpus.exchange,
        _maybe_exchange_device=gpus.exchange,
        _get_device_properties=_properties,
    )
    replace(torch.cuda, torch.cuda.graphs, is_current_stream_capturing=lambda: False)
    replace(torch.cuda.nvtx, range_push=nothing, range_pop=nothing, mark=nothing)
    replace(torch.cuda.profiler, start=nothing, stop=nothing)
    replace(torch.cuda.nccl, version=lambda: _NCCL, is_available=lambda _: False)
    replace(torch.backends.cuda, is_built=lambda: True)
    # Recurrent layers would otherwise lay out their weights for cuDNN.
    replace(torch.backends.cudnn, is_acceptable=lambda _: False)
    replace(torch.backends.cudnn, is_available=lambda: True, version=lambda: _CUDNN)
    torch.version.cuda = torch.version.cuda or CUDA
