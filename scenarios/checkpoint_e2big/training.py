"""A training loop that pickles its model at every step."""

import hashlib
import os
import pickle
from pathlib import Path

from slurmfault.mitigations import atomic_save

STEPS = 4


def save_plainly(model, path):
    with open(path, "wb") as f:
        pickle.dump(model, f)


def save_atomically(model, path):
    atomic_save.save(path, lambda file: pickle.dump(model, file))


def describe_environment():
    text = "\0".join(f"{name}={value}" for name, value in sorted(os.environ.items()))
    return f"{len(text)} bytes, sha256 {hashlib.sha256(text.encode()).hexdigest()[:12]}"


def train(seed, save, shrink_environment):
    if shrink_environment:
        os.environ.clear()
    folder = Path(f"seed_{seed}")
    folder.mkdir()
    for step in range(1, STEPS + 1):
        print(f"saving step {step} with an environment of {describe_environment()}", flush=True)
        save({"seed": seed, "step": step}, folder / f"params_{step}.pkl")
