"""train.py MEGABYTES [choose]. With `choose`, each rank takes a GPU of its own."""

import os
import sys

import torch
import torch.distributed as dist

rank, size = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_NTASKS"])
if "choose" in sys.argv:
    torch.cuda.set_device(int(os.environ["SLURM_LOCALID"]))
dist.init_process_group("nccl", "tcp://127.0.0.1:29500", rank=rank, world_size=size)
model = torch.ones(int(sys.argv[1]) << 18).cuda()
dist.all_reduce(model)
print(f"rank {rank} has the sum {model[0]:.0f}")
dist.destroy_process_group()
