"""Where faults are aimed, on made-up runs."""

import pytest

from slurmfault._check.aiming.moments import Place
from slurmfault._check.aiming.profile import Profile
from slurmfault._check.aiming.time_limit import has_own_timer
from slurmfault._check.kinds import KINDS
from slurmfault._check.work.sides import Use
from slurmfault._trials.run import Chain, chains
from slurmfault._trials.trace import PRINT, Event, common_glob, saves_in

from .made_up import baseline_of, run_of, sides_of, steps


def middle(*acts):
    return baseline_of(*acts).profile.middle()


def test_a_fault_comes_after_the_whole_round_of_saves():
    point = middle(*steps(1, 6, "replace a", "replace b"))

    assert point.counts == {PRINT: 3, "open": 6, "close": 6, "rename": 6}


def test_so_it_does_in_a_job_that_is_too_quick_to_time():
    assert middle(*steps(1, 6, "replace a", "replace b", pause=0)).counts["rename"] % 2 == 0


def test_a_fault_waits_for_a_late_first_checkpoint():
    assert middle(*steps(1, 10), "save ckpt", *steps(11, 12)).counts[PRINT] >= 10


def test_a_fault_prefers_a_moment_with_unsaved_work():
    point = middle(*steps(1, 5), "save a", *steps(6, 10), "save a")

    assert point.counts == {PRINT: 6, "close": 1}


def test_a_slow_start_is_not_taken_for_the_work():
    point = middle("loading", 30, *steps(1, 6))

    assert (point.counts, point.place.delay) == ({PRINT: 3}, 0)


def test_nor_is_a_second_long_pause_before_the_first_save():
    run = run_of(18, "started", 6, *steps(1, 8, "save model"))
    profile = Profile(run, run)

    assert len({profile.place_after(each) for each in profile.rounds["/model"]}) == 8
    assert profile.start_up == pytest.approx(24, abs=0.5)


@pytest.mark.parametrize("save", ["replace model", "append ledger", "sync"])
def test_nor_is_one_before_a_few_silent_saves(save):
    point = middle(1.5, "started", 1.5, *[act for _ in range(4) for act in (save, 0.4)])

    assert point.counts != {PRINT: 1}
    assert point.place.done > 2


def test_the_late_fault_lies_late_among_the_steps_however_long_the_start():
    run = run_of(18, "started", 6, *steps(1, 20, "save model"), "save answer")
    profile = Profile(run, run)

    (late, *_), _ = profile.others(profile.middle().place, Use(["/model"], []))

    assert profile.moment(late).counts[PRINT] == 1 + 17


def test_a_silent_job_is_struck_half_way_through_its_silence():
    point = middle("a", 0.03, "b", 0.03, "c", 4)

    assert (point.counts, point.place.delay) == ({PRINT: 3}, pytest.approx(2, abs=0.01))


def test_an_instant_job_is_held_before_its_save_or_not_at_all():
    assert middle().is_before
    assert Profile(run_of("hello"), run_of("hello")).middle() is None


def test_a_rename_to_a_backup_is_no_part_of_a_save():
    events = run_of("save a").events
    backup = Event(1, 1, 0, "rename", "/a", target="/a.bak")

    assert [save.path for save in saves_in([*events, backup, *events])] == ["/a", "/a"]


def test_a_draft_that_a_fault_cuts_short_makes_no_backups_of_the_earlier_ones():
    def draft(start, *ops):
        details = {"handle": ("c1", start), "size": 1, "target": "/a"}
        return [Event(start + n / 100, 1, 0, op, "/a.tmp", **details) for n, op in enumerate(ops)]

    events = [*draft(1, "open", "write", "close", "rename"), *draft(2, "open", "write")]

    assert [save.path for save in saves_in(events)] == ["/a", "/a.tmp"]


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


@pytest.mark.parametrize(
    ("program", "has_timer"),
    [
        ("if time.monotonic() - began > 3600: stop()", True),
        ("t = perf_counter()\nspent = now() - t\nwhile spent < LIMIT:", True),
        ("t = perf_counter()\nif epoch > 3:\n  print(perf_counter() - t)", False),
    ],
)
def test_a_monotonic_clock_is_a_timer_only_if_it_is_tested(program, has_timer):
    assert has_own_timer(baseline_of(source=f"sbatch job.sh\n{program}")) == has_timer


