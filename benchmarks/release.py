"""Time this checkout against the first release: python benchmarks/release.py

That commit is unpacked in the cache, where it gets an environment and an image of its own.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from slurmfault._base import settings

RELEASE = "4e68763"
RESULT = "/scratch/user/run1/answer.txt"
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


def release():
    folder = settings.cache_directory() / f"release-{RELEASE}"
    if not (folder / "Makefile").exists():
        folder.mkdir(exist_ok=True)
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=CHECKOUT)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return folder


def timed(command, folder, status=0):
    began = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode != status:
        sys.exit(f"{command} failed in {folder}:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return time.perf_counter() - began


def report(what, old, new, target):
    print(f"{what}: {old:.1f} s / {new:.1f} s = {old / new:.2f}x faster ({target})", flush=True)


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


def check(checkout, job):
    command = [checkout / ".venv/bin/slurmfault", "check", "train.sbatch", "--env", "EPOCHS=12"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cp", "-rT", job, folder], check=True)
        command += ["--result", RESULT, "--progress", r"epoch (\d+)"]
        return timed(command, folder, status=1)  # it survives neither disk-full nor oom


def main():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # which only one side's Makefile unsets
    both = (release(), CHECKOUT)
    for checkout in both:
        timed(["make", "image"], checkout)
    for what, fault, target in (("Preemption", "Preempt", 2.5), ("Node loss", "NodeLoss", 4)):
        seconds = [next_attempt(checkout, fault) for checkout in both]
        report(f"{what} to the next attempt", *seconds, f"at least {target}x")
    job = both[0] / "tests/check/jobs/careful"
    report("check, all ten faults", *(check(checkout, job) for checkout in both), "at least 2x")
    scenarios = (timed(["make", "scenarios"], checkout) for checkout in both)
    report("make scenarios", *scenarios, "at least 2x")


if __name__ == "__main__":
    main()
