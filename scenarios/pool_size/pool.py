"""One task for each worker, which needs 120 MB: pool.py [node|job]."""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor

workers = os.cpu_count() if sys.argv[1] == "node" else len(os.sched_getaffinity(0))
forking = multiprocessing.get_context("fork")
all_have_loaded = forking.Barrier(workers)


def task(_):
    table = b"x" * (120 << 20)
    all_have_loaded.wait()
    return len(table)


with ProcessPoolExecutor(workers, forking) as pool:
    print(len(list(pool.map(task, range(workers)))), "workers are done")
