"""Add up ten steps, with a checkpoint after each: train.py [in-place|atomic]."""

import contextlib
import pickle
import sys
from functools import partial
from pathlib import Path

from slurmfault.mitigations import atomic_save

state = {"step": 0, "total": 0, "weights": bytes(100_000)}
with contextlib.suppress(FileNotFoundError):
    state = pickle.loads(Path("checkpoint.pkl").read_bytes())
print(f"starting after step {state['step']}")

while state["step"] < 10:
    state["step"] += 1
    state["total"] += state["step"]
    if sys.argv[1] == "atomic":
        atomic_save.save("checkpoint.pkl", partial(pickle.dump, state))
    else:
        with open("checkpoint.pkl", "wb") as file:
            pickle.dump(state, file)
    print(f"step {state['step']} done")
print(f"total {state['total']}")
