"""A careful Slurm client, and others that each differ from it by one habit: client.py HABIT."""

import os
import re
import subprocess
import sys
import time
import uuid

WAITING = ("PENDING", "RUNNING", "COMPLETING", "CONFIGURING", "SUSPENDED", "REQUEUED")


def slurm(*words):
    """What a command prints, or None if it fails."""
    done = subprocess.run(words, capture_output=True, text=True)
    print(done.stderr, end="", file=sys.stderr)
    return None if done.returncode else done.stdout


class Careful:
    """It finds its jobs by a name of its own, trusts only the result, and cleans up."""

    interval = 0.5
    parts = (0,)
    options = ()

    def __init__(self):
        self.name = f"client-{uuid.uuid4().hex[:8]}"

    def main(self):
        try:
            for _ in range(2):
                missing = [part for part in self.parts if not self.has_result(part)]
                jobs = [self.submit(part) for part in missing]
                for job in jobs:
                    self.wait(job)
                if self.has_succeeded():
                    return 0
            return 1
        except BaseException:
            self.clean_up()
            raise

    def insist(self, *words):
        while (answer := slurm(*words)) is None:
            time.sleep(self.interval)
        return answer

    def sbatch(self, part):
        return slurm(
            "sbatch", f"--job-name={self.name}-{part}", *self.options, "work.sh", str(part)
        )

    def submit(self, part):
        while (printed := self.sbatch(part)) is None:
            if found := self.insist("squeue", "-h", "-o%F", f"--name={self.name}-{part}").split():
                return found[0]
        return self.job_in(printed)

    def job_in(self, printed):
        return re.search(r"Submitted batch job (\d+)", printed)[1]

    def wait(self, job):
        while self.is_alive(job):
            time.sleep(self.interval)

    def is_alive(self, job):
        return job in self.insist("squeue", "--me", "-h", "-o%F").split()

    def has_result(self, part):
        return f"out-{part}.txt" in os.listdir()

    def has_succeeded(self):
        for _ in range(8):
            if all(map(self.has_result, self.parts)):
                return True
            time.sleep(0.5)
        return False

    def clean_up(self):
        for part in self.parts:
            self.insist("scancel", f"--name={self.name}-{part}")


# Good habits


class SlowPoller(Careful):
    interval = 25


class SeveralJobs(Careful):
    parts = (0, 1, 2)


class OneAfterAnother(Careful):
    def main(self):
        for part in (0, 1):
            self.parts = (part,)
            if status := super().main():
                return status
        return 0


class Array(Careful):
    options = ("--array=0-2",)

    def has_result(self, part):
        return {f"out-{index}.txt" for index in range(3)} <= set(os.listdir())


class Scontrol(Careful):
    def is_alive(self, job):
        done = subprocess.run(["scontrol", "show", "job", job], capture_output=True, text=True)
        if done.returncode:
            return "Invalid job id" not in done.stderr
        return re.search(r"JobState=(\w+)", done.stdout)[1] in WAITING


class Sacct(Careful):
    """Accounting calls a job PREEMPTED for a while before it shows the requeue."""

    def state(self, job):
        printed = slurm("sacct", "-XnP", "-oState", "-j", job)
        return (printed or "").split()[:1]

    def is_alive(self, job):
        return self.state(job) != ["COMPLETED"] and super().is_alive(job)


class CancelsBeforeItRetries(Careful):
    def submit(self, part):
        while (printed := self.sbatch(part)) is None:
            self.insist("scancel", f"--name={self.name}-{part}")
        return self.job_in(printed)


class SbatchWait(Careful):
    options = ("--wait",)

    def submit(self, part):
        self.sbatch(part)
        while self.insist("squeue", "-h", f"--name={self.name}-{part}"):
            time.sleep(self.interval)

    def wait(self, job):
        pass


class Srun(Careful):
    def submit(self, part):
        slurm("srun", f"--job-name={self.name}-{part}", "bash", "work.sh", str(part))

    def wait(self, job):
        pass


class OnlyFiles(Careful):
    def wait(self, job):
        deadline = time.monotonic() + 70
        while not self.has_result(0):
            if time.monotonic() > deadline:
                raise TimeoutError("no result")
            time.sleep(self.interval)


class OnlySubmits(Careful):
    def main(self):
        self.submit(0)
        return 0


# Bad habits


class RetriesBlindly(Careful):
    def submit(self, part):
        while (printed := self.sbatch(part)) is None:
            pass
        return self.job_in(printed)


class BelievesSbatch(Careful):
    def submit(self, part):
        return self.job_in(self.sbatch(part) or os._exit(1))


class TakesTheFirstNumber(Careful):
    def job_in(self, printed):
        return re.search(r"\d+", printed)[0]


class TakesAnErrorForTheEnd(Careful):
    def is_alive(self, job):
        return job in (slurm("squeue", "--me", "-h", "-o%F") or "").split()


class TrustsTheQueue(Careful):
    """A job that has left it has succeeded."""

    def has_succeeded(self):
        return True


class WaitsForCompleted(Careful):
    def is_alive(self, job):
        return "COMPLETED" not in (slurm("squeue", "-h", "-tall", "-o%T", "-j", job) or "")


class WaitsForAnEmptyQueue(Careful):
    def is_alive(self, job):
        return bool(self.insist("squeue", "--me", "-h"))


class NeedsSacct(Sacct):
    def is_alive(self, job):
        return self.state(job) != ["COMPLETED"]


class GivesUpOnSacct(Careful):
    def is_alive(self, job):
        printed = slurm("sacct", "-XnP", "-oState", "-j", job)
        return "COMPLETED" not in (os._exit(1) if printed is None else printed)


class ResubmitsWhatSlurmRequeues(Careful):
    def is_alive(self, job):
        state = self.insist("scontrol", "show", "job", job)
        return "Restarts=0" in state and super().is_alive(job)


class LooksOnlyOnce(Careful):
    def has_result(self, part):
        return False

    def has_succeeded(self):
        time.sleep(3.5)  # as long as files usually take
        return os.path.exists("out-0.txt")


class NeverCancels(Careful):
    def clean_up(self):
        pass


if __name__ == "__main__":
    sys.exit(globals()[sys.argv[1]]().main())
