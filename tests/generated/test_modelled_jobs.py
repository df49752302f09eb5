"""The product's aiming, experiment and judges on modelled runs of any generated job."""

import dataclasses
import random

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from . import jobs, measure, model

MISLEADING = (
    *(568, 926, 2454, 4935, 10402, 11680, 17032, 31659, 44111, 51235, 55358, 66547, 79170),
    *(82389, 108298, 122410, 134090, 148792, 171708, 210283, 210778, 380456, 504360, 516419),
    *(8815, 9598, 37784, 45348, 48023, 349979, 700367, 701328, 704464),
)


def outcome_of(seed, chance, most_load, **changes):
    job = dataclasses.replace(jobs.draw(seed), fault="preempt", flaw="", **changes)
    if (job.starts, job.works) == ("computes", "spins"):
        most_load = 1  # it follows neither clock under load; docs/verdicts.md has that limit

    def machine():
        return chance.uniform(1, most_load), chance.uniform(0.87, 1.13)

    trial = model.trials_of(job, machine).named(job.fault)
    truth, kept = job.truth(trial.run.notes)
    return measure.Outcome(job, truth, trial, kept)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(), st.floats(1, 2))
@example(471966, 209822, 2)
def test_no_verdict_is_false(seed, noise, most_load):
    outcome = outcome_of(seed, random.Random(noise), most_load)

    assert not outcome.is_false, outcome


@pytest.mark.parametrize("imports_late", [False, True])
@pytest.mark.parametrize("seed", MISLEADING)
def test_a_load_that_misleads_the_clocks_gives_no_false_verdict(seed, imports_late):
    outcome = outcome_of(seed, random.Random(seed), 2, imports_late=imports_late)

    assert not outcome.is_false, outcome


def test_few_jobs_are_undecided_when_the_load_swings_fourfold():
    outcomes = [outcome_of(seed, random.Random(seed), 4) for seed in range(300)]

    errors = sorted(abs(o.kept - o.trial.kept) for o in outcomes if o.kept and o.trial.kept)
    assert [each for each in outcomes if each.is_false] == []
    assert sum(each.is_undecided for each in outcomes) < measure.MOST_UNDECIDED * len(outcomes)
    assert errors[len(errors) * 3 // 4] < 0.15
