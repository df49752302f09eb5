"""Run one job and wait for it: client.py [--know-oom]."""

import sys

from psij import Job, JobExecutor, JobSpec
from psij.executors.batch.slurm import SlurmExecutorConfig

executor = JobExecutor.get_instance("slurm", config=SlurmExecutorConfig(queue_polling_interval=1))
if "--know-oom" in sys.argv:
    executor._REASONS_MAP["OutOfMemory"] = "The job ran out of memory."  # noqa: SLF001
job = Job(JobSpec(executable="/bin/true"))
executor.submit(job)
print("result", job.wait().state)
