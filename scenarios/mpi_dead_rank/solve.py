"""Rank 0 waits for a result of rank 1, which takes as long as the argument says, in seconds."""

import sys
import time

from mpi4py import MPI

world = MPI.COMM_WORLD
world.barrier()
if world.rank == 1:
    print("rank 1 is computing", flush=True)
    time.sleep(float(sys.argv[1]))
    world.send(42, dest=0)
else:
    while not world.iprobe(source=1):  # a plain recv would spin on a core
        time.sleep(0.05)
    print("result", world.recv(source=1))
