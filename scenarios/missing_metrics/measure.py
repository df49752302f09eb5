"""Run a command, and save what the kernel counted for it: measure.py FILE COMMAND..."""

import json
import resource
import subprocess
import sys

from slurmfault.mitigations import atomic_save

status = subprocess.call(sys.argv[2:])
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
metrics = {"peak_mib": usage.ru_maxrss / 1024, "cpu_seconds": usage.ru_utime + usage.ru_stime}
atomic_save.save(sys.argv[1], json.dumps(metrics))
sys.exit(status if status >= 0 else 128 - status)
