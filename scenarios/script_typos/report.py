import os
import sys

name, cpus = os.environ["SLURM_JOB_NAME"], os.environ["SLURM_CPUS_ON_NODE"]
buffering = "unbuffered" if sys.stdout.write_through else "buffered"
print(name, f"cpus={cpus}", buffering, *sys.argv[1:])
