"""Steps of equal work on each rank. With "probe", one step, and the names of the slow nodes."""

import sys
import time
from pathlib import Path

from mpi4py import MPI

world = MPI.COMM_WORLD


def clock():
    """Without waits for a processor, which only tell of other programs."""
    return time.monotonic() - int(Path("/proc/self/schedstat").read_text().split()[1]) / 1e9


def step():
    """The nodes that took several times as long as the quickest."""
    began, used = clock(), time.process_time()
    while time.process_time() < used + 0.3:
        sum(range(10_000))
    seconds = dict(world.allgather((MPI.Get_processor_name(), clock() - began)))
    return [node for node, own in seconds.items() if own > 4 * min(seconds.values())]


if sys.argv[1:] == ["probe"]:
    if (slow := step()) and world.rank == 0:
        print(",".join(slow))
else:
    for number in range(1, 4):
        slow = step()
        if world.rank == 0:
            print(f"step {number} waited for {slow}", flush=True)
