from mpi4py import MPI

world = MPI.COMM_WORLD
message = bytes(4 << 20)
for _ in range(4):
    message = world.sendrecv(message, (world.rank + 1) % world.size)
if world.rank == 0:
    print("passed", len(message))
