"""--until, its proposal, and a job that saves by the clock."""

import re
import shlex
from pathlib import Path

import pytest

from slurmfault import Check, SlurmfaultError, faults, when
from slurmfault._check.long_jobs import shortening
from slurmfault._check.long_jobs.course import course_of

from .made_up import run_of

ENDLESS = Path(__file__).parent / "jobs/endless"


def course(line, count=60, every=5):
    """A step takes half a second."""
    saves = (["replace ckpt"] * (n % every == 0) for n in range(1, count + 1))
    acts = [act for n, save in enumerate(saves, 1) for act in (0.5, line(n), *save)]
    return run_of("will stop at step 9999", *acts)


def options_in(advice):
    return dict(word.split("=", 1) for word in shlex.split(advice.rpartition(" add ")[2]))


def proposed(run, timeout=600):
    return options_in(shortening.proposal(run, timeout, lambda *_: run, {}))


@pytest.mark.parametrize(
    "line",
    [
        lambda n: f"step {n} loss {1 / n:.3f}",
        lambda n: f"[12:00:{n % 60:02}] epoch {n:03}/500 (it's $HOME)",
        lambda n: f"   {500 * n:8}   {n / 7:.5f}  -{n}.25e-3",
        lambda n: f"{1000 * n},{n / 3}",
    ],
)
def test_the_proposed_line_follows_four_checkpoints_and_no_earlier_line_matches(line):
    run = course(line)

    pattern = proposed(run)["--until"]

    lines = run.jobs[0].outputs[0].splitlines()
    assert [text for text in lines if re.search(pattern, text)] == [line(22)]
    assert " " not in pattern


def test_checkpoints_that_lie_beyond_the_time_out_are_reckoned_with():
    options = proposed(course(lambda n: f"epoch {n}", count=50, every=20), timeout=25)

    steps = [n for n in range(200) if re.search(options["--until"], f"epoch {n}")]
    assert steps in ([81], [82], [83])
    assert int(options["--timeout"]) > 2 * 41


def test_the_setting_to_lower_is_named():
    texts = {
        "train.py": "lr = 3\nargs = TrainingArguments(save_steps=50_000)\n# save_every = 2",
        "in.melt": "thermo 100\nrestart 100000 a.restart",
    }

    said = shortening.no_checkpoint(texts)

    assert "`save_steps=50_000` (train.py, line 2) or `restart 100000` (in.melt, line 2)." in said


def test_a_file_that_only_grows_is_no_checkpoint():
    run = run_of(*(act for n in range(9) for act in (0.1, f"step {n}", "append rows")))

    assert not course_of(run).checkpoints


def check_of(*words, results=("state*.json",), **options):
    return Check(["sbatch", *words], folder=ENDLESS, results=results, **options)


@pytest.mark.engine
def test_the_proposal_for_a_job_of_days_works_as_it_is_pasted():
    with (
        pytest.raises(SlurmfaultError, match="It makes progress") as refusal,
        check_of("job.sbatch", "steps", timeout=6),
    ):
        pass
    until = options_in(str(refusal.value).partition("\n")[0])["--until"]

    with check_of("job.sbatch", "steps", until=until) as check:
        preempted, out_of_time = map(check.trial, ("preempt", "time-limit"))

    assert (preempted.verdict, out_of_time.verdict) == ("survived", "failed"), preempted
    assert out_of_time.resubmitted.verdict == "survived"


@pytest.mark.engine
def test_a_wrong_restart_shows_at_the_line():
    with check_of("job.sbatch", "doubles", until=r"step 20\b") as check:
        trial = check.trial("preempt")

    assert (trial.verdict, "state.json has" in trial.reason) == ("wrong-result", True), trial


@pytest.mark.engine
def test_each_task_of_an_array_ends_at_its_own_line_and_no_trap_runs():
    verify = "[ ! -e trapped ] && [ $(grep -l '\"step\": 10,' state?.json | wc -l) = 3 ]"

    with check_of(
        "--array=1-3%2", "job.sbatch", "steps", until=r"step 12\b", verify=verify
    ) as check:
        assert check.trial("stripped-env").verdict == "survived"


@pytest.mark.engine
def test_a_job_that_saves_every_half_hour_has_its_clock_moved():
    with check_of("job.sbatch", "time", until=r"step 25\b") as check:
        trial = check.trial("node-loss")

        assert "the clock moves on 61 minutes" in check._checker.adaptations[-1]
    assert trial.verdict == "survived", trial


@pytest.mark.engine
def test_where_the_clock_does_not_help_the_setting_is_named():
    with check_of("job.sbatch", "monotonic", until=r"step 5\b", results=()) as check:
        notes = check._checker.notes

    assert "lower `SAVE_EVERY_SECONDS = 1800` (train.py, line 7)" in notes[0]


@pytest.mark.engine
def test_a_fault_at_the_line_itself_leaves_no_job_running():
    with check_of("job.sbatch", "steps", until=r"step 18\b") as check:
        schedule = [(faults.Preempt(), when.output("step 18 of 1000000\n"))]
        run = check._checker.trials.scheduled(schedule, measures=False).run

    assert (run.fired, run.hang, len(run.jobs[0].outputs)) == (1, "", 2)
    assert run.stop
