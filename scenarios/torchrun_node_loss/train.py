"""Data-parallel training, in which rank 0 saves after each step: train.py [in-place|atomic]."""

import sys
import time
from functools import partial
from pathlib import Path

import torch
import torch.distributed as dist

from slurmfault.mitigations import atomic_save

dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
model, done = torch.nn.Linear(200, 200), 0
if Path("model.pt").exists():
    done, weights = torch.load("model.pt")
    model.load_state_dict(weights)
print(f"rank {rank} of {dist.get_world_size()} starts after step {done}\n", end="")

parallel = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(parallel.parameters(), lr=0.1)
for step in range(done + 1, 9):
    time.sleep(0.3)  # stands for a real model's work
    batch = torch.rand(4, 200, generator=torch.Generator().manual_seed(2 * step + rank))
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(parallel(batch), batch).backward()
    optimizer.step()
    if rank == 0:
        state = step, model.state_dict()
        if sys.argv[1] == "atomic":
            atomic_save.save("model.pt", partial(torch.save, state))
        else:
            torch.save(state, "model.pt")
        print(f"step {step} done")
if rank == 0:
    Path("weights.txt").write_text(f"{model.weight.sum().item():.4f}\n")
dist.barrier()
dist.destroy_process_group()
