"""Use 200 MiB, and keep it for some seconds: work.py SECONDS."""

import sys
import time

table = b"x" * (200 * 2**20)
time.sleep(float(sys.argv[1]))
print(f"used {len(table) // 2**20} MiB")
