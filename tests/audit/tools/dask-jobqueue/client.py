import time
from pathlib import Path

from dask_jobqueue import SLURMCluster
from distributed import Client


def square(number):
    time.sleep(4)
    return number**2


cluster = SLURMCluster(
    cores=1,
    memory="1GB",
    walltime="00:10:00",
    interface="eth0",
    scheduler_options={"dashboard": False},
)
with cluster, Client(cluster) as client:
    cluster.adapt(minimum_jobs=1, maximum_jobs=1)
    Path("out.txt").write_text(f"{client.submit(square, 7).result()}\n")
