"""Add up ten steps over all ranks, with a checkpoint after each: sum.py [WATCHDOG_SECONDS]."""

import contextlib
import json
import sys
from pathlib import Path

from mpi4py import MPI

from slurmfault.mitigations import atomic_save, watchdog

world, checkpoint = MPI.COMM_WORLD, Path("state.json")
step, total = world.bcast(json.loads(checkpoint.read_text()) if checkpoint.exists() else (0, 0))
guard = contextlib.nullcontext(lambda: None)
if sys.argv[1:]:
    guard = watchdog.watch(float(sys.argv[1]), progress=lambda: step)

with guard as beat:
    while step < 10:
        total += world.allreduce(step + 1)
        step += 1
        if world.rank == 0:
            atomic_save.save(checkpoint, json.dumps([step, total]))
            with open("steps.log", "a") as log:
                print(f"step {step} done", file=log)
        beat()
if world.rank == 0:
    print(f"total {total}")
