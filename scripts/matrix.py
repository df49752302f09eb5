"""Run the scenarios on every Slurm version, and print how each did.

Arguments go to pytest. Each version's results are kept in artifacts/matrix/.
"""

import subprocess
import sys

from slurmfault._site.releases import RELEASES


def outcome(slurm: str) -> str:
    if subprocess.call([sys.executable, "-m", "slurmfault", "build", "--slurm", slurm]):
        return "not run, since its image could not be built"
    pytest = [sys.executable, "-m", "pytest", "scenarios", "--dist=worksteal", *sys.argv[1:]]
    options = [f"--slurmfault-slurm={slurm}", f"--junitxml=artifacts/matrix/{slurm}.xml"]
    return "failed" if subprocess.call([*pytest, *options]) else "passed"


if __name__ == "__main__":
    outcomes = {slurm: outcome(slurm) for slurm in RELEASES}
    print(*(f"Slurm {slurm}: {word}" for slurm, word in outcomes.items()), sep="\n")
    sys.exit(set(outcomes.values()) != {"passed"})
