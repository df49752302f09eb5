"""Work through five cases, sampling the load before each. With --resume, save each on its own."""

import json
import os
import sys

import psutil

from slurmfault.mitigations import atomic_save

resume = "--resume" in sys.argv
results = []
for case in range(1, 6):
    saved = f"case-{case}.json"
    if resume and os.path.exists(saved):
        with open(saved) as file:
            results.append(json.load(file))
        print(f"case {case} skipped")
        continue
    psutil.cpu_times()
    results.append(case**2)
    if resume:
        atomic_save.save(saved, json.dumps(results[-1]))
    print(f"case {case} done")
atomic_save.save("results.json", json.dumps(results))
