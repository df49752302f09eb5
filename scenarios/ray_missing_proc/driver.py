"""Run each case on every Ray node, and save one result per case."""

import json
import os
import socket
import sys
import time

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from slurmfault.mitigations import atomic_save

CASES = 3


@ray.remote(max_calls=1)  # a new worker for each task, as is usual for tasks that use a GPU
def solve(case):
    import psutil

    return {"node": socket.gethostname(), "answer": case**2, "cpu": psutil.cpu_times().user}


def run_everywhere(case):
    nodes = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in ray.nodes()]
    tasks = [solve.options(scheduling_strategy=node).remote(case) for node in nodes]
    ray.wait(tasks, num_returns=len(tasks))
    return ray.get(tasks)


ray.init(_node_ip_address=sys.argv[1])
# `ray start` reports success before its node has joined: it waits for any node with its socket's
# path, and the head has the same.
while len(ray.nodes()) < int(os.environ["SLURM_JOB_NUM_NODES"]):
    time.sleep(0.1)
for case in range(1, CASES + 1):
    path = f"results/case_{case}.json"
    if os.path.exists(path):
        print(f"case {case} was already done")
        continue
    atomic_save.save(path, json.dumps(run_everywhere(case)))
    print(f"case {case} done")
    while os.path.exists("/tmp/pause"):  # lets a test act between two cases
        time.sleep(0.1)
