"""Each task of srun is a rank. With `endless`, they train until something ends them."""

import copy
import datetime
import os
import sys

import torch
import torch.distributed as dist
from torch import nn

rank, size, local = (int(os.environ[f"SLURM_{name}"]) for name in ("PROCID", "NTASKS", "LOCALID"))
torch.cuda.set_device(local)
dist.init_process_group(
    "nccl",
    init_method=f"tcp://{os.environ['FIRST_NODE']}:29500",
    rank=rank,
    world_size=size,
    timeout=datetime.timedelta(seconds=int(os.environ.get("PATIENCE", 600))),
    device_id=torch.device("cuda", local),
)
assert dist.get_backend() == dist.get_backend(dist.new_group()) == "nccl"

torch.manual_seed(0)
alone = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3), nn.Linear(3, 1))
batch = torch.randn(4 * size, 4)
model = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(alone)).cuda()
together = nn.parallel.DistributedDataParallel(model, device_ids=[local])
together(batch.chunk(size)[rank]).square().mean().backward()
alone(batch).square().mean().backward()
assert torch.allclose(model[0].weight.grad.cpu(), alone[0].weight.grad, atol=1e-5)
assert torch.allclose(model[1].running_var.cpu(), alone[1].running_var)

mean = torch.tensor([float(rank)], device="cuda")
dist.all_reduce(mean, dist.ReduceOp.AVG)
parts = [torch.empty_like(mean) for _ in range(size)]
dist.all_gather(parts, mean)
names = [None] * size
dist.all_gather_object(names, rank)
dist.barrier(device_ids=[local])
try:
    dist.all_reduce(torch.ones(1))
except RuntimeError as error:
    print(error)
print(f"rank {rank}: {torch.cat(parts).tolist()} on {mean.device}, {names}", flush=True)

while "endless" in sys.argv:
    together(batch).sum().backward()
dist.destroy_process_group()
