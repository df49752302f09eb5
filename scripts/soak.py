"""Run the scenarios that need no third-party software again and again, to find races.

Each round has its own random order and two workers. Every third one competes with a busy loop
on each core. The evidence of a round that fails stays in artifacts/soak/.
"""

import argparse
import contextlib
import os
import shutil
import subprocess
import sys

BUSY = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: pass"


def run_round(number: int, *, loaded: bool) -> bool:
    evidence = f"artifacts/soak/round-{number}"
    marks = "not third_party and not heavy"
    command = [sys.executable, "-m", "pytest", "scenarios", "-q", "-n2", "-m", marks]
    command += ["--random-order-bucket=global", f"--random-order-seed={number}"]
    with contextlib.ExitStack() as stack:
        for _ in range((os.cpu_count() or 1) if loaded else 0):
            stack.callback(subprocess.Popen([sys.executable, "-c", BUSY]).kill)
        passed = subprocess.call([*command, f"--slurmfault-artifacts={evidence}"]) == 0
    if passed:
        shutil.rmtree(evidence)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--first", type=int, default=1, help="a round's number fixes its order")
    options = parser.parse_args()
    rounds, last = options.rounds, options.first + options.rounds - 1
    failed = []
    for number in range(options.first, last + 1):
        loaded = number % 3 == 1
        print(f"Round {number} of {last}{', under load' if loaded else ''}", flush=True)
        if not run_round(number, loaded=loaded):
            failed.append(number)
    print(f"{rounds - len(failed)} of {rounds} rounds passed. Failed: {failed or 'none'}.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
