"""Run 24 iterations of 40 MiB each, with checkpoints: train.py [plain|collect|new-meter]."""

import contextlib
import gc
import sys
from pathlib import Path

from runstats import Meter

from slurmfault.mitigations import atomic_save

way = sys.argv[1]
done = 0
with contextlib.suppress(FileNotFoundError):
    done = int(Path("checkpoint.txt").read_text())

meter = Meter()
for iteration in range(done + 1, 25):
    meter.add(b"x" * (40 * 2**20))
    if way == "collect":
        gc.collect()
    elif way == "new-meter":
        meter = Meter()
    atomic_save.save("checkpoint.txt", str(iteration))
    print(f"iteration {iteration} done")
