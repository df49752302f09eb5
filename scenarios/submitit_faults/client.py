"""Count in a submitit job that can checkpoint: client.py STEPS [--ask-squeue]."""

import subprocess
import sys
import time

import submitit


class Counter(submitit.helpers.Checkpointable):
    step = 0

    def __call__(self, steps):
        print(f"starting after step {self.step}", flush=True)
        while self.step < steps:
            time.sleep(0.2)
            self.step += 1
            print(f"step {self.step} done", flush=True)
        return self.step


def may_still_run(job):
    """squeue lists a job while it waits, runs or is suspended, and no longer."""
    command = ["squeue", "--me", "--noheader", "--format=%i"]
    return job.job_id in subprocess.check_output(command, text=True).split()


executor = submitit.AutoExecutor(folder="logs")
executor.update_parameters(timeout_min=60)
job = executor.submit(Counter(), int(sys.argv[1]))

if "--ask-squeue" in sys.argv:
    while may_still_run(job):
        time.sleep(0.5)
    if not job.paths.result_pickle.exists():
        sys.exit(f"job {job.job_id} left the queue with no result")
else:
    # As result() does, but without its ever longer pauses between polls.
    while not job.done(force_check=True):
        print("waiting:", job.state, flush=True)
        time.sleep(0.5)
print("result", job.result())
