"""Saves only when it is warned, takes its time over that, and then exits as if all were well."""

import signal
import sys
import time
from pathlib import Path

saved, warnings = Path("saved.txt"), []
signal.signal(signal.SIGUSR1, lambda *_: warnings.append(True))
for step in range(int(saved.read_text()) + 1 if saved.exists() else 1, 13):
    time.sleep(0.1)
    print(f"step {step}", flush=True)
    if warnings:
        time.sleep(0.3)
        saved.write_text(str(step))
        sys.exit()
Path("total.txt").write_text("12\n")
