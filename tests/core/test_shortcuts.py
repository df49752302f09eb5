"""When a wait takes a shortcut past one of Slurm's timers, and when it must not."""

import pytest

from slurmfault import Site, faults, when
from slurmfault._base.deadline import Deadline
from slurmfault._protocol.requests import CutNetwork, MoveClock, Run
from slurmfault._slurm import shortcuts


@pytest.fixture(autouse=True)
def usual_timers(monkeypatch):
    monkeypatch.delenv("SLURMFAULT_SLOWDOWN", raising=False)


@pytest.fixture
def fake_of(new_fake):
    made = []
    yield lambda **fields: made.append(new_fake(Site(nodes=1, **fields))) or made[-1]
    for each in made:
        each.close()


def requeued(fake, delay=6):
    job = fake.start(fake.submit())
    fake.end(job, "PREEMPTED", requeue=True)
    fake.session.control.eligibility = lambda number: (2000, 2000 + delay)
    return job


def take(fake, job, timeout=120):
    fake.tracker.refresh()
    fake.tracker.take_shortcuts(fake.tracker.records(job.id), Deadline(timeout))


def updates(fake):
    return [r.argv[2:] for r in fake.received if isinstance(r, Run) and "update" in r.argv]


def jumps(fake):
    return [request.seconds for request in fake.received if isinstance(request, MoveClock)]


def test_a_requeued_job_may_start_in_the_next_second(fake):
    job = requeued(fake)

    take(fake, job)
    take(fake, job)

    assert updates(fake) == [["JobId=1", "StartTime=uts2001"]]


@pytest.mark.parametrize(
    ("fields", "delay", "timeout"),
    [
        ({"shortcuts": False}, 6, 120),
        ({"config": {"AuthInfo": "cred_expire=5"}}, 6, 120),
        ({}, 3600, 120),
        ({}, 6, 3),
    ],
    ids=["turned off", "the site's own timer", "the user's own start time", "a short wait"],
)
def test_the_delay_stays(fake_of, fields, delay, timeout):
    fake = fake_of(**fields)

    take(fake, requeued(fake, delay), timeout)

    assert updates(fake) == []


def test_a_wait_for_pending_leaves_the_job_its_delay(fake):
    job = requeued(fake)

    assert job.wait_for(state="PENDING").state == "PENDING"
    assert updates(fake) == []


def test_a_wait_does_not_miss_a_state_between_two_polls(fake):
    job = fake.submit()

    def run_briefly(finished):
        fake.tracker.on_wait = lambda finished: None
        fake.end(fake.start(job), "COMPLETED")

    fake.tracker.on_wait = run_briefly

    assert job.wait_for(state="RUNNING").state == "COMPLETED"


@pytest.fixture
def lose(fake_of, monkeypatch):
    """Lose c1, whose state is the next of `states` at each look."""
    monkeypatch.setattr(shortcuts, "_NOTING", 0)
    monkeypatch.setattr(shortcuts, "_PING_ROUND", 0)

    def lose(states=(), until=None, timeout=120, **fields):
        fake, looks = fake_of(**fields), iter(states)
        fake.session.control.node_states = lambda: {"c1": next(looks)}
        job = fake.start(fake.submit())
        fake.inject(faults.NodeLoss("c1"), until=until)
        for _ in range(5):
            take(fake, job, timeout)
        return fake

    return lose


def test_a_lost_node_takes_one_jump_for_each_round_of_pings(lose):
    assert jumps(lose(["mixed*"])) == [13, 4]


def test_a_jump_is_repeated_if_an_earlier_answer_was_noted_after_it(lose):
    assert jumps(lose(["mixed", "mixed*"])) == [13, 13, 4]


def test_a_short_wait_moves_no_clock(lose):
    assert jumps(lose(timeout=10)) == []


@pytest.mark.parametrize(
    "how",
    [{"shortcuts": False}, {"config": {"SlurmdTimeout": 20}}, {"until": when.elapsed(600)}],
    ids=["turned off", "the site's own timer", "it heals by itself"],
)
def test_the_loss_is_waited_out(lose, how):
    fake = lose(**how)

    assert jumps(fake) == []
    assert not [r for r in fake.received if isinstance(r, CutNetwork) and r.reject]
