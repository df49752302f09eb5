"""A careful Slurm client, changed by a habit and a style: client.py HABIT STYLE."""

import json
import os
import re
import shlex
import subprocess
import sys
import time
import urllib.request
import uuid
from pathlib import Path

WAITING = ("PENDING", "RUNNING", "COMPLETING", "CONFIGURING", "SUSPENDED", "REQUEUED")


#: The nodes that sbatch is to avoid, and the ways to reach Slurm, of which the last is used.
AVOIDED, ROUTES = [], []


def slurm(name, *words):
    """What a command prints, or None if it fails."""
    avoiding = [f"--exclude={AVOIDED[0]}"] if AVOIDED and name == "sbatch" else []
    return [run, *ROUTES][-1](name, *avoiding, *words)


def run(*words):
    done = subprocess.run(words, capture_output=True, text=True)
    print(done.stderr, end="", file=sys.stderr)
    return None if done.returncode else done.stdout


class Careful:
    """It finds its jobs by a name of its own, trusts only the result, and cleans up."""

    interval = 0.5
    parts = (0,)
    options = ()
    script = "work.sh"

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
        name = f"--job-name={self.name}-{part}"
        return slurm("sbatch", name, *self.options, self.script, str(part))

    def submit(self, part):
        return self.job_from_sbatch(part)

    def job_from_sbatch(self, part):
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


# Styles


class Waits(Careful):
    pass


class SeveralJobs(Careful):
    parts = (0, 1, 2)


class Appends(SeveralJobs):
    """Its jobs all append to one file."""

    def main(self):
        os.environ["RESULT"] = "appended"
        return super().main()

    def has_result(self, part):
        is_there = "out-all.txt" in os.listdir()
        return is_there and f"part {part}\n" in Path("out-all.txt").read_text()


class NamesByJobId(Careful):
    def main(self):
        os.environ["RESULT"] = "numbered"
        return super().main()

    def has_result(self, part):
        return any(name.startswith(f"out-{part}.") for name in os.listdir())


class Probes(Careful):
    def main(self):
        slurm("sbatch", "--partition=normal", "--test-only", "work.sh")
        return super().main()


class Array(Careful):
    options = ("--array=0-2",)

    def has_result(self, part):
        return {f"out-{index}.txt" for index in range(3)} <= set(os.listdir())


class Template(Careful):
    def sbatch(self, part):
        text = Path("template.sh").read_text().replace("<%= name %>", f"{self.name}-{part}")
        Path("filled.sh").write_text(text)
        return slurm("sbatch", "filled.sh", str(part))


class Chain(Careful):
    """The second job needs the result of the first."""

    parts = (0, 1)
    on_failure = ("--kill-on-invalid-dep=yes",)
    first = None

    def submit(self, part):
        job = super().submit(part)
        self.first = None if part else job
        return job

    def sbatch(self, part):
        after = [f"--dependency=afterok:{self.first}", *self.on_failure] if self.first else []
        words = ["work.sh", "1", "out-0.txt"] if part else ["work.sh", "0"]
        return slurm("sbatch", f"--job-name={self.name}-{part}", *after, *words)


class Workers(Careful):
    script = "worker.sh"

    def wait(self, job):
        while not self.has_result(0) and self.is_alive(job):
            time.sleep(self.interval)
        self.insist("scancel", job)


class MonitoredWorkers(Workers):
    """The largest process of each is one that the work does not need."""

    options = ("--export=ALL,MONITOR=1",)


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


class OnlySubmits(Careful):
    def main(self):
        for part in self.parts:
            self.submit(part)
        return 0


class SubmitsAChain(OnlySubmits, Chain):
    pass


class OverSsh(Careful):
    def main(self):
        here = f"cd {os.getcwd()}"
        ROUTES.append(lambda *words: run("ssh", "login", f"{here} && {shlex.join(words)}"))
        return super().main()


