"""Time life-cycle faults against Slurm's own pace: python benchmarks/faults.py

The stock timers are waited out side by side, which takes about ten minutes.
"""

import time
from concurrent.futures import ThreadPoolExecutor

from slurmfault import Cluster, Site, faults
from slurmfault._site.slurm_conf import shortened_timers

JOB = """#!/bin/bash
trap : USR1
echo "attempt ${SLURM_RESTART_COUNT:-0}"
while :; do sleep 1000 & wait; done
"""
SUMS = "python3 -c 'import timeit; print(timeit.timeit(lambda: sum(range(10**6)), number=100))'"
READ_THE_TIME = "python3 -m timeit -r 15 -u nsec -s 'from time import time' 'time()'"


def stock_site():
    config = {}
    for timer in shortened_timers(Site()):
        key, _, parameter = timer.name.partition("=")
        value = f"{parameter}={timer.stock}" if parameter else str(timer.stock)
        config[key] = f"{config[key]},{value}" if key in config else value
    return Site(config=config)


def seconds(site, fault, *options, until_next_attempt=False):
    """From the fault to the next attempt's first line, or to the job's TIMEOUT."""
    with Cluster(site) as cluster:
        cluster.write_text("job.sh", JOB)
        job = cluster.sbatch("job.sh", *options).wait_for(output="attempt 0")
        began = time.perf_counter()
        if fault:
            cluster.inject(fault)
        if until_next_attempt:
            job.wait_for(output="attempt 1", timeout=1200)
        else:
            assert job.wait(timeout=200).state == "TIMEOUT"
        return time.perf_counter() - began


def report(what, slow, fast, target):
    print(f"{what}: {slow:.1f} s / {fast:.1f} s = {slow / fast:.1f}x faster ({target})", flush=True)


def cost_of_the_clock():
    def nanoseconds():
        return float(cluster.run(READ_THE_TIME).stdout.split(": ")[1].split()[0])

    with Cluster(Site()) as cluster:
        cluster.write_text("job.sh", JOB)
        cluster.inject(faults.TimeLimit(), job=cluster.sbatch("job.sh", "--time=48:00:00"))
        moved = nanoseconds()
        cluster.run("rm /etc/ld.so.preload", user="root")
        plain = nanoseconds()
    print(
        f"time.time(), moved clock / none: {moved:.0f} ns / {plain:.0f} ns = {moved / plain:.2f}x"
    )


def slow_node():
    def seconds_of_sums():
        return float(cluster.run(f"srun -w c1 {SUMS}").stdout)

    with Cluster(Site()) as cluster:
        usual = min(seconds_of_sums() for _ in range(3))
        for factor in (1.5, 4, 10):
            injection = cluster.inject(faults.SlowNode(factor, "c1"))
            print(f"SlowNode({factor}) / none: {seconds_of_sums() / usual:.2f}x", flush=True)
            injection.heal()


def main():
    slow_node()
    cost_of_the_clock()
    requeuing = {"Preemption": faults.Preempt(), "Node loss": faults.NodeLoss()}
    with ThreadPoolExecutor() as pool:
        stock = {
            name: pool.submit(seconds, stock_site(), fault, until_next_attempt=True)
            for name, fault in requeuing.items()
        }
        waited = seconds(Site(), None, "--time=1")
        for what, options in (("", []), (" with a warning", ["--signal=B:USR1@90"])):
            jumped = seconds(Site(), faults.TimeLimit(), "--time=48:00:00", *options)
            report(f"--time=1 waited out / 48 hours{what}", waited, jumped, "at least 15x")
        for name, fault in requeuing.items():
            ours = seconds(Site(), fault, until_next_attempt=True)
            report(f"{name}, stock timers / ours", stock[name].result(), ours, "at least 10x")


if __name__ == "__main__":
    main()
