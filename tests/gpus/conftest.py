import pytest

# What PyTorch does to a GPU, for tests that need no PyTorch: hold.py CUDA_NUMBER MEGABYTES
HOLD = """
import signal, sys
from slurmfault_gpus import driver, record

slot = record.Record().claim(driver.visible()[int(sys.argv[1])])
print("granted" if slot.grow(int(sys.argv[2]) << 20) else "refused", flush=True)
while "briefly" not in sys.argv:
    signal.pause()
"""


@pytest.fixture
def hold(fault_cluster, script):
    """Start a job with one GPU, which keeps that much of its memory."""
    fault_cluster.write_text("hold.py", HOLD)

    def hold(megabytes, *options):
        job = script(f"exec python3 hold.py 0 {megabytes}", "--gres=gpu:1", "-w", "c1", *options)
        return job.wait_for(output="granted")

    return hold


@pytest.fixture
def query(fault_cluster):
    """One field of each of c1's GPUs, as staff see them."""

    def query(field):
        command = f"nvidia-smi --query-gpu={field} --format=csv,noheader,nounits"
        return fault_cluster.run(command, on="c1").stdout.splitlines()

    return query
