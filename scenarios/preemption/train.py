"""Add up twenty steps, resuming from a checkpoint: train.py [never|each-step|on-signal]."""

import contextlib
import json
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


def train(after_each_step):
    while state["step"] < 20:
        time.sleep(0.05)
        state["step"] += 1
        state["total"] += state["step"]
        after_each_step()
        print(f"step {state['step']} done")


if sys.argv[1] == "on-signal":
    with requeue.on_signal(save) as safe_point:
        train(safe_point)
else:
    train(save if sys.argv[1] == "each-step" else lambda: None)
save()  # so that a further attempt has nothing left to do
atomic_save.save("result.json", json.dumps(state))
