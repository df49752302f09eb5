import time
from pathlib import Path

import submitit


def square(number):
    time.sleep(20)  # it ignores SIGTERM, so a short job would finish before SIGKILL
    return number**2


executor = submitit.SlurmExecutor(folder="logs")
executor.update_parameters(time=10)
job = executor.submit(square, 7)
try:
    Path("out.txt").write_text(f"{job.result()}\n")
except KeyboardInterrupt:
    job.cancel()
    raise
