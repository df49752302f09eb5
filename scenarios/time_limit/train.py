"""Add up some steps, and checkpoint on Slurm's warning: train.py STEPS."""

import contextlib
import json
import signal
import sys
import time
from pathlib import Path

from slurmfault.mitigations import atomic_save, requeue

state = {"step": 0, "total": 0}
with contextlib.suppress(FileNotFoundError):
    state = json.loads(Path("checkpoint.json").read_text())
print(f"starting after step {state['step']}")


def save():
    atomic_save.save("checkpoint.json", json.dumps(state))


with requeue.on_signal(save, signals=[signal.SIGUSR1]) as safe_point:
    while state["step"] < int(sys.argv[1]):
        time.sleep(0.05)
        state["step"] += 1
        state["total"] += state["step"]
        print(f"step {state['step']} done")
        safe_point()
atomic_save.save("result.json", json.dumps(state))
