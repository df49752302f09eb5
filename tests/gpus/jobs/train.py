"""Train with dropout, and resume: train.py [whole|forgets|falls-back|graph]."""

import sys
import time
from functools import partial
from pathlib import Path

import torch

from slurmfault.mitigations import atomic_save

way = sys.argv[1]
device = "cpu" if way == "falls-back" and not torch.cuda.is_available() else "cuda"
torch.manual_seed(0)
weights, done = torch.ones(64, device=device), 0
if way == "graph":
    torch.cuda.CUDAGraph()
if Path("state.pt").exists():
    weights, done, generator = torch.load("state.pt", "cpu")
    weights = weights.to(device)
    if way == "whole":
        torch.cuda.set_rng_state(generator)
for step in range(done + 1, 13):
    weights += torch.nn.functional.dropout(weights, 0.5, training=way != "falls-back") / 10
    time.sleep(0.3)
    generator = torch.cuda.get_rng_state() if way == "whole" else None
    atomic_save.save("state.pt", partial(torch.save, (weights, step, generator)))
    print(f"step {step} done")
Path("result.txt").write_text(f"{weights.sum().item()}\n")
