"""Sum some squares on an adaptive cluster of one job: client.py TASKS PROCESSES [WORKER_ARG...]."""

import sys
import time

import dask
from dask_jobqueue import SLURMCluster
from distributed import Client


def square(number):
    print(f"squaring {number}", file=sys.stderr, flush=True)
    time.sleep(0.25)
    return number**2


# How long a worker must be gone before its job is replaced. The default is 15 seconds.
dask.config.set({"distributed.deploy.lost-worker-timeout": "1s"})
cluster = SLURMCluster(
    cores=2,
    processes=int(sys.argv[2]),
    memory="1GB",
    walltime="00:03:00",
    interface="eth0",
    worker_extra_args=sys.argv[3:],
    scheduler_options={"dashboard": False},
)
cluster.adapt(minimum_jobs=1, maximum_jobs=1)
with cluster, Client(cluster) as client:
    futures = client.map(square, range(int(sys.argv[1])))
    print("result", sum(client.gather(futures)), flush=True)
