"""Run a submitit job, and print the states that it goes through and its result: client.py SECONDS.

Only the first attempt takes that long, so that a preemption finds it at work.
"""

import os
import sys
import time

import submitit


def work(seconds):
    print("at work", flush=True)
    if "SLURM_RESTART_COUNT" not in os.environ:
        time.sleep(seconds)
    return 42


executor = submitit.AutoExecutor(folder="logs")
executor.update_parameters(timeout_min=60)
job = executor.submit(work, float(sys.argv[1]))

# result() alone asks sacct less and less often, and so meets PREEMPTED only by chance.
states = []
while not job.done(force_check=True):
    states.append(job.state)
    time.sleep(0.5)
print("saw", *dict.fromkeys(states))
print("result", job.result())
