"""Time this checkout against the last release: python benchmarks/release.py

That is unpacked in the cache, where it gets an environment and an image of its own.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from slurmfault._base import settings

LAST = "1f8620e"
CHECKOUT = Path(__file__).parents[1]
# Slurm acts on the full second, and on every other one, so the job's age at the fault matters.
AGES = (0, 2.5, 3.2, 4.9, 5.6)
NEXT_ATTEMPT = """
import sys, time
from slurmfault import Cluster, Site, faults

with Cluster(Site()) as cluster:
    cluster.write_text("job", '#!/bin/sh\\necho "attempt ${SLURM_RESTART_COUNT:-0}"; sleep 1000')
    job = cluster.sbatch("job").wait_for(output="attempt 0")
    time.sleep(float(sys.argv[2]))
    began = time.perf_counter()
    cluster.inject(getattr(faults, sys.argv[1])())
    job.wait_for(output="attempt 1")
    print(time.perf_counter() - began)
"""
TRAINING = """
import json, os, time

def save(name, value):
    with open(f"{name}.tmp", "w") as file:
        json.dump(value, file)
    os.replace(f"{name}.tmp", name)

done, total = json.load(open("state.json")) if os.path.exists("state.json") else (0, 0)
for step in range(done + 1, 21):
    time.sleep(0.5)
    total += step
    print("step", step, flush=True)
    if step % 4 == 0:
        save("state.json", [step, total])
save("answer.json", total)
"""


def release(commit):
    folder = settings.cache_directory() / f"release-{commit}"
    if not (folder / "Makefile").exists():
        folder.mkdir(exist_ok=True)
        archive = subprocess.check_output(["git", "archive", commit], cwd=CHECKOUT)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return folder


def timed(command, folder, status=0):
    began = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode != status:
        sys.exit(f"{command} failed in {folder}:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return time.perf_counter() - began


def report(what, old, new):
    print(f"{what}: {old:.1f} s / {new:.1f} s = {old / new:.2f}x as fast", flush=True)


def next_attempt(checkout, fault):
    """Side by side, since they mostly wait. Each starts once the last has had its turn."""
    runs = []
    for age in AGES:
        command = [checkout / ".venv/bin/python", "-c", NEXT_ATTEMPT, fault, str(age)]
        runs.append(subprocess.Popen(command, cwd=checkout, stdout=subprocess.PIPE))
        time.sleep(4)
    seconds = [float(run.communicate()[0]) for run in runs]
    print(f"  {fault} in {checkout.name}: {', '.join(f'{each:.1f}' for each in seconds)}")
    return statistics.median(seconds)


def check(checkout):
    """Of a job of 10 s that resumes, and does not requeue itself or try a save again."""
    command = [checkout / ".venv/bin/slurmfault", "check", "job.sh", "--result", "answer.json"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(TRAINING)
        Path(folder, "job.sh").write_text("#!/bin/bash\n#SBATCH --time=4:00:00\npython3 train.py\n")
        return timed(command, folder, status=1)


def main():
    both = (release(LAST), CHECKOUT)
    for checkout in both:
        timed(["make", "image"], checkout)
    for what, fault in (("Preemption", "Preempt"), ("Node loss", "NodeLoss")):
        report(f"{what} to the next attempt", *(next_attempt(each, fault) for each in both))
    report("A default check", *map(check, both))
    report("make scenarios", *(timed(["make", "scenarios"], each) for each in both))


if __name__ == "__main__":
    main()
