"""Where faults are aimed, how runs are judged and how the search goes, on made-up runs."""

import shlex
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import find
from slurmfault._check.aiming.injection_points import BaselineProfile
from slurmfault._check.verdicts import TrialRecord, judge

from slurmfault import UsageError, faults, strategies
from slurmfault._check.advice import mitigation
from slurmfault._check.aiming.baseline import Baseline
from slurmfault._check.aiming.time_limit import has_own_timer
from slurmfault._check.explore import Exploration, Search, save_path
from slurmfault._check.kinds import KINDS
from slurmfault._check.runner import _RenewedDeadline
from slurmfault._slurm.shell import Result
from slurmfault._timeline.schedule import describe
from slurmfault._trials.results import Expectation
from slurmfault._trials.run import Chain, File, JobKey, JobRun, Run, Strike, chains
from slurmfault._trials.trace import LOAD, PRINT, START, Event, common_glob, saves_in

RIGHT = {"/answer": File("a", "a", "21\n", 3)}


def run_of(*acts, state="COMPLETED", results=RIGHT, **fields):
    """A number is a pause. "save X", "replace X", "load X", "fault" and "again" are as they say.

    "flush N" writes to a file that stays open. "back-up X" reads the old X just before it
    replaces it, and "put-aside X" renames it. Anything else is printed.
    """
    events, outputs, now, first_fault = [], [""], 0.0, None

    def add(op, path="/log", **details):
        nonlocal now
        now += 0.001
        events.append(Event(now, 1, len(outputs) - 1, op, path, **details))

    add(START)
    for number, act in enumerate(acts):
        verb, _, name = str(act).partition(" ")
        if not isinstance(act, str):
            now += act
        elif verb in ("save", "replace", "back-up"):
            written = f"/{name}" if verb == "save" else f"/{name}.tmp{number}"
            for op in ("open", "write", "close"):
                add(op, written, handle=("c1", number), size=10 * (op == "write"))
            if verb == "back-up":
                add(LOAD, f"/{name}")
            if verb != "save":
                add("rename", written, target=f"/{name}")
        elif verb == "flush":  # a header, and then the block of that number
            handle = ("c1", -len(outputs))
            if all(event.handle != handle for event in events):
                add("open", "/h5", handle=handle)
            add("write", "/h5", handle=handle, size=8)
            add("write", "/h5", handle=handle, size=100, offset=100 * int(name))
        elif verb == "put-aside":
            add("rename", f"/{name}", target=f"/{name}.old")
        elif verb == "load":
            add(LOAD, f"/{name}")
        elif verb == "fault":
            first_fault = Strike(now, 1)
        elif verb == "again":
            outputs.append("")
            add(START)
        else:
            outputs[-1] += f"{act}\n"
            add(PRINT, size=1)
    job = JobRun(
        id="1", number=1, key=JobKey(0, ""), chain=Chain("job", 0), state=state, outputs=outputs
    )
    return Run(jobs=[job], events=events, results=results, first_fault=first_fault, **fields)


def steps(first, last, *each, pause=0.1):
    return [act for n in range(first, last + 1) for act in (pause, f"step {n}", *each)]


def middle(*acts):
    run = run_of(*acts, "save answer")
    return BaselineProfile(run, run).middle()


def test_a_fault_comes_after_the_whole_round_of_saves():
    point = middle(*steps(1, 6, "replace a", "replace b"))

    assert point.counts == {PRINT: 3, "open": 6, "close": 6, "rename": 6}


def test_so_it_does_in_a_job_that_is_too_quick_to_time():
    assert middle(*steps(1, 6, "replace a", "replace b", pause=0)).counts["rename"] % 2 == 0


def test_a_fault_waits_for_a_late_first_checkpoint():
    assert middle(*steps(1, 10), "save ckpt", *steps(11, 12)).counts[PRINT] >= 10


def test_a_fault_prefers_a_moment_with_unsaved_work():
    point = middle(*steps(1, 5), "save a", *steps(6, 10), "save a")

    assert point.counts == {PRINT: 6}


def test_a_slow_start_is_not_taken_for_the_work():
    point = middle("loading", 30, *steps(1, 6))

    assert (point.counts, point.delay) == ({PRINT: 3}, 0)


def test_a_silent_job_is_struck_half_way_through_its_silence():
    point = middle("a", 0.03, "b", 0.03, "c", 4)

    assert (point.counts, point.delay) == ({PRINT: 3}, pytest.approx(2, abs=0.01))


def test_an_instant_job_is_held_before_its_save_or_not_at_all():
    assert middle().is_before
    assert BaselineProfile(run_of("hello"), run_of("hello")).middle() is None


