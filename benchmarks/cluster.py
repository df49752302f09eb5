"""Time the cluster's start, reset, jobs and growth: python benchmarks/cluster.py"""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from slurmfault import Cluster, Site, faults
from slurmfault._hosts import engine, images
from slurmfault._site import releases
from slurmfault._site.image import Image

ROUNDS = 5
JOB = "#!/bin/sh\n"
TIGHT_POLL = """
id=$(sbatch --parsable job.sh)
until [ "$(squeue -h -t all -j $id -o %T)" = COMPLETED ]; do :; done
"""

client = engine.connect()
image = images.ensure(client, Image(releases.choose(None)))


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def report(what, ours, against, target, unit="s"):
    print(f"{what}: {ours:.2f} {unit} / {against:.2f} {unit} = {ours / against:.2f}x ({target})")


def idle_containers():
    """Started all at once and without a network, as the cluster's are: the fastest way there is."""

    def start(_):
        options = {"labels": {"slurmfault": "benchmark"}, "network_disabled": True}
        started.append(client.containers.run(image, entrypoint="sleep 60", detach=True, **options))

    started = []
    try:
        with ThreadPoolExecutor(4) as pool:
            return timed(lambda: list(pool.map(start, range(4))))
    finally:
        for container in started:
            container.remove(force=True)


def usage(cluster):
    """Memory in MB without the page cache, and processor seconds so far, of all its hosts."""
    label = {"label": f"slurmfault={cluster._instance.name}"}
    memory = seconds = 0
    for container in client.containers.list(filters=label):
        stats = container.stats(stream=False, one_shot=True)
        counts = stats["memory_stats"]["stats"]
        names = ("total_rss", "total_shmem", "anon", "shmem")
        memory += sum(counts.get(name, 0) for name in names[: 2 if "total_rss" in counts else 4])
        seconds += stats["cpu_stats"]["cpu_usage"]["total_usage"] / 1e9
    return memory / 1e6, seconds


def start_and_reset():
    troubles = {
        "a job": None,
        "a moved clock": faults.TimeLimit(),
        "a lost node": faults.NodeLoss(),
        "a stopped daemon": faults.Outage("slurmctld"),
    }
    idle, starts, resets = [], [], {name: [] for name in troubles}
    for _ in range(ROUNDS):
        idle.append(idle_containers())
        began = time.perf_counter()
        with Cluster(Site()) as cluster:
            starts.append(time.perf_counter() - began)
            for name, fault in troubles.items():
                cluster.write_text("job.sh", f"{JOB}echo up; sleep 600")
                cluster.sbatch("job.sh", "--time=10").wait_for(output="up")
                if fault:
                    cluster.inject(fault)
                resets[name].append(timed(cluster._instance.reset))
    start = statistics.median(starts)
    report("Start / idle containers", start, statistics.median(idle), "at most 2x")
    for name, times in resets.items():
        report(f"Reset after {name} / start", statistics.median(times), start, "at most 0.4x")


def imported_site():
    def start(site):
        began = time.perf_counter()
        with Cluster(site):
            return time.perf_counter() - began

    path = Path(__file__).parents[1] / "tests/sites/examples/slurm.conf"
    print(f"Import of 10,000 nodes: {timed(lambda: Site.from_slurm(path)):.2f} s")
    times = [(start(Site.from_slurm(path)), start(Site())) for _ in range(ROUNDS)]
    report(
        "Start of that site / the default",
        *map(statistics.median, zip(*times, strict=True)),
        "at most 3x",
    )


def trivial_job_and_idling():
    with Cluster(Site()) as cluster:
        time.sleep(3)
        before = usage(cluster)[1]
        time.sleep(20)
        memory, after = usage(cluster)
        share = (after - before) / 20
        print(f"Idle: {memory:.0f} MB (under 300), {share:.1%} of a core (under 5%)")

        cluster.write_text("job.sh", JOB)
        ways = [lambda: cluster.sbatch("job.sh").wait(), lambda: cluster.run(TIGHT_POLL)]
        times = [[], []]
        for step in range(20):
            for way, taken in zip(ways, times, strict=True):
                # Slurm schedules on the full second, so both ways get the same offsets from it.
                time.sleep((step / 20 - time.time()) % 1)
                taken.append(timed(way))
        report("Trivial job, API / tight poll", *map(statistics.mean, times), "at most 1.2x")


def growth():
    def nodes(count):
        began = time.perf_counter()
        with Cluster(Site(nodes=count)) as cluster:
            cluster.write_text("job.sh", f"{JOB}srun true")
            assert cluster.sbatch("job.sh", f"--nodes={count}").wait().state == "COMPLETED"
            return time.perf_counter() - began, usage(cluster)[0]

    def tasks(count):
        with Cluster(Site()) as cluster:
            cluster.write_text("job.sh", JOB)
            began = time.perf_counter()
            array = cluster.sbatch("job.sh", f"--array=1-{count}").wait(timeout=900)
            seconds = time.perf_counter() - began
            assert (array.state, len(array.tasks)) == ("COMPLETED", count)
            return seconds, usage(cluster)[0]

    for what, measure, few in (("20 nodes / 2", nodes, 2), ("960 tasks / 96", tasks, 96)):
        small, large = measure(few), measure(10 * few)
        report(f"{what}, time", large[0], small[0], "at most 10x")
        report(f"{what}, memory afterwards", large[1], small[1], "at most 10x", "MB")


if __name__ == "__main__":
    start_and_reset()
    imported_site()
    trivial_job_and_idling()
    growth()
