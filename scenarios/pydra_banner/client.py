"""Run one task as a job: client.py [SBATCH_OPTION...]."""

import sys
from pathlib import Path

import pydra


@pydra.mark.task
def square(number):
    return number**2


task = square(number=7, cache_dir=Path("cache").absolute())
with pydra.Submitter(plugin="slurm", sbatch_args=" ".join(sys.argv[1:])) as submitter:
    submitter(task)
print("result", task.result().output.out)
