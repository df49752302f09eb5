"""Merge sorted shards, which needs all of them open at once: merge.py SHARDS."""

import heapq
import sys
import tempfile
from pathlib import Path

with tempfile.TemporaryDirectory() as folder:
    paths = [Path(folder, f"shard{n}") for n in range(int(sys.argv[1]))]
    for n, path in enumerate(paths):
        path.write_text(f"{n}\n")
    print("merged", len(list(heapq.merge(*map(Path.open, paths)))))
