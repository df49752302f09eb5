"""Time the shared filesystem against its backing store: python benchmarks/shared_filesystem.py"""

import json
import statistics

import slurmfault

# Runs on c1, as root so that it can reach the backing store.
WORKLOADS = """
import json, os, shutil, time
from pathlib import Path

ROUNDS, FILES, MEGABYTES = 9, 2000, 256
BLOCK = os.urandom(1 << 20)

def create(directory):
    for number in range(FILES):
        with open(f"{directory}/{number}", "wb") as file:
            file.write(BLOCK[:1024])
    return FILES

def stat(directory):
    for number in range(FILES):
        os.stat(f"{directory}/{number}")
    return FILES

def stat_again(directory):
    return stat(directory)

def write(directory):
    with open(f"{directory}/large", "wb") as file:
        for _ in range(MEGABYTES):
            file.write(BLOCK)
    return MEGABYTES

def read(directory):
    with open(f"{directory}/large", "rb") as file:
        while file.read(len(BLOCK)):
            pass
    return MEGABYTES

rates = {}
for _ in range(ROUNDS):
    for side, directory in [("backing", "/srv/cluster/benchmark"), ("shared", "benchmark")]:
        os.mkdir(directory)
        for workload in (create, stat, stat_again, write, read):
            start = time.perf_counter()
            rate = workload(directory) / (time.perf_counter() - start)
            rates.setdefault(workload.__name__, {}).setdefault(side, []).append(rate)
        shutil.rmtree(directory)

def daemon():
    for process in Path("/proc").glob("[0-9]*"):
        if (process / "comm").read_text().strip() == "sharedfs":
            return process

def megabytes():
    return int((daemon() / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20

def idle_nanoseconds():
    return sum(int(each.read_text().split()[0]) for each in daemon().glob("task/*/schedstat"))

memory = [megabytes()]
for number in range(100_000):
    os.mknod(str(number))
memory.append(megabytes())
before = idle_nanoseconds()
time.sleep(2)
print(json.dumps({"rates": rates, "memory": memory, "idle": (idle_nanoseconds() - before) / 2e9}))
"""

TITLES = {
    "create": "create and write 1 KiB, files/s",
    "stat": "first stat, files/s",
    "stat_again": "cached stat, files/s",
    "write": "write 256 MiB, MiB/s",
    "read": "read 256 MiB, MiB/s",
}


def main() -> None:
    with slurmfault.Cluster() as cluster:
        cluster.write_text("workloads.py", WORKLOADS)
        result = cluster.run("python3 workloads.py", on="c1", user="root", timeout=900)
    if result.returncode:
        raise SystemExit(result.stderr)
    measured = json.loads(result.stdout)
    print(f"{'':34}{'backing':>10}{'shared':>10}  time, shared / backing: median (range)")
    for name, title in TITLES.items():
        backing, shared = (measured["rates"][name][side] for side in ("backing", "shared"))
        ratios = [one / other for one, other in zip(backing, shared, strict=True)]
        print(
            f"{title:34}{statistics.median(backing):10,.0f}{statistics.median(shared):10,.0f}"
            f"  {statistics.median(ratios):.1f}x ({min(ratios):.1f} to {max(ratios):.1f})"
        )
    print("daemon's memory: {} MiB, and {} MiB with 100,000 files".format(*measured["memory"]))
    print(f"daemon's share of a core when idle: {measured['idle']:.2%}")


if __name__ == "__main__":
    main()
