"""Run a worker on each CPU. Each sizes a pool of threads as OpenBLAS does, so the two multiply."""

import os
import threading

workers = cpus = int(os.environ["SLURM_CPUS_ON_NODE"])
threads = workers * int(os.environ.get("OMP_NUM_THREADS", cpus))

print("starting", flush=True)
finished = threading.Event()
for _ in range(threads):
    threading.Thread(target=finished.wait, daemon=True).start()
print(f"{workers} workers, {threads} threads")