def test_a_rename_to_a_backup_is_no_part_of_a_save():
    events = run_of("save a").events
    backup = Event(1, 1, 0, "rename", "/a", target="/a.bak")

    assert [save.path for save in saves_in([*events, backup, *events])] == ["/a", "/a"]


@pytest.mark.parametrize(("first", "verdict"), [(1, "unverified"), (4, "survived")])
def test_fewer_saves_prove_nothing_if_the_output_was_written_anew_in_full(first, verdict):
    def work(first, last, saves_every):
        saves = (["replace ckpt"] * (n % saves_every == 0) for n in range(first, last + 1))
        return [a for n, save in enumerate(saves, first) for a in (1, f"flush {n}", *save)]

    clean = run_of(*work(1, 6, 1), "save answer")
    later = ["load ckpt", "put-aside h5", *work(first, 6, 2), "save answer"]
    run = run_of(*work(1, 3, 1), "fault", "again", *later)

    assert judge(run, clean, Expectation(clean, clean), None, kills=True)[0] == verdict


@pytest.mark.parametrize(
    ("paths", "glob"),
    [
        (["/w/ckpt_9.pt", "/w/ckpt_10.pt"], "/w/ckpt_*.pt"),
        (["/w/.m.pkl.k3_f.tmp", "/w/.m.pkl.zz9q.tmp"], "/w/.m.pkl.*.tmp"),
        (["/w/run11/tmpab", "/w/run12/tmpcd"], "/w/run*/tmp*"),
    ],
)
def test_a_glob_leaves_open_only_what_varies(paths, glob):
    assert common_glob(paths) == glob


CLEAN = run_of(*steps(1, 6, "save ckpt"), "save answer")
HALF = [*steps(1, 3, "save ckpt"), "fault"]
REST = [*steps(4, 6, "save ckpt"), "save answer"]
WHOLE = [*steps(1, 6, "save ckpt"), "save answer"]
SKIPS = [f"step {n} is done already" for n in (1, 2, 3)]
WRONG = {"/answer": File("b", "b", "25\n", 3)}


@pytest.mark.parametrize(
    ("run", "verdict"),
    [
        (run_of(*HALF, "again", *REST), "survived"),
        (run_of(*HALF, "again", "step 3", *REST), "survived"),
        (run_of(*HALF, "again", *SKIPS, *REST), "survived"),
        (run_of(*HALF, *REST, state="OUT_OF_MEMORY"), "survived"),
        (run_of(*HALF, "again", *WHOLE), "restarted"),
        (run_of(*HALF, *WHOLE), "restarted"),
        (run_of(1, "fault", "again", *WHOLE), "restarted"),
        (run_of(*HALF, "again", *REST, results=WRONG), "wrong-result"),
        (run_of(*HALF, results={}, missing=["answer"]), "wrong-result"),
        (run_of(*HALF, state="TIMEOUT", results={}, missing=["answer"]), "failed"),
        (run_of(*HALF, *REST, state="FAILED"), "failed"),
        (run_of(*HALF, hang="Job 1 was still RUNNING."), "hung"),
        (run_of(*WHOLE, miss="It never fired."), "not-tested"),
        (run_of(*WHOLE, "done", "fault", "again"), "not-tested"),
    ],
)
@pytest.mark.parametrize("progress", [r"step (\d+)", None])
def test_a_run_gets_its_verdict_with_progress_or_from_its_saves(run, verdict, progress):
    assert judge(run, CLEAN, Expectation(CLEAN, CLEAN), progress, kills=True)[0] == verdict


@pytest.mark.parametrize(("load", "verdict"), [("load a", "survived"), ("load b", "restarted")])
def test_a_silent_job_has_resumed_only_if_it_reads_what_it_saved(load, verdict):
    clean, run = run_of(2, "save answer"), run_of("fault", "save a", "again", load, "save answer")

    assert judge(run, clean, Expectation(clean, clean), None, kills=True)[0] == verdict


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({}, "unverified"),
        ({"missing": ["answer"]}, "wrong-result"),
        ({"verification": Result("check", 0, "", "")}, "survived"),
        ({"verification": Result("check", 1, "", "")}, "wrong-result"),
    ],
)
def test_results_that_differ_between_clean_runs_are_not_compared(fields, verdict):
    expected = Expectation(replace(CLEAN, results=WRONG), CLEAN)
    run = run_of(*HALF, "again", *REST, **fields)

    assert judge(run, CLEAN, expected, None, kills=True)[0] == verdict


