"""Draw a client from a seed: a habit times a style, with a fault whose right verdict is known."""

import random
from pathlib import Path
from typing import NamedTuple

from slurmfault import Site

PROGRAMS = Path(__file__).with_name("programs")
RESULTS = ["out-*.txt"]

# A second job of these writes the same file again, and leaves no extra result.
_ONE_FILE = ("Waits", "Probes", "Template")
_ONE_JOB = (*_ONE_FILE, "NamesByJobId")
_POLLING = (*_ONE_JOB, "SeveralJobs", "Appends", "Array", "Chain")
_WAITING = (*_POLLING, "Workers", "SbatchWait")
_DETACHED = ("OnlySubmits", "SubmitsAChain")
_READ_THE_ID = (*_POLLING, "Workers", *_DETACHED)
_REMOTE = ("OverSsh", "OverRest")
_REQUEUEING = ("preempt", "node-loss")
_FINAL = ("preempt-cancel", "time-limit", "oom")

#: Each habit, with the styles and the faults under which it earns that verdict.
TRUTHS = [
    ("Careful", _READ_THE_ID, ("sbatch-timeout", "banner", "neighbours"), "correct"),
    ("Careful", _WAITING, ("controller-outage", "no-accounting"), "correct"),
    ("Careful", (*_WAITING, "Srun"), (*_REQUEUEING, *_FINAL), "correct"),
    ("Careful", _POLLING, ("job-purged", "late-output"), "correct"),
    ("Careful", (*_WAITING, "Srun"), ("interrupt",), "gave-up"),
    ("Careful", _DETACHED, _REQUEUEING, "correct"),
    ("Careful", _DETACHED, _FINAL, "gave-up"),
    ("CancelsBeforeItRetries", _POLLING, ("sbatch-timeout",), "correct"),
    ("Sacct", _ONE_JOB, ("accounting-outage", "preempt"), "correct"),
    ("Scontrol", _ONE_JOB, ("job-purged", "preempt-cancel"), "correct"),
    ("SlowPoller", _ONE_JOB, ("time-limit",), "correct"),
    ("OnlyFiles", _ONE_JOB, ("late-output", "controller-outage"), "correct"),
    ("TrustsTheQueue", _ONE_JOB, ("late-output", "preempt"), "correct"),
    ("GivesUpOnSqueue", _POLLING, ("controller-outage",), "gave-up"),
    ("RetriesBlindly", (*_ONE_FILE, "Array", "OnlySubmits"), ("sbatch-timeout",), "duplicate-job"),
    ("BelievesSbatch", _READ_THE_ID, ("sbatch-timeout",), "orphan-job"),
    ("TakesTheFirstNumber", _ONE_FILE, ("banner",), "duplicate-job"),
    ("TakesAnErrorForTheEnd", _ONE_FILE, ("controller-outage",), "duplicate-job"),
    ("TrustsTheQueue", (*_POLLING, "SbatchWait"), _FINAL, "false-success"),
    ("WaitsForCompleted", _ONE_JOB, ("job-purged", "preempt-cancel"), "hung"),
    ("WaitsForAnEmptyQueue", _ONE_JOB, ("neighbours",), "hung"),
    ("NeedsSacct", _ONE_JOB, ("no-accounting",), "hung"),
    ("GivesUpOnSacct", _ONE_JOB, ("accounting-outage",), "orphan-job"),
    ("ResubmitsWhatSlurmRequeues", _ONE_FILE, _REQUEUEING, "duplicate-job"),
    ("LooksOnlyOnce", _ONE_FILE, ("late-output",), "duplicate-job"),
    ("NeverCancels", _WAITING, ("interrupt",), "orphan-job"),
    ("LeavesDependents", ("SubmitsAChain",), _FINAL, "orphan-job"),
    ("LeavesDependents", ("Chain",), _FINAL, "hung"),
    ("Careful", (*_ONE_JOB, "Workers", "SbatchWait", *_DETACHED), ("bad-node",), "gave-up"),
    ("AvoidsNodes", (*_POLLING, "Workers"), ("bad-node",), "correct"),
    ("RetriesForEver", (*_ONE_JOB, "SeveralJobs"), ("bad-node",), "hung"),
    ("TrustsTheQueue", (*_POLLING, "SbatchWait"), ("bad-node", "hang"), "false-success"),
    ("WaitsForCompleted", _ONE_JOB, ("bad-node", "hang"), "hung"),
    ("Careful", (*_POLLING, "SbatchWait"), ("hang",), "correct"),
    ("Careful", _DETACHED, ("hang",), "gave-up"),
    ("ReplacesStragglers", _ONE_JOB, ("hang",), "correct"),
    ("DoublesStragglers", _ONE_FILE, ("hang",), "duplicate-job"),
    ("LeavesStragglers", _ONE_JOB, ("hang",), "orphan-job"),
    ("Careful", _REMOTE, ("connection-loss",), "correct"),
    ("GivesUpOnSqueue", _REMOTE, ("connection-loss",), "gave-up"),
    ("ResubmitsAtAnError", _REMOTE, ("connection-loss",), "duplicate-job"),
]


class Client(NamedTuple):
    habit: str
    style: str
    fault: str
    truth: str

    @property
    def command(self):
        return ["python3", "client.py", self.habit, self.style]

    @property
    def site(self):
        return Site(ssh=self.style == "OverSsh", rest=self.style == "OverRest")


def draw(seed):
    """Seeds in a row go through all of TRUTHS."""
    chance = random.Random(f"client {seed}")
    habit, styles, faults, truth = TRUTHS[seed % len(TRUTHS)]
    return Client(habit, chance.choice(styles), chance.choice(faults), truth)
