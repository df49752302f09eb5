import sys
from pathlib import Path

from psij import Job, JobExecutor, JobSpec, JobState
from psij.executors.batch.slurm import SlurmExecutorConfig

config = SlurmExecutorConfig(queue_polling_interval=2)  # in place of 30 seconds
work = ["-c", "sleep 4; echo 49 > out.txt"]
job = Job(JobSpec(executable="/bin/bash", arguments=work, directory=Path.cwd()))
JobExecutor.get_instance("slurm", config=config).submit(job)
try:
    status = job.wait()
except KeyboardInterrupt:
    job.cancel()
    raise
print(status)
sys.exit(status.state != JobState.COMPLETED)
