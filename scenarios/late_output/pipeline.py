"""Run a step unless its output exists, then wait for that output: pipeline.py [listing]."""

import os
import subprocess
import sys
import time

from slurmfault.mitigations import stale_read

OUTPUT = "counts.txt"

if not os.path.exists(OUTPUT):
    subprocess.run(["srun", "sh", "-c", f"echo 42 > {OUTPUT}"], check=True)

if "listing" in sys.argv:
    stale_read.wait_for(OUTPUT, timeout=1)
else:
    deadline = time.monotonic() + 1
    while not os.path.exists(OUTPUT) and time.monotonic() < deadline:
        time.sleep(0.1)
print("size", os.path.getsize(OUTPUT))
