"""Say what is going on, then read the data. With --flush-at-exit, flush on the way out."""

import atexit
import sys

if "--flush-at-exit" in sys.argv:
    atexit.register(sys.stdout.flush)

print("building the model")
print("loading the data")
with open("data.txt") as file:
    print(f"trained on {len(file.readlines())} records")
