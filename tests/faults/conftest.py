import pytest

STEPS = """
import os, signal, sys, time

def report(number, _):
    print(signal.Signals(number).name, "at", time.time() - began)
    if "requeue" in sys.argv:
        os.system("scontrol requeue $SLURM_JOB_ID")

began = time.time()
signal.signal(signal.SIGUSR1, report)
if "trap" in sys.argv:
    signal.signal(signal.SIGTERM, report)
for step in range(1, 6):
    print("step", step)
    while step == 3 and "linger" in sys.argv and not os.environ.get("SLURM_RESTART_COUNT"):
        signal.pause()
"""


@pytest.fixture
def submit(fault_cluster):
    """Submit a job of five instant steps.

    `habits` may hold: linger (the first attempt stays in step 3), trap (it survives SIGTERM),
    and requeue (it requeues itself at a signal).
    """

    def submit(*options, habits="", launcher="exec"):
        fault_cluster.write_text("steps.py", STEPS)
        fault_cluster.write_text(
            "steps.sh", f"#!/bin/bash\n{launcher} python3 -u steps.py {habits}\n"
        )
        return fault_cluster.sbatch("steps.sh", *options)

    return submit
