"""Hand 140,000 bytes of settings to a child program, in the way that the argument names."""

import os
import subprocess
import sys

from slurmfault.mitigations import env_size

way = sys.argv[1]
os.environ["SETTINGS_0"] = "x" * 140_000

with open("checkpoint.txt", "w") as checkpoint:
    checkpoint.write("saved")

if way == "shell":
    subprocess.run("python3 count.py", shell=True, check=True)
elif way == "no-shell":
    subprocess.run(["python3", "count.py"], shell=False, check=True)
elif way == "file":
    subprocess.run(["python3", "count.py"], env=env_size.spill(os.environ, "spilled"), check=True)
