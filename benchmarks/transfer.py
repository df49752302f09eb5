"""What `run` costs for a large folder, and for many files: python benchmarks/transfer.py"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from slurmfault import Site
from slurmfault._cluster.instance import Instance
from slurmfault._site import releases

FILES, SMALL_MB, LARGE_MB = 50_000, 95, 950
SLURMFAULT = Path(sys.executable).with_name("slurmfault")


def run(folder, *arguments):
    """Its seconds, and its peak memory in MB."""
    began = time.perf_counter()
    process = subprocess.Popen([SLURMFAULT, "run", *arguments], cwd=folder)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0
    return time.perf_counter() - began, usage.ru_maxrss >> 10


def memory(folder, megabytes):
    with (folder / "data").open("wb") as file:
        for _ in range(megabytes):
            file.write(os.urandom(1 << 20))
    (folder / "out").touch()
    return run(folder, "--download", "out", "--", "sh", "-c", "wc -c < data > out")[1]


def with_docker(folder):
    """Into the volume behind the shared filesystem, and out of it."""
    cluster = Instance(Site(), releases.choose(None))
    cluster.start()
    try:
        listing = ["docker", "ps", "--quiet", "--filter", f"name={cluster.name}"]
        there = f"{subprocess.check_output(listing, text=True).split()[0]}:/srv/cluster/copied"
        began = time.perf_counter()
        subprocess.run(["docker", "cp", "--quiet", folder / "in", there], check=True)
        subprocess.run(["docker", "cp", "--quiet", there, folder / "copied"], check=True)
        return time.perf_counter() - began
    finally:
        cluster.stop()


def many_files(folder):
    for number in range(FILES):
        path = folder / "in" / str(number // 500) / f"{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{number}\n" * 20)
    (folder / "empty").mkdir()
    start = run(folder / "empty", "--", "true")[0]
    ours = run(folder, "--download", "out", "--", "mv", "in", "out")[0] - start
    assert sum(1 for _ in (folder / "out").glob("*/*")) == FILES
    theirs = with_docker(folder)
    print(f"{FILES} files in and out, against docker cp: {ours:.1f} s / {theirs:.1f} s", end="")
    print(f" = {ours / theirs:.1f}x (3x)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        small, large = (memory(Path(temporary), size) for size in (SMALL_MB, LARGE_MB))
    print(f"Memory with {LARGE_MB} MB, against {SMALL_MB}: {large} MB / {small} MB", flush=True)
    with tempfile.TemporaryDirectory() as temporary:
        many_files(Path(temporary))
