"""A site with its proofs, and what a proof can do on its cluster."""

import re
import shlex
import time
from dataclasses import dataclass, field

from slurmfault import SubmissionRefused, faults
from slurmfault._base.deadline import Deadline
from slurmfault._protocol.requests import MoveClock


@dataclass
class ProvedSite:
    text: str
    files: dict = field(default_factory=dict)
    proofs: dict = field(default_factory=dict)
    """The keys that each function proves, as the report names them."""

    def proves(self, *keys, of=""):
        def register(proof):
            self.proofs[proof] = [f"{of} {key}".strip() for key in keys]
            return proof

        return register


def qos_table(**rows):
    """As `sacctmgr -P show qos` prints it."""
    columns = list(dict.fromkeys(key for row in rows.values() for key in row))
    lines = [[name, *(str(row.get(key, "")) for key in columns)] for name, row in rows.items()]
    return "".join("|".join(line) + "\n" for line in [["Name", *columns], *lines])


class Bench:
    def __init__(self, cluster):
        self.cluster = cluster
        cluster.write_text("hold.sh", "#!/bin/sh\necho up\nexec sleep 600\n")

    def output(self, command, **options):
        done = self.cluster.run(command, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def complaint(self, command):
        done = self.cluster.run(command)
        assert done.returncode != 0, f"{command} succeeded"
        return done.stderr

    def takes(self, accepted, *, refuses, saying):
        self.output(f"sbatch --test-only {accepted} hold.sh")
        assert re.search(saying, said := self.complaint(f"sbatch {refuses} hold.sh")), said

    def submit(self, options="", script=None):
        if script:
            self.cluster.write_text("job.sh", f"#!/bin/bash\n{script}\n")
        return self.cluster.sbatch("job.sh" if script else "hold.sh", *shlex.split(options))

    def start(self, options=""):
        return self.submit(options).wait_for(output="up", timeout=30)

    def given(self, options, *names):
        """Those variables of a job that has run."""
        return self.output(f"srun {options} printenv {' '.join(names)}").split()

    def memory(self, options):
        """The megabytes that a job gets."""
        job = self.submit(options, "echo $((SLURM_MEM_PER_NODE + SLURM_MEM_PER_CPU))")
        return int(job.wait().output)

    def shown(self, job, key):
        return re.search(rf"\b{key}=(\S*)", self.output(f"scontrol show job {job.id}"))[1]

    def until(self, observe, pattern):
        """Slurm announces no change of a reason or a priority."""
        deadline = Deadline(30)
        while not re.search(pattern, seen := observe()):
            assert not deadline.passed, f"{seen!r} does not match {pattern!r}"
            time.sleep(0.05)

    def holds_back(self, options, reason):
        """The job is refused or kept waiting, for that reason."""
        try:
            job = self.submit(options)
        except SubmissionRefused as refusal:
            said = str(refusal)
            self.until(lambda: said, reason)
            return None
        self.until(lambda: self.shown(job, "Reason"), reason)
        return job

    def skip(self, seconds):
        self.cluster._instance.session.hosts.controller.call(MoveClock(0, seconds))

    def recalculate(self):
        """slurmctld ages priorities and usage when it starts, and then every five minutes."""
        self.cluster.inject(faults.Outage("slurmctld")).heal()

    def clear(self):
        self.output("scancel --user=user")
        self.until(lambda: self.output("squeue --all --noheader"), "^$")
