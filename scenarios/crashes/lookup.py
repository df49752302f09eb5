"""Map a table into memory, and read it after the file `go` appears."""

import mmap
import os
import sys
import time

with open(sys.argv[1], "rb") as file:
    table = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
print("mapped", flush=True)
while "go" not in os.listdir():
    time.sleep(0.05)
print("last entry", table[-1:].decode())