def silent(count, *each):
    return [0.1, *each] * count


def flushes(first, last):
    return [act for n in range(first, last + 1) for act in (0.1, f"flush {n}")]


SHARDS = [f"save shard{n}" for n in range(5)]
STAGES = [1, "save aligned", 1, "save sorted", 1, "save called", 1]
EVIDENCE = {
    "a cached input": (
        ["save in", *steps(1, 6)],
        ["save in", *steps(1, 3), "fault", "again", "load in", *steps(1, 6)],
        "unverified",
    ),
    "a cached input of a silent job": (
        [1, "save in", 3],
        [1, "save in", 1, "fault", "again", "load in", 3],
        "unverified",
    ),
    "a cache of many files": ([*SHARDS, 3], [*SHARDS, 1, "fault", "again", 3], "unverified"),
    "a cached input beside a checkpoint that is never read": (
        ["save in", *silent(6, "save ckpt")],
        ["save in", *silent(3, "save ckpt"), "fault", "again", "load in", *silent(6, "save ckpt")],
        "restarted",
    ),
    "finished stages": (STAGES, [*STAGES[:4], "fault", "again", *STAGES[4:]], "survived"),
    "a checkpoint that is read": (
        silent(6, "save ckpt"),
        [*silent(3, "save ckpt"), "fault", "again", "load ckpt", *silent(3, "save ckpt")],
        "survived",
    ),
    "saves by the clock on a slow node": (
        silent(6, "save ckpt"),
        [*silent(3, "save ckpt"), "fault", "again", "load ckpt", *silent(8, "save ckpt")],
        "unverified",
    ),
    "saves by the clock on a fast node": (
        silent(6, "save ckpt"),
        [*silent(3, "save ckpt"), "fault", "again", *silent(4, "save ckpt")],
        "unverified",
    ),
    "a checkpoint that is read only to back it up, on a fast node": (
        silent(6, "save ckpt"),
        [*silent(3, "save ckpt"), "fault", "again", *silent(4, "back-up ckpt")],
        "unverified",
    ),
    "flushes that go on": (
        flushes(1, 8),
        [*flushes(1, 4), "fault", "again", *flushes(5, 8)],
        "survived",
    ),
    "flushes that begin again": (
        flushes(1, 8),
        [*flushes(1, 4), "fault", "again", *flushes(1, 8)],
        "unverified",
    ),
}


def judged(clean, acts, progress=None):
    clean, run = run_of(*clean, "save answer"), run_of(*acts, "save answer")
    return judge(run, clean, Expectation(clean, clean), progress, kills=True)


@pytest.mark.parametrize("name", EVIDENCE)
def test_survived_needs_evidence_that_work_was_kept(name):
    clean, acts, expected = EVIDENCE[name]

    verdict, reason = judged(clean, acts)

    assert verdict == expected
    assert ("--progress" in reason) == (verdict == "unverified")


def test_the_suggested_progress_settles_the_verdict():
    clean, acts, _ = EVIDENCE["a cached input"]

    (option,) = shlex.split(judged(clean, acts)[1].partition("--progress=")[2])

    assert judged(clean, acts, option)[0] == "restarted"


@pytest.mark.parametrize(("first", "verdict"), [(11, "restarted"), (41, "survived")])
def test_steps_that_are_reported_by_the_clock_are_judged_by_their_numbers(first, verdict):
    def reports(*numbers):
        return [act for n in range(*numbers, 10) for act in (0.1, f"step {n}")]

    acts = [*reports(10, 40), "fault", "again", *reports(first, 80)]

    assert judged(reports(10, 80), acts, r"step (\d+)")[0] == verdict


def test_a_file_that_stays_open_is_struck_in_a_middle_flush():
    run = run_of(*flushes(1, 8))

    plan = KINDS["kill-mid-write"].plan(Baseline(run, BaselineProfile(run, run), (), "24.11", ""))

    assert plan.aim == "54 of 108 bytes into /h5 (flush 5 of 8)"


@pytest.mark.parametrize(
    ("fields", "verdict"), [({"state": "FAILED"}, "failed"), ({"results": WRONG}, "wrong-result")]
)
def test_a_job_that_goes_wrong_before_the_fault_is_flaky(fields, verdict):
    run = run_of("crash", miss="It never fired.", **fields)

    found, reason = judge(run, CLEAN, Expectation(CLEAN, CLEAN), None, kills=True)

    assert (found, reason[:16]) == (verdict, "The job is flaky")


