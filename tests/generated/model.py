"""What the recorder would see of a generated job, in milliseconds and under any load."""

import contextlib
import functools

from slurmfault._check import judge
from slurmfault._check.aiming.baseline import Baseline
from slurmfault._check.aiming.profile import Profile
from slurmfault._check.trials import Trials
from slurmfault._check.work.experiment import Laboratory
from slurmfault._trials.expectation import Expectation
from slurmfault._trials.run import Chain, File, JobKey, JobRun, Run, Strike
from slurmfault._trials.trace import LOAD, PRINT, START, Event, Spent

_TICK = 0.03


class _Interrupted(Exception):
    pass


class Model:
    """One run. `machine` gives each attempt its load, and the error in its measured computing."""

    def __init__(self, job, machine, moment=None):
        self.job, self.machine = job, machine
        self.has_come = moment.counter() if moment else None
        self.holds = bool(moment and (moment.is_before or moment.place.delay))
        self.run, self.outputs, self.files = Run(), [], {}
        self.run.events, self.run.spent = [], []
        self.now = self.effort = self.stored = 0
        self.notes = []

    def play(self):
        with contextlib.suppress(_Interrupted):
            self.attempt()
        if self.run.first_fault:
            self.attempt()
        else:
            self.run.miss = "The job ended without coming to the fault's moment."
        key, chain = JobKey(0, ""), Chain("job", 0)
        self.run.jobs = [
            JobRun(id="1", number=1, key=key, chain=chain, state="COMPLETED", outputs=self.outputs)
        ]
        self.run.notes = self.notes
        return self.run

    def attempt(self):
        job, habit = self.job, self.job.habit
        self.load, self.error = self.machine()
        self.outputs.append("")
        self.buffer, self.handles = [], {}
        self.notes.append(["0", "start"])
        self.event(START, "/log")
        self.spend("computes", 0.08)
        self.spend(job.starts, 1.5)
        if job.warm_up and "/warm.state" not in self.files:
            for step in range(1, job.warm_up + 1):
                self.spend(job.works, job.step_seconds)
                self.say(step)
            self.replace("/warm.state")
        reads = habit not in ("never-reads", "skips-warm-up")
        found = self.open_store(reads)
        if job.imports_late:
            self.print("ready\n")
            self.spend(job.starts, 1)
        done = 0 if habit in ("ignores", "redoes-quietly") else found
        saved = found if habit == "redoes-quietly" else done
        is_wrong = done and habit in ("loses", "doubles", "whole-budget")
        last = done + job.steps if habit.startswith("whole-budget") else job.steps
        for step in range(1, done + 1) if job.names_skipped else ():
            self.say(job.warm_up + step, "have step")
        saved_at = self.now
        for step in range(done + 1, last + 1):
            self.spend(job.works, job.step_seconds)
            self.notes.append(["0", "step", step])
            if step <= saved:
                continue
            self.say(job.warm_up + step)
            if job.side_files:
                self.write_whole("/status.txt")
                if step in (1, 2, job.steps):
                    self.write_whole("/best.txt")
            is_time = self.now - saved_at > 2.5 * job.step_seconds
            if is_time if job.saves_every == "clock" else step % job.saves_every == 0:
                self.save(saved, step)
                saved, saved_at = step, self.now
        self.replace("/answer.txt")
        for line in self.buffer:
            self.print(line)
        answer = job.right_answer + bool(is_wrong)
        self.run.results = {"/answer.txt": File(str(answer), str(answer), size=4)}
        self.notes.append(["0", "end", answer])

    def open_store(self, reads):
        store = self.job.store
        if store in ("sqlite", "flushed", "mapped"):
            is_new = "/store" not in self.files
            if is_new:
                self.replace("/store")
            self.open("/store", reads=True)
        elif reads and self.stored and store != "parts":
            self.event(
                LOAD, f"/snap.{self.stored}" if store == "numbered" else "/store", reads=True
            )
        return self.stored if reads else 0

    def save(self, old, step):
        store = self.job.store

        def commit():
            self.stored = step

        if store in ("replaced", "numbered"):
            self.replace("/store" if store == "replaced" else f"/snap.{step}", commit)
        elif store == "parts":
            for part in range(old + 1, step + 1):
                self.replace(f"/parts/{part}", functools.partial(setattr, self, "stored", part))
        elif store == "ledger":
            self.write("/store", "".join(f"{n}\n" for n in range(old, step)), commit)
        else:
            if store == "sqlite":
                self.write_whole("/store-journal")
            if store != "mapped":
                self.write("/store")
            self.event("fsync", "/store", commit, handle=self.handles["/store"])

    def say(self, step, verb="step"):
        prints, line = self.job.prints, f"{verb} {step} loss {1 / step:.4f}\n"
        if prints == "dates":
            self.print(f"Thu Dec 31 07:{self.now:.2f} still working\n")
        elif prints == "steps":
            self.print(line)
        elif prints == "buffered":
            self.buffer.append(line)
        elif prints == "own-log":
            self.write("/run.log", line)

    def print(self, line):
        def add():
            self.outputs[-1] += line

        self.event(PRINT, "/log", add, size=1)

    def open(self, path, **details):
        self.handles[path] = ("c1", len(self.run.events))
        self.files[path] = 0
        self.event("open", path, handle=self.handles[path], **details)

    def write(self, path, text="", effect=None):
        if path not in self.handles:
            self.open(path)
        offset, size = self.files[path], len(text) or 10
        self.files[path] += size
        details = {"handle": self.handles[path], "offset": offset, "size": size, "text": text}
        self.event("write", path, effect, **details)

    def write_whole(self, path):
        self.write(path)
        self.event("close", path, handle=self.handles.pop(path))

    def replace(self, path, effect=None):
        def rename():
            self.files[path] = 10
            return effect and effect()

        self.write_whole(f"{path}.tmp")
        self.event("rename", f"{path}.tmp", rename, target=path)

    def event(self, op, path, effect=None, **details):
        self.now += 0.002 * self.load
        attempt = len(self.outputs) - 1
        event = Event(self.now, 1, attempt, op, path, effort=self.effort, **details)
        self.run.events.append(event)
        is_struck = self.is_struck(event)
        if effect and not (is_struck and self.holds):
            effect()
        if is_struck:
            raise _Interrupted

    def spend(self, how, seconds):
        if how == "quickly":
            return
        elapsed = seconds * (self.load if how == "computes" else 1)
        computing = 0 if how == "sleeps" else elapsed / self.load * self.error
        ticks = max(1, round(elapsed / _TICK / self.load))
        tick = (computing / ticks, 0 if computing else elapsed / ticks, elapsed / ticks)
        for _ in range(ticks):
            self.now, self.effort = self.now + tick[2], self.effort + tick[0] + tick[1]
            self.run.spent.append(Spent(self.now, 1, len(self.outputs) - 1, *tick))
            if self.is_struck(None):
                raise _Interrupted

    def is_struck(self, event):
        if self.run.first_fault or not (self.has_come and self.has_come(event, self.effort)):
            return False
        self.run.first_fault = self.run.last_fault = Strike(self.now, 1)
        return True


def trials_of(job, machine):
    """The product's own aiming, experiment and judges, on modelled runs."""
    first, second = (Model(job, machine).play() for _ in range(2))
    profile = Profile(first, second)
    return Trials(
        Baseline(second, profile, (), "24.11", ""),
        Laboratory(first, second, profile, None),
        functools.partial(judge.observe, expected=Expectation(first, second), trusts_verify=True),
        lambda arm, *_: Model(job, machine, arm.moment).play(),
        "preempt",
    )
