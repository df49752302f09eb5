"""What recording costs a job, and how a check grows with it: python benchmarks/check.py"""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from slurmfault import Cluster
from slurmfault._check.checker import Checker
from slurmfault._trials.request import Request

JOB = """
import os, sys
lines, saves, files = map(int, sys.argv[1:])
done = int(open("state").read()) if os.path.exists("state") else 0
os.makedirs("parts", exist_ok=True)
for step in range(done + 1, lines + 1):
    print("step", step, flush=True)
    if step % (lines // files) == 0:
        with open(f"parts/{step}", "w") as file:
            file.write(str(step))
    if step % (lines // saves) == 0:
        with open("state.tmp", "w") as file:
            file.write(str(step))
        os.replace("state.tmp", "state")
with open("answer", "w") as file:
    file.write("done")
"""
SCRIPT = "#!/bin/bash\nTIMEFORMAT=%R\ntime python3 job.py {} {} {}\n"
BUSY = (20_000, 1000, 10)
GROWTH = {
    "lines": ((5000, 20, 20), (50_000, 20, 20)),
    "saves": ((4000, 400, 20), (4000, 4000, 20)),
    "files": ((4000, 20, 400), (4000, 20, 4000)),
}
ROUNDS = 5


def checker(folder, size):
    (folder / "job.py").write_text(JOB)
    (folder / "job.sh").write_text(SCRIPT.format(*size))
    request = Request(command=["sbatch", "job.sh"], folder=folder, results=["answer", "parts"])
    return Checker(request, None)


def tracing(folder):
    """By turns, and by the job's own stopwatch."""
    plain, traced = [], []
    with checker(folder, BUSY) as check, Cluster() as cluster:
        for _ in range(ROUNDS):
            cluster.run("rm -rf ./*")
            cluster.upload(folder / "job.py", folder / "job.sh")
            plain.append(float(cluster.sbatch("job.sh").wait().output.split()[-1]))
            traced.append(float(check.run(lambda trial: None).jobs[0].outputs[0].split()[-1]))
    old, new = map(statistics.median, (plain, traced))
    print(f"A traced run against a plain one: {new:.2f} s / {old:.2f} s = {new / old:.2f}x (1.5x)")


def cost(size):
    """Of this process alone, for the clean runs and two trials."""
    with tempfile.TemporaryDirectory() as folder, checker(Path(folder), size) as check:
        verdicts = [check.trial(fault).verdict for fault in ("preempt", "kill-mid-write")]
    return time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10, verdicts


def growth():
    for name, sizes in GROWTH.items():
        command = ([sys.executable, __file__, json.dumps(size)] for size in sizes)
        small, large = (json.loads(subprocess.check_output(each)) for each in command)
        seconds, memory = (
            f"{large[i]:.0f} / {small[i]:.0f} {unit} = {large[i] / small[i]:.1f}x"
            for i, unit in enumerate(("s", "MB"))
        )
        print(f"Ten times the {name}: {seconds}, {memory} (10x), {small[2] + large[2]}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(cost(json.loads(sys.argv[1]))))
    else:
        with tempfile.TemporaryDirectory() as temporary:
            tracing(Path(temporary))
        growth()
