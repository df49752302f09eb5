"""Ask for one job, wait until it is submitted, and close: client.py [--cancel-by-name]."""

import subprocess
import sys
import time
import uuid

from dask_jobqueue import SLURMCluster

name = f"dask-{uuid.uuid4().hex[:8]}"
cluster = SLURMCluster(
    cores=1,
    memory="1GB",
    job_name=name,
    job_extra_directives=["--begin=now+1hour"],  # a long queue
    interface="eth0",
    scheduler_options={"dashboard": False},
)
try:
    with cluster:
        cluster.adapt(minimum_jobs=1, maximum_jobs=1)
        while not any(job.job_id for job in list(cluster.workers.values())):
            time.sleep(0.1)
finally:
    if "--cancel-by-name" in sys.argv:
        subprocess.run(["scancel", f"--name={name}"], check=True)
