"""Pad a command to env_size's limit, then one byte more, and print what the kernel says."""

import errno
import json
import resource
import subprocess
import sys

from slurmfault.mitigations import env_size

case = json.loads(sys.argv[1])
hard = resource.getrlimit(resource.RLIMIT_STACK)[1]
resource.setrlimit(resource.RLIMIT_STACK, (case["stack_kib"] * 1024, hard))
argv = ["true", *case["arguments"]]
env = {f"V{index}": value for index, value in enumerate(case["values"])}


def measure():
    return env_size.measure("/bin/true", argv, env)


def kernel():
    try:
        subprocess.run(argv, executable="/bin/true", env=env)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "runs"


env["PAD"] = ""
if case["limit"] == "total":
    while measure().total_limit - measure().total > 100_100:
        env[f"FILL{len(env)}"] = "x" * 100_000
    env["PAD"] = "x" * (measure().total_limit - measure().total)
else:
    env["PAD"] = "x" * (measure().longest_limit - len("PAD=\0"))
at_limit = [measure().fits, kernel()]
env["PAD"] += "x"
print(json.dumps({"at_limit": at_limit, "one_more": [measure().fits, kernel()]}))
