"""Prints nothing, and saves only when it is told to stop."""

import signal
import sys
import time
from pathlib import Path

saved = Path("saved.txt")
step = int(saved.read_text()) if saved.exists() else 0


def stop(*_):
    saved.write_text(str(step))
    sys.exit(1)


signal.signal(signal.SIGTERM, stop)
while step < 20:
    time.sleep(0.1)
    step += 1
Path("answer.txt").write_text(f"{step}\n")
