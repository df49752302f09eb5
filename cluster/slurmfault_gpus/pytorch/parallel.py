"""What PyTorch's modules for several GPUs leave to CUDA, and its grouping of tensors by device."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

from slurmfault_gpus.pytorch import nccl
from slurmfault_gpus.pytorch.patching import Function, around, replace


def _scatter(tensor: Any, devices: Any, sizes: Any, dim: int, streams: Any) -> list[Any]:
    parts = tensor.split(list(sizes), dim) if sizes else tensor.chunk(len(devices), dim)
    return [part.cuda(device) for part, device in zip(parts, devices)]


def _gather(tensors: Any, dim: int, destination: int) -> Any:
    return torch.cat([t.cpu() if destination == -1 else t.cuda(destination) for t in tensors], dim)


def _broadcast_coalesced(tensors: Any, devices: Any, buffer_size: int) -> list[list[Any]]:
    return [[tensor.cuda(device) for tensor in tensors] for device in devices]


def _grouped(group: Function, lists: Any, with_indices: bool = False) -> dict[Any, Any]:
    """C++ would say `cpu` of them all."""
    positions: dict[Any, list[int]] = {}
    for position, tensor in enumerate(lists[0]):
        positions.setdefault(tensor.device, []).append(position)
    groups = {}
    for device, own in positions.items():
        found = group([[each[p] for p in own] if each else [] for each in lists], with_indices)
        for (_, dtype), (tensors, indices) in found.items():
            groups[device, dtype] = tensors, [own[index] for index in indices]
    return groups


def _start_ddp(start: Function, self: Any, module: Any, *args: Any, **kwargs: Any) -> None:
    nccl.connect(kwargs.get("process_group"), list(module.parameters()))
    nccl.run_watched(start, self, module, *args, **kwargs)


class _SumOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Any, group: Any) -> Any:
        context.group, total = group, tensor.clone(memory_format=torch.contiguous_format)
        torch.distributed.all_reduce(total, group=group)
        return total

    @staticmethod
    def backward(context: Any, grad: Any) -> tuple[Any, None]:
        return _SumOverRanks.apply(grad, context.group), None


def _sync_batch_norm(
    batch: Any,
    weight: Any,
    bias: Any,
    running_mean: Any,
    running_var: Any,
    eps: float,
    momentum: float,
    group: Any,
    world_size: int,
) -> Any:
    values = batch.transpose(0, 1).flatten(1).double()
    counts = values.new_full(values.shape[:1], values.shape[1])
    sums = torch.stack([counts, values.sum(1), values.square().sum(1)])
    count, total, squares = _SumOverRanks.apply(sums, group)
    mean = total / count
    variance = squares / count - mean.square()
    if running_mean is not None:
        with torch.no_grad():
            running_mean.lerp_(mean.to(running_mean), momentum)
            running_var.lerp_((variance * count / (count - 1)).to(running_var), momentum)
    shape = (-1, *[1] * (batch.dim() - 2))
    result = (batch - mean.view(shape)) * (variance + eps).rsqrt().view(shape)
    result = result if weight is None else result * weight.view(shape)
    return (result if bias is None else result + bias.view(shape)).to(batch.dtype)


def install() -> None:
    replace(torch._C, _scatter=_scatter, _gather=_gather, _broadcast_coalesced=_broadcast_coalesced)
    replace(torch._C, _broadcast=lambda tensor, devices: [*map(tensor.cuda, devices)])
    around(torch._C, "_group_tensors_by_device_and_dtype", _grouped)
    around(DistributedDataParallel, "__init__", _start_ddp)
    around(DistributedDataParallel, "_pre_forward", nccl.run_watched)
    torch.nn.modules.batchnorm.sync_batch_norm = SimpleNamespace(apply=_sync_batch_norm)
