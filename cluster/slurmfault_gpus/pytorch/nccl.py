"""The backend `nccl`. Gloo carries its data, and it fails as NCCL and PyTorch's watchdog do."""

from __future__ import annotations

import contextlib
import inspect
import os
import socket
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from slurmfault_gpus.pytorch import errors, gpus
from slurmfault_gpus.pytorch.marks import gpu_of, tensors_in
from slurmfault_gpus.pytorch.patching import Function, around, replace

_COLLECTIVES = (
    *("all_reduce", "broadcast", "reduce", "all_gather", "all_gather_into_tensor", "gather"),
    *("scatter", "reduce_scatter", "reduce_scatter_tensor", "all_to_all", "all_to_all_single"),
)
_OTHERS = (
    *("barrier", "send", "recv", "all_gather_object", "broadcast_object_list", "gather_object"),
    "scatter_object_list",
)
_SOURCE = "torch/csrc/distributed/c10d"


@dataclass
class _Group:
    rank: int
    timeout: timedelta
    takes_cpu_tensors: bool
    hosts: set[str] | None = None
    """Known from its first use, at which NCCL connects."""


_groups: dict[Any, _Group] = {}


def _new_group(make: Function, *args: Any, **kwargs: Any) -> Any:
    call = inspect.signature(make).bind(*args, **kwargs)
    given = call.arguments
    backend = str(given["backend"])
    if "nccl" not in backend and backend != "undefined":
        return make(*args, **kwargs)
    if backend == "nccl" and not torch.cuda.is_available():
        raise ValueError("ProcessGroupNCCL is only supported with GPUs, no GPUs found!")
    given["backend"] = dist.Backend("gloo")
    for name in given.keys() & {"backend_options", "pg_options", "device_id"}:
        given[name] = None
    group, store = make(*call.args, **call.kwargs)
    if store is not None and torch.cuda.is_available():
        c10d._world.pg_map[group] = (dist.Backend(backend), store)
        _groups[group] = _Group(given["group_rank"], given["timeout"], backend != "nccl")
    return group, store


def connect(process_group: Any, tensors: list[Any]) -> None:
    """Before a collective that all of the group's ranks take part in."""
    group = _groups.get(process_group or dist.group.WORLD)
    if group is None or not tensors:
        return
    with torch._C.DisableTorchFunction():
        gpu = gpu_of(tensors[0])
    if gpu is None:
        if not group.takes_cpu_tensors:
            raise RuntimeError("No backend type associated with device type cpu")
        return
    gpu.check()
    if group.hosts is not None:
        return
    own = socket.gethostname(), gpu.index
    places: list[Any] = [None] * dist.get_world_size(process_group)
    with watched():
        c10d.all_gather_object(places, own, process_group)
    if twins := [rank for rank, place in enumerate(places) if place == own and rank != group.rank]:
        raise dist.DistBackendError(
            f"NCCL error in: {_SOURCE}/NCCLUtils.cpp, invalid usage (run with NCCL_DEBUG=WARN for "
            f"details), NCCL version {_version()}\n"
            "ncclInvalidUsage: This usually reflects invalid usage of NCCL library.\nLast error:\n"
            f"Duplicate GPU detected : rank {group.rank} and rank {twins[0]} both on CUDA device "
            f"{gpu.index + 1:x}000"
        )
    group.hosts = {host for host, _ in places}


def _version() -> str:
    return ".".join(map(str, torch.cuda.nccl.version()))


@contextlib.contextmanager
def watched() -> Iterator[None]:
    """A program never sees that a peer is gone or late. The watchdog ends its process."""
    began = time.monotonic()
    try:
        yield
    except RuntimeError as error:
        group = _groups.get(dist.group.WORLD)
        if group and "gloo/transport" in str(error):
            _take_down(group, began, is_late="Timed out" in str(error))
        if group and "ProcessGroupGloo" in str(error) and "support" in str(error):
            raise errors.NotSimulated("a collective that Gloo lacks") from error
        raise


def _take_down(group: _Group, began: float, *, is_late: bool) -> None:
    """Within a node there is no connection that could break, so a rank waits for a dead peer."""
    if is_late or len(group.hosts or ()) == 1:
        limit = group.timeout.total_seconds()
        time.sleep(max(0, began + limit - time.monotonic()))
        why = (
            f"[Rank {group.rank}] Watchdog caught collective operation timeout: "
            f"WorkNCCL(Timeout(ms)={limit * 1000:.0f}) ran for "
            f"{(time.monotonic() - began) * 1000:.0f} milliseconds before timing out."
        )
    else:
        why = (
            f"NCCL error: remote process exited or there was a network error, NCCL version "
            f"{_version()}\nncclRemoteError: A call failed possibly due to a network error or a "
            "remote process exiting prematurely."
        )
    print(
        "terminate called after throwing an instance of 'c10::DistBackendError'\n"
        f"  what():  [PG ID 0 PG GUID 0(default_pg) Rank {group.rank}] Process group watchdog "
        f"thread terminated with exception: {why}",
        file=sys.stderr,
        flush=True,
    )
    os.abort()


def _collective(run: Function, *args: Any, **kwargs: Any) -> Any:
    given = inspect.signature(run).bind(*args, **kwargs).arguments
    group = given.get("group")
    connect(group, tensors_in(given.values()))
    is_ours = (group or dist.group.WORLD) in _groups
    with watched():
        if not (is_ours and given.get("op") == dist.ReduceOp.AVG):
            return run(*args, **kwargs)
        work = run(**{**given, "op": dist.ReduceOp.SUM})  # older releases of Gloo have no average
        if work:
            work.wait()
        with torch.no_grad():
            total = next(iter(given.values()))
            rounding = None if total.is_floating_point() else "trunc"
            total.div_(dist.get_world_size(group), rounding_mode=rounding)
        return work


def run_watched(run: Function, *args: Any, **kwargs: Any) -> Any:
    if _groups and (gpu := gpus.if_opened(gpus.current())):
        gpu.check()
    with watched():
        return run(*args, **kwargs)


def install() -> None:
    c10d.default_pg_nccl_timeout = timedelta(minutes=10)
    around(c10d, "_new_process_group_helper", _new_group)
    replace(dist, is_nccl_available=lambda: True)
    for name in _COLLECTIVES:
        around(dist, name, _collective)
    for name in _OTHERS:
        around(dist, name, run_watched)
    around(dist.Work, "wait", run_watched)
