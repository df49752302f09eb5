"""What the gauge counts of a job's work."""

import pytest

from slurmfault._check.work import sides
from slurmfault._check.work.gauge import Gauge

from .made_up import run_of, sides_of, steps


def gauge_of(first, second=None, progress=None):
    runs = [run_of(*acts) for acts in (first, second or first)]
    return Gauge([sides.whole(run, run.jobs[0].work) for run in runs], progress)


def test_steps_are_found_by_themselves_and_a_date_is_not_taken_for_one():
    first, second = ([f"[I 2026-12-31 07:{m}:0{n}] try {n}" for n in range(4)] for m in (10, 11))

    (count,) = gauge_of(first, [s.replace(":0", ":1") for s in second]).counts.values()

    assert count.steps == ["0", "1", "2", "3"]


def test_only_what_the_clean_runs_agree_on_is_counted():
    gauge = gauge_of([*steps(1, 4, "save ckpt")], [*steps(1, 4, "save ckpt"), "save ckpt"])

    assert [count.noun for count in gauge.counts.values()] == ["lines like 'step 1'"]


def test_a_line_in_words_of_its_own_is_no_step():
    gauge = gauge_of(steps(1, 4), progress=r"step (\d+)")
    skips = [f"step {n} is done already" for n in (1, 2)]

    found = gauge.read(sides_of(*steps(1, 2), "fault", "again", *skips, *steps(3, 4)))

    assert set(found.counts.values()) == {(2, 2)}


def test_a_job_that_runs_its_program_again_is_cut_at_the_fault():
    sides = sides_of(*steps(1, 3), "fault", *steps(2, 4))

    found = gauge_of(steps(1, 4)).read(sides, sides.before.events[-1].seconds)

    assert (*found.counts.values(), found.effort) == ((3, 3), pytest.approx((0.3, 0.3)))


@pytest.mark.parametrize(
    ("restart", "seconds"),
    [
        ([3, "load ckpt"], 3),
        ([1, "a banner", 2, "load ckpt", 5, "load ckpt"], 3),
        ([1, "save part", 2, "load ckpt"], 2),
        ([3, "load input"], 0),
        ([3, "replace ckpt", 1, "load ckpt"], 0),
    ],
)
def test_the_lead_in_ends_where_an_old_file_is_read_and_holds_no_saved_work(restart, seconds):
    sides = sides_of(*steps(1, 2, "save ckpt"), "fault", "again", *restart, *steps(3, 4))

    assert gauge_of(steps(1, 4)).read(sides).lead_in.effort == seconds
