"""The states that a crash can leave in a save, on made-up runs."""

import pytest

from slurmfault._check.crashes import states
from slurmfault._check.crashes.recording import MOST_STATES, crashes_of
from slurmfault._trials.trace import PRINT, START, family

from .made_up import baseline_of, run_of, steps


def found(*acts, **fields):
    """Each state as its files' conditions."""
    events = [e for e in run_of(*acts, **fields).events if e.op not in (START, PRINT)]
    return [
        ", ".join(f"{family(path)} {each.word}" for path, each in state.files.items())
        for state in states.states_of(events, family)
    ]


def crashes(*each, restart=None, **fields):
    return crashes_of(baseline_of(*steps(1, 6, *each), restart=restart, **fields))


def test_a_small_write_is_never_torn_and_a_large_one_only_at_a_page():
    assert found("save a", size=4096) == ["", "/a empty", "/a whole"]
    assert found("save a", size=4097) == ["", "/a empty", "/a part", "/a whole"]
    assert (
        "at 8192 of 20000 bytes into the write to /a"
        in crashes("save a", size=20_000).tried[2].plan.aim
    )


def test_a_rename_never_overtakes_the_data():
    assert found("replace a") == ["", "/a.tmp# empty", "/a.tmp# whole", "/a whole"]


def test_what_is_not_synced_may_be_lost_although_a_later_file_is_there():
    assert {"/a empty, /b whole", "/a whole, /b whole"} <= set(found("append a", "save b"))


def test_many_files_of_one_kind_add_no_states_but_the_last_is_not_missed():
    few, many = ([f"save part{n}" for n in range(count)] for count in (3, 300))

    assert len(found(*few)) == len(found(*many)) == 5
    assert found(*few)[-1].count("whole") == 3


def test_the_checkpoint_comes_first_and_then_the_result():
    chosen = crashes("replace ckpt")

    assert [crash.plan.aim.partition(", after")[0] for crash in chosen.tried] == [
        "no save is under way",
        "/ckpt.tmp11 is empty, /ckpt is as it was",
        "/ckpt.tmp11 is written, /ckpt is as it was",
        "/ckpt is written, /answer is empty",
        "/ckpt is written, /answer is written",
    ]
    assert chosen.saves == "a save of /ckpt and of the result"


@pytest.mark.parametrize(
    ("saving", "state", "advice"),
    [
        (["save a"], "/a is empty, after the open of /a and before the write", "overwrites /a in"),
        (
            ["replace a", "replace b"],
            "/a is written, /b is as it was, after the rename",
            "/a and then /b",
        ),
        (["unlink a", "replace a"], "/a is gone, after the unlink of /a", "takes /a away"),
        (
            ["append rows", "replace a"],
            "/a is written, /rows lacks what was not synced",
            "Sync or close",
        ),
        (["replace a"], "is empty, /a is as it was", "trips over the /a.tmp"),
    ],
)
def test_a_state_is_named_with_its_operations_and_its_flaw(saving, state, advice):
    restart = [*steps(1, 3, *saving), "fault", "again", "load a", "load b", "load rows"]

    crash = next(each for each in crashes(*saving, restart=restart).tried if state in each.plan.aim)

    assert advice in crash.flaw.advice


def test_a_file_that_is_saved_between_two_checkpoints_is_covered():
    work = steps(1, 6, "replace weights", 0.1, "replace epoch")
    restart = [*work, "fault", "again", "load weights", "load epoch"]

    aims = [crash.plan.aim for crash in crashes_of(baseline_of(*work, restart=restart)).tried]

    assert any("is written" in aim and "as it was, after the rename" in aim for aim in aims)


def test_a_status_file_that_nothing_reads_adds_no_states():
    restart = [*steps(1, 3, "replace ckpt"), "fault", "again", "load ckpt"]

    with_status = crashes("save best", "replace ckpt", restart=restart)

    assert len(with_status.tried) == len(crashes("replace ckpt").tried)


def test_of_a_mapping_the_states_between_its_syncs_are_tried():
    work = ("sync", "sync", "save best")
    chosen = crashes(*work, restart=[*steps(1, 6, *work), "fault", "again", "sync"])

    assert "after the fsync of /h5 and before the fsync of /h5" in chosen.tried[1].plan.aim
    assert "mapping" in chosen.remark


def test_of_very_many_states_an_even_sample_is_tried():
    saving = [f"replace {letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]

    chosen = crashes(*saving)

    assert (len(chosen.tried), chosen.total) == (MOST_STATES, 80)