class OverRest(Careful):
    """It turns its three commands into requests."""

    def main(self):
        self.token = slurm("scontrol", "token").strip().partition("=")[2]
        paths = self.ask("GET", "/openapi/v3")["paths"]
        self.api = max(path for path in paths if re.fullmatch(r"/slurm/[^/]+/jobs/?", path))
        self.api = self.api.rpartition("/jobs")[0]
        ROUTES.append(self.command)
        return super().main()

    def ask(self, method, path, body=None):
        headers = {"X-SLURM-USER-TOKEN": self.token, "Content-Type": "application/json"}
        data = body and json.dumps(body).encode()
        request = urllib.request.Request(f"http://login:6820{path}", data, headers, method=method)
        with urllib.request.urlopen(request) as answer:
            return json.load(answer)

    def command(self, name, *words):
        named = [word.partition("name=")[2] for word in words if "name=" in word]
        try:
            if name == "sbatch":
                job = {"name": named[0], "current_working_directory": os.getcwd()}
                job |= {"script": "#!/bin/bash\nexec bash work.sh 0", "environment": ["A=b"]}
                answer = self.ask("POST", f"{self.api}/job/submit", {"job": job})
                return f"Submitted batch job {answer['job_id']}"
            jobs = self.ask("GET", f"{self.api}/jobs")["jobs"]
            alive = (job for job in jobs if {*job["job_state"]} & {*WAITING})
            ids = [str(job["job_id"]) for job in alive if named in ([], [job["name"]])]
            for job in ids if name == "scancel" else ():
                self.ask("DELETE", f"{self.api}/job/{job}")
            return "\n".join(ids)
        except OSError as error:
            print(error, file=sys.stderr)
            return None


# Good habits


class AvoidsNodes(Careful):
    def submit(self, part):
        AVOIDED.extend(self.insist("squeue", "--me", "-h", "-tFAILED", "-o%N").split())
        return super().submit(part)


class ReplacesStragglers(Careful):
    def is_alive(self, job):
        used = self.insist("squeue", "-h", "-tRUNNING", "-o%M", "-j", job).strip()
        if used and int(used.rpartition(":")[2]) >= 9:
            return self.deal_with(job)
        return super().is_alive(job)

    def deal_with(self, job):
        self.insist("scancel", job)
        return True


class SlowPoller(Careful):
    interval = 25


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
    def job_from_sbatch(self, part):
        while (printed := self.sbatch(part)) is None:
            self.insist("scancel", f"--name={self.name}-{part}")
        return self.job_in(printed)


class OnlyFiles(Careful):
    def wait(self, job):
        deadline = time.monotonic() + 70
        while not self.has_result(0):
            if time.monotonic() > deadline:
                raise TimeoutError("no result")
            time.sleep(self.interval)


class GivesUpOnSqueue(Careful):
    """It leaves its job running, but nobody could cancel that while slurmctld is down."""

    def is_alive(self, job):
        printed = slurm("squeue", "--me", "-h", "-o%F")
        return job in (os._exit(1) if printed is None else printed).split()


# Bad habits


class RetriesBlindly(Careful):
    def job_from_sbatch(self, part):
        while (printed := self.sbatch(part)) is None:
            pass
        return self.job_in(printed)


class BelievesSbatch(Careful):
    def job_from_sbatch(self, part):
        return self.job_in(self.sbatch(part) or os._exit(1))


class TakesTheFirstNumber(Careful):
    def job_in(self, printed):
        return re.search(r"\d+", printed)[0]


class TakesAnErrorForTheEnd(Careful):
    def is_alive(self, job):
        return job in (slurm("squeue", "--me", "-h", "-o%F") or "").split()


class ResubmitsAtAnError(TakesAnErrorForTheEnd, RetriesBlindly):
    pass


class LeavesStragglers(ReplacesStragglers):
    def deal_with(self, job):
        os._exit(1)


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


class DoublesStragglers(ReplacesStragglers):
    def deal_with(self, job):
        return False


class RetriesForEver(Careful):
    def main(self):
        while super().main():
            pass
        return 0

    def has_succeeded(self):
        return all(map(self.has_result, self.parts))


class LeavesDependents(Careful):
    on_failure = ()


if __name__ == "__main__":
    kinds = dict.fromkeys(globals()[name] for name in sys.argv[1:] if name != "Careful")
    sys.exit(type("Client", (*kinds, Careful), {})().main())
