import time
from pathlib import Path

import pydra


@pydra.mark.task
def square(number):
    time.sleep(4)
    return number**2


task = square(number=7, cache_dir=Path("cache").absolute())
with pydra.Submitter(plugin="slurm") as submitter:
    submitter(task)
Path("out.txt").write_text(f"{task.result().output.out}\n")
