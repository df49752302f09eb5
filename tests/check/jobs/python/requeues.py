"""When it is warned, it saves, requeues its own job and waits to be stopped."""

import os
import signal
import subprocess
import time
from pathlib import Path

saved, warnings = Path("saved.txt"), []
signal.signal(signal.SIGUSR1, lambda *_: warnings.append(True))
for step in range(int(saved.read_text()) + 1 if saved.exists() else 1, 13):
    time.sleep(0.1)
    print(f"step {step}", flush=True)
    if warnings:
        saved.write_text(str(step))
        subprocess.run(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]], check=True)
        signal.pause()
Path("answer.txt").write_text("12\n")
