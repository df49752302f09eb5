"""Average a gradient over two ranks for each batch: train.py BATCHES [drop_last]."""

import os
import sys
from datetime import timedelta

import torch
import torch.distributed as dist

rank, ranks = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_NTASKS"])
dist.init_process_group("gloo", rank=rank, world_size=ranks)
# A group's timeout also covers its start, so wait until both ranks are here.
dist.barrier()
gradients = dist.new_group(timeout=timedelta(seconds=10))

batches = int(sys.argv[1])
if "drop_last" in sys.argv:
    batches -= batches % ranks
for _ in range(rank, batches, ranks):
    dist.all_reduce(torch.ones(1), group=gradients)
dist.barrier()
if rank == 0:
    print("trained")
dist.destroy_process_group()