@pytest.mark.parametrize(("trusted", "verdict"), [(True, "survived"), (False, "wrong-result")])
def test_verify_has_the_last_word_unless_it_passes_without_the_job(trusted, verdict):
    run = run_of(*HALF, "again", *REST, results=WRONG, verification=Result("check", 0, "", ""))
    expected = Expectation(CLEAN, CLEAN)
    expected.trusts_verify = trusted

    assert judge(run, CLEAN, expected, None, kills=True)[0] == verdict


@pytest.mark.parametrize(
    ("program", "has_timer"),
    [
        ("if time.monotonic() - began > 3600: stop()", True),
        ("t = perf_counter()\nspent = now() - t\nwhile spent < LIMIT:", True),
        ("t = perf_counter()\nif epoch > 3:\n  print(perf_counter() - t)", False),
    ],
)
def test_a_monotonic_clock_is_a_timer_only_if_it_is_tested(program, has_timer):
    assert has_own_timer(replace(TARGET, source=f"sbatch job.sh\n{program}")) == has_timer


def test_results_that_are_named_after_the_job_are_compared_by_content():
    first, second, third = (replace(CLEAN, results={f"/{n}": RIGHT["/answer"]}) for n in "123")
    expected = Expectation(first, second)

    assert expected.is_whole
    assert not expected.differences(third)
    assert expected.differences(replace(CLEAN, results=WRONG))


def test_a_job_carries_on_from_its_submitter_and_not_from_its_sibling():
    calls = [{"words": [], "by": by} for by in (None, None, "1")]
    calls.append({"words": ["-d", "afterany:3"], "by": None})

    found = chains(dict.fromkeys("1234", "job") | {"3": "slurm_script"}, calls)

    assert list(found.values()) == [Chain("job", number) for number in (0, 1, 0, 0)]


TWO_FILES = run_of(*steps(1, 6, "replace a", "replace b"), "save answer")
TARGET = Baseline(TWO_FILES, BaselineProfile(TWO_FILES, TWO_FILES), (), "24.11", "")


def search(breaks, *, budget=60, seed=0):
    def trial(schedule):
        verdict = "failed" if breaks(schedule) else "survived"
        return TrialRecord(fault=describe(schedule), verdict=verdict, reason="")

    recovery = run_of("fault", "again", "load a", "load b", "replace a")
    singles = [TrialRecord(fault="preempt", verdict="survived", reason="", run=recovery)]
    outcome, check = Exploration(budget, seed), SimpleNamespace(trial=trial, baseline=TARGET)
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


def test_a_failure_that_does_not_come_again_is_not_the_finding():
    outcomes = iter([True, True])

    assert search(lambda schedule: next(outcomes, False), budget=5).failure is None


def test_public_schedules_shrink_to_one_preemption():
    drawn = strategies.schedules(strategies.file_ops("*.pkl"))

    ((fault, trigger),) = find(drawn, lambda schedule: "rename" in describe(schedule))

    assert (fault, repr(trigger)) == (faults.Preempt(), "when.file_op('rename', '*.pkl')")


def test_a_strategy_refuses_a_bad_operation_before_anything_is_drawn():
    with pytest.raises(UsageError, match="Did you mean 'rename'"):
        strategies.file_ops("*.pkl", ops=["renam"])


@pytest.mark.parametrize(
    ("verdict", "fault", "acts", "seen"),
    [
        ("restarted", "preempt", ["again", *WHOLE], "/ckpt 6 times, but it was never read"),
        ("restarted", "preempt", ["again", *WHOLE], "-cpi"),
        ("restarted", "preempt", ["again", "load ckpt", *WHOLE], "It read /ckpt, and still"),
        ("failed", "kill-mid-write", ["again"], "It overwrites /ckpt in place"),
        ("failed", "preempt", [], "It was not requeued"),
    ],
)
def test_advice_says_what_was_seen(verdict, fault, acts, seen):
    baseline = Baseline(CLEAN, BaselineProfile(CLEAN, CLEAN), (), "24.11", "gmx mdrun")

    advice = mitigation(verdict, fault, run_of(*HALF, *acts), baseline)

    assert seen in advice
    assert ("--requeue" in advice) == (not acts)


@pytest.mark.parametrize(("ended", "has_hung"), [(1, True), (2, False), (5, True)])
def test_a_trial_has_not_hung_while_the_clean_runs_tasks_keep_ending(ended, has_hung, monkeypatch):
    now = 0
    monkeypatch.setattr("time.monotonic", lambda: now)
    deadline = _RenewedDeadline(10, jobs=3)
    deadline.note_ended(1)

    now = deadline.seconds
    deadline.note_ended(ended)

    assert deadline.passed == has_hung
