"""How the search goes, on made-up runs."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from hypothesis import find

from slurmfault import Trial, UsageError, faults, strategies
from slurmfault._check.explore import Exploration, Search, save_path
from slurmfault._check.report import CheckReport
from slurmfault._timeline.schedule import describe
from slurmfault._trials.run import Run
from slurmfault._trials.verdicts import Verdict

from .made_up import baseline_of, run_of, steps

TARGET = baseline_of(*steps(1, 6, "replace a", "replace b"))
LOST = "The cluster lost a node."


def search(breaks, *, budget=60, seed=0, survived=("preempt",)):
    def scheduled(schedule, measures):
        name, answer = describe(schedule), breaks(schedule)
        if answer == LOST:
            return Trial(
                fault=name, verdict=Verdict.NOT_TESTED, reason=LOST, run=Run(incident=LOST)
            )
        return Trial(fault=name, verdict=Verdict.FAILED if answer else Verdict.SURVIVED, reason="")

    recovery = run_of("fault", "again", "load a", "load b", "replace a")
    singles = [Trial(fault=n, verdict=Verdict.SURVIVED, reason="", run=recovery) for n in survived]
    outcome, check = (
        Exploration(budget, seed),
        SimpleNamespace(scheduled=scheduled, baseline=TARGET),
    )
    with ThreadPoolExecutor(1) as pool:
        Search(check, singles, outcome, lambda trial: None).run(pool, 1)
    return outcome


def test_the_save_path_is_one_round_and_the_result():
    assert [f"{op} {glob} {nth}" for op, glob, nth in save_path(TARGET)] == [
        *(f"{op} /a.tmp* 4" for op in ("open", "write", "close")),
        "rename /a 4",
        *(f"{op} /b.tmp* 4" for op in ("open", "write", "close")),
        "rename /b 4",
        *(f"{op} /answer 1" for op in ("open", "write", "close")),
    ]


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_a_fault_during_recovery_is_found_and_shrunk(seed):
    def breaks(schedule):
        return "'open', '/b')" in describe(schedule[1:])

    outcome = search(breaks, seed=seed)

    assert len(outcome.schedule) == 2
    assert breaks(outcome.schedule)
    assert outcome.tried == search(breaks, seed=seed).tried


def test_the_search_keeps_to_its_budget():
    assert len(search(lambda schedule: False, budget=15).tried) == 15
    assert not search(lambda schedule: False, budget=5).is_sweep_whole


def test_a_time_limit_is_tried_before_each_operation():
    outcome = search(lambda s: "'rename', '/b'" in describe(s), survived=["time-limit"])

    assert describe(outcome.schedule).startswith(
        "TimeLimit(time_to_act=6) at when.file_op('rename'"
    )


def test_a_single_crash_is_left_to_the_trial_of_each_state():
    def first_tried(*survived):
        return search(lambda schedule: False, budget=1, survived=survived).tried[0].fault

    assert ", then " not in first_tried("node-loss")
    assert ", then " in first_tried("node-loss", "kill-mid-write")


def test_a_failure_that_does_not_come_again_is_not_the_finding():
    outcomes = iter([True, True])

    assert search(lambda schedule: next(outcomes, False), budget=5).failure is None


@pytest.mark.parametrize(
    ("answers", "status"),
    [([], 0), ([LOST], 5), ([True, LOST], 5), ([LOST, True, True, True], 1)],
    ids=["no incident", "in the sweep", "in a confirmation", "before a failure"],
)
def test_a_search_in_which_the_cluster_went_wrong_does_not_pass(answers, status):
    left = iter(answers)
    report = CheckReport(SimpleNamespace(request=SimpleNamespace(title="job")))
    report.trials = [Trial(fault="preempt", verdict=Verdict.SURVIVED, reason="")]

    report.exploration = search(lambda schedule: next(left, False), budget=5)

    summary = report._search_summary(report.exploration)
    assert (report.exit_status(), LOST in summary) == (status, status == 5)
    assert "never fired" not in summary


def test_public_schedules_shrink_to_one_preemption():
    drawn = strategies.schedules(strategies.file_ops("*.pkl"))

    ((fault, trigger),) = find(drawn, lambda schedule: "rename" in describe(schedule))

    assert (fault, repr(trigger)) == (faults.Preempt(), "when.file_op('rename', '*.pkl')")


def test_a_strategy_refuses_a_bad_operation_before_anything_is_drawn():
    with pytest.raises(UsageError, match="Did you mean 'rename'"):
        strategies.file_ops("*.pkl", ops=["renam"])
