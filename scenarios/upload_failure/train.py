"""Do ten steps, then deliver the result: train.py [upload|retry-at-once|save]."""

import json
import sys

from upload import upload

from slurmfault.mitigations import atomic_save

total = 0
for step in range(1, 11):
    total += step
    print(f"step {step} done")
result = json.dumps({"total": total})

if sys.argv[1] == "save":
    atomic_save.save("result.json", result)
else:
    upload(result, attempts=3 if sys.argv[1] == "retry-at-once" else 1)
