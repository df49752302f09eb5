"""Add 1 to a field ten times, and save it after each: simulate.py [flush|fsync|atomic]."""

import os
import sys
import time
from pathlib import Path

import h5py
import numpy as np

from slurmfault.mitigations import atomic_save

way, field, done = sys.argv[1], np.zeros(20_000), 0
if Path("state.h5").exists():
    with h5py.File("state.h5") as old:
        field, done = old["field"][:], old.attrs["step"]
print(f"starting after step {done}")


def store(file):
    file.require_dataset("field", field.shape, field.dtype)[:] = field
    file.attrs["step"] = step


def write_new(path):
    with h5py.File(path, "w") as file:
        store(file)


kept_open = None if way == "atomic" else h5py.File("state.h5", "a")
for step in range(done + 1, 11):
    time.sleep(0.2)  # stands for a real solver's work
    field += 1
    if way == "atomic":
        atomic_save.save_path("state.h5", write_new)
    else:
        store(kept_open)
        kept_open.flush()
    if way == "fsync":
        os.fsync(kept_open.id.get_vfd_handle())
    print(f"step {step} done")
Path("range.txt").write_text(f"{field.min():g} to {field.max():g}\n")
