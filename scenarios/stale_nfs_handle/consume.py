"""Read the data set in two parts, in the way that the argument names."""

import errno
import shutil
import sys

from slurmfault.mitigations import stale_read


def load(file, tries=1):
    data = file.read(4096)
    print("working on the first part")
    stale_read.wait_for("first-part.done", timeout=120, interval=0.05)
    for left in reversed(range(tries)):
        try:
            return data + file.read()
        except OSError as error:
            if error.errno != errno.ESTALE or not left:
                raise
            print("trying again")


way = sys.argv[1]
if way == "reopen":
    data = stale_read.read("data.bin", load)
else:
    path = shutil.copy("data.bin", "/tmp") if way == "local-copy" else "data.bin"
    with open(path, "rb") as file:
        data = load(file, tries=5 if way == "same-descriptor" else 1)
print(f"read {len(data) >> 20} MiB of version {bytes(set(data)).decode()}.")
