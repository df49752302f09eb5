"""When a trial has hung."""

from types import SimpleNamespace

import pytest

from slurmfault._check.trial_deadline import TrialDeadline
from slurmfault._trials.trace import Spent


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr("time.monotonic", lambda: clock.now)
    monkeypatch.delenv("SLURMFAULT_SLOWDOWN", raising=False)
    return clock


@pytest.mark.parametrize(("ended", "has_hung"), [(1, True), (2, False), (5, True)])
def test_a_trial_has_not_hung_while_the_clean_runs_tasks_keep_ending(ended, has_hung, clock):
    deadline = TrialDeadline(10, 3, [])
    deadline.note_ended(1)

    clock.now = 10
    deadline.note_ended(ended)

    assert deadline.passed == has_hung


@pytest.mark.parametrize(
    ("computing", "asleep", "jobs", "seconds"),
    [
        (1, 0, 1, 10),
        (0, 1, 1, 10),
        (2, 0, 1, 10),
        (0.5, 0, 1, 20),
        (0.25, 0.25, 3, 20),
        (0, 0, 1, 40),
    ],
)
def test_only_the_wait_for_a_processor_is_added(computing, asleep, jobs, seconds, clock):
    spent = [Spent(0, 9, 0, 0, 0, 100)]  # of an earlier submission
    deadline = TrialDeadline(10, 1, spent)

    while not deadline.passed:
        clock.now += 1
        spent += [Spent(clock.now, job, 0, computing, asleep, 1) for job in range(jobs)]

    assert (clock.now, deadline.seconds) == (seconds, seconds)
    spent.append(Spent(clock.now, 0, 0, 0, 0, 5))
    assert deadline.passed
