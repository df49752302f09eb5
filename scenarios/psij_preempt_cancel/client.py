"""Sleep in one job and wait for it: client.py SECONDS [--any-reason]."""

import sys

from psij import Job, JobExecutor, JobSpec
from psij.executors.batch.slurm import SlurmExecutorConfig

executor = JobExecutor.get_instance("slurm", config=SlurmExecutorConfig(queue_polling_interval=1))
if "--any-reason" in sys.argv:
    executor._get_message = str  # noqa: SLF001
job = Job(JobSpec(executable="/bin/sleep", arguments=[sys.argv[1]]))
executor.submit(job)
print("result", job.wait().state)
