"""Fill a cache under a lock, as filelock and HDF5 do: cache.py FOLDER."""

import fcntl
import sys
from pathlib import Path

entry = Path(sys.argv[1], "vocabulary.txt")
entry.parent.mkdir(exist_ok=True)
with entry.with_suffix(".lock").open("w") as lock:
    fcntl.flock(lock, fcntl.LOCK_EX)
    if not entry.exists():
        entry.write_text("a b c")
print(len(entry.read_text().split()), "words")
