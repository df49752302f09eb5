"""Run 100 iterations, with checkpoints: train.py [plain|empty-cache|on-cpu]."""

import contextlib
import sys
from pathlib import Path

import torch
from runstats import Meter

from slurmfault.mitigations import atomic_save

way = sys.argv[1]
done = 0
with contextlib.suppress(FileNotFoundError):
    done = int(Path("checkpoint.txt").read_text())

weights = torch.ones(1024, device="cuda", requires_grad=True)
meter = Meter()
for iteration in range(done + 1, 101):
    batch = torch.randn(1024, 1024, device="cuda")
    (batch @ weights).square().mean().backward()
    meter.add(batch.cpu() if way == "on-cpu" else batch)
    if way == "empty-cache":
        torch.cuda.empty_cache()
    atomic_save.save("checkpoint.txt", str(iteration))
    print(f"iteration {iteration} done")
