"""Add up ten steps, with a checkpoint after each: train.py [newest|catching|checksums]."""

import contextlib
import pickle
import sys
from pathlib import Path

from slurmfault.mitigations import atomic_save


def load(way):
    if way == "checksums":
        folders = filter(None, [atomic_save.latest("checkpoints")])
    else:
        folders = sorted(Path().glob("checkpoints/saved.*"), reverse=True)
    for folder in folders:
        with contextlib.suppress(Exception if way == "catching" else ()):
            return pickle.loads((folder / "model.pkl").read_bytes())
    return 0, bytes(1000)


def write(folder):
    (folder / "model.pkl").write_bytes(pickle.dumps((step, weights)))


step, weights = load(sys.argv[1])
print(f"starting after step {step}")
while step < 10:
    step += 1
    weights = bytes(weight + step for weight in weights)
    atomic_save.save_folder("checkpoints", write)
    print(f"step {step} done")
print(f"total {sum(weights)}")