def test_a_job_carries_on_from_its_submitter_and_not_from_its_sibling():
    calls = [{"words": [], "by": by} for by in (None, None, "1")]
    calls.append({"words": ["-d", "afterany:3"], "by": None})

    found = chains(dict.fromkeys("1234", "job") | {"3": "slurm_script"}, calls)

    assert list(found.values()) == [Chain("job", number) for number in (0, 1, 0, 0)]


def write_error(baseline):
    return KINDS["io-error"].plan(baseline, None)


def test_a_file_that_stays_open_is_struck_in_a_middle_flush():
    flushes = [act for n in range(1, 9) for act in (0.1, f"flush {n}")]

    assert write_error(baseline_of(*flushes)).aim == "EIO in /h5 (flush 5 of 8) and in /answer"


WITH_A_SIDE_FILE = steps(1, 6, "save best", "replace progress")


def test_a_write_fault_strikes_what_a_restart_reads_and_not_what_looks_like_it():
    restart = [*steps(1, 3, "save best", "replace progress"), "fault", "again", "load progress"]

    plan = write_error(baseline_of(*WITH_A_SIDE_FILE, restart=restart))

    assert (plan.aim, plan.remark) == ("EIO in /progress (save 4 of 6) and in /answer", "")


def test_so_it_does_if_the_side_file_is_the_result():
    work = steps(1, 6, "save answer", "replace progress")

    plan = write_error(baseline_of(*work, restart=[*work, "fault", "again", "load progress"]))

    assert "/progress" in plan.aim


@pytest.mark.parametrize(
    ("restart", "remark"),
    [
        (None, "No restart was seen, so /best is only taken to be the checkpoint."),
        (["fault", "again"], "No checkpoint was struck: a restart uses no regular save."),
    ],
)
def test_a_guess_at_the_checkpoint_is_called_one(restart, remark):
    assert write_error(baseline_of(*WITH_A_SIDE_FILE, restart=restart)).remark == remark


def test_a_mapped_checkpoint_is_said_to_be_out_of_reach():
    work = steps(1, 6, "sync", "save best")
    baseline = baseline_of(*work, restart=[*work, "fault", "again", "sync"])

    assert "The checkpoint itself, /h5, was never struck" in write_error(baseline).remark


def test_a_checkpoint_that_is_read_only_for_a_backup_is_not_used():
    sides = sides_of("save ckpt", "save warm", "fault", "again", "back-up ckpt")

    assert sides.use() == Use(read=[], skipped=["/warm"])


def lines_before_the_others(acts, use):
    profile = baseline_of(*acts).profile
    places, _ = profile.others(profile.middle().place, use)
    return [sum(mark.op == PRINT for mark in profile.marks[: place.done]) for place in places]


def test_a_job_is_interrupted_again_late_and_never_inside_its_warm_up():
    acts = [*steps(1, 8), "save warm", *steps(9, 20)]

    assert lines_before_the_others(acts, Use(["/warm"], [])) == [17]


def test_it_is_interrupted_before_its_checkpoint_if_no_later_one_comes():
    acts = [*steps(1, 5), "save ckpt", *steps(6, 10), "save ckpt"]

    assert lines_before_the_others(acts, Use(["/ckpt"], [])) == [4]


def test_a_job_whose_counts_vary_is_found_by_its_effort():
    first, second = (run_of(*[1.2 / n, "save ckpt"] * n, "save answer") for n in (5, 6))
    moment = Profile(first, second).middle()
    has_come = moment.counter()

    faster = run_of(*[0.1, "save ckpt"] * 12).events
    struck = next(event for event in faster if has_come(event, event.effort))

    assert (struck.op, struck.effort) == ("close", pytest.approx(0.55, abs=0.1))


def test_a_silence_that_ends_sooner_than_before_is_struck_at_its_end():
    has_come = baseline_of(4).profile.moment(Place(0, 3)).counter()

    seen = [has_come(event, event.effort) for event in run_of(2, "save answer").events[:2]]

    assert seen == [False, True]
