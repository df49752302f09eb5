"""Run sbatch from an environment that only just fits, as after loading too many modules."""

import os
import sys

from slurmfault.mitigations import env_size

argv = ["sbatch", *sys.argv[1:]]
env = {**os.environ, "SETTINGS_0": "x" * 1000}
while True:
    size = env_size.measure("/usr/bin/sbatch", argv, env)
    room = size.total_limit - size.total
    if room < 200:
        break
    env[f"CLUTTER_{len(env)}"] = "x" * min(100_000, room - 100)
os.execve("/usr/bin/sbatch", argv, env)
