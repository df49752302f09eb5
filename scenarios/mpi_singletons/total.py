"""Add up a share of the numbers on each rank."""

import os

from mpi4py import MPI

world = MPI.COMM_WORLD
total = world.allreduce(world.rank + 1)
os.write(1, f"rank {world.rank} of {world.size}: total {total}\n".encode())
