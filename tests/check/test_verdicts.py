"""Scripts with one known habit each, on a real cluster."""

from pathlib import Path

import pytest

from slurmfault import Check, Site, SlurmfaultError
from slurmfault._cluster import capabilities

pytestmark = pytest.mark.engine

JOBS = Path(__file__).parent / "jobs"
STEPS = {"results": ["answer.txt"], "progress": r"step (\d+)"}

HABITS = [
    ("shell/no_checkpoint.sbatch", STEPS, {"preempt": "restarted", "kill-mid-write": "not-tested"}),
    ("shell/local_scratch.sbatch", STEPS, {"preempt": "restarted"}),
    ("shell/appends.sbatch", STEPS, {"preempt": "wrong-result"}),
    ("shell/no_requeue.sbatch", STEPS, {"preempt": "failed", "time-limit": "failed"}),
    ("shell/resubmits.sbatch", STEPS, {"time-limit": "survived"}),
    ("shell/late_trap.sbatch", STEPS, {"time-limit": "failed"}),
    (
        "python/in_place.sbatch",
        STEPS,
        {"io-error": "failed", "preempt": "survived", "kill-mid-write": "failed"},
    ),
    (
        "python/hides_errors.sbatch",
        STEPS,
        {"stale-handle": "wrong-result", "disk-full": "wrong-result"},
    ),
    ("python/on_signal.sbatch", STEPS, {"preempt": "survived", "node-loss": "restarted"}),
    (
        "array/parts.sbatch",
        {"results": ["parts"], "progress": r"part (\d+)"},
        {"preempt": "survived"},
    ),
]


@pytest.mark.parametrize(("script", "options", "verdicts"), HABITS, ids=[h[0] for h in HABITS])
def test_a_habit_gets_its_verdict(script, options, verdicts):
    with Check(JOBS / script, **options) as check:
        trials = [check.trial(fault) for fault in verdicts]

    assert {trial.fault: trial.verdict for trial in trials} == verdicts, trials


def test_a_lock_that_is_left_behind_hangs(monkeypatch):
    monkeypatch.setattr("slurmfault._check.checker._RECOVERY_SECONDS", 12)
    with Check(JOBS / "shell/lock.sbatch", **STEPS) as check:
        trial = check.trial("preempt")

    assert trial.verdict == "hung"
    assert "time-out" in trial.mitigation


def test_a_careful_script_from_another_site_runs_unedited_and_survives():
    options = {"results": ["/scratch/user/run1/answer.txt"], "progress": r"epoch (\d+)"}
    with Check(JOBS / "careful/train.sbatch", env={"EPOCHS": "12"}, **options) as check:
        faults = ("stale-handle", "stripped-env", "missing-proc", "time-limit", "kill-mid-write")
        trials = [check.trial(fault) for fault in faults]

    assert [trial.verdict for trial in trials] == ["survived"] * 5, trials
    assert "stopped at step 6, and went on from step 3; 50% kept" in trials[-1].reason


def test_verify_judges_a_result_that_differs_from_run_to_run():
    verify = 'test "$(head -n 1 answer.txt)" = 36'
    with Check(JOBS / "shell/random.sbatch", verify=verify, **STEPS) as check:
        assert check.trial("missing-proc").verdict == "survived"
        is_enforced = not capabilities.WHY_MISSING["memory"](check._checker.slurm)
        assert check.trial("oom").verdict == ("failed" if is_enforced else "not-tested")


def test_an_old_result_in_the_folder_does_not_pass_verify(tmp_path):
    (tmp_path / "job.sh").write_text("#!/bin/bash\nsrun sh -c 'echo 55 > answer.txt'\ntrue\n")
    (tmp_path / "answer.txt").write_text("55\n")

    with Check(tmp_path / "job.sh", verify="grep -qx 55 answer.txt") as check:
        assert check.trial("stripped-env").verdict == "wrong-result"


def test_a_strict_script_with_its_sites_habits_runs_even_without_its_environment():
    with Check(JOBS / "shell/site_habits.sbatch", verify="grep -qx '2 GPUs' answer.txt") as check:
        assert check.trial("stripped-env").verdict == "survived"


def test_tolerance_and_ignore_accept_rounding_and_a_date_but_not_a_wrong_sum(tmp_path):
    (tmp_path / "job.sh").write_text(
        "#!/bin/bash\nfor n in 1 2 3 4; do echo step $n; sleep .2; done\n"
        'echo "made on $(date +%F.%N)" > answer.txt\n'
        'echo "${WEIGHT:-1}.000000$((${SLURM_RESTART_COUNT:-0} + 1))" >> answer.txt\n'
    )
    (tmp_path / "submit.sh").write_text("WEIGHT=2 sbatch job.sh\n")
    options = {"folder": tmp_path, "tolerance": 1e-6, "ignore": ["^made on"], **STEPS}

    with Check(["bash", "submit.sh"], **options) as check:
        verdicts = [check.trial(fault).verdict for fault in ("preempt", "stripped-env")]

    assert verdicts == ["restarted", "wrong-result"]


def test_a_very_wide_job_runs_on_two_nodes(tmp_path):
    script = "#!/bin/bash\n#SBATCH -N 64 -n 128\nsrun hostname > answer.txt\n"
    (tmp_path / "job.sh").write_text(script)
    verify = 'test "$(wc -l < answer.txt) $(sort -u answer.txt | xargs)" = "4 c1 c2"'

    with Check(tmp_path / "job.sh", verify=verify) as check:
        assert check.trial("stripped-env").verdict == "failed"


@pytest.mark.parametrize("size", ["-n 2", "-n 2 -c 32"])
def test_a_job_from_a_site_of_whole_nodes_gets_them(size, tmp_path):
    script = f"#!/bin/bash\n#SBATCH -N 1\nsrun {size} /bin/hostname > answer.txt\ndate\n"
    (tmp_path / "job.sh").write_text(script)
    verify = 'test "$(wc -l < answer.txt)" = 2'

    with Check(tmp_path / "job.sh", verify=verify, timeout=60) as check:
        assert check.trial("stripped-env").verdict == "survived"


def test_a_job_that_starts_over_at_its_time_limit_has_failed(tmp_path):
    (tmp_path / "job.sh").write_text(
        "#!/bin/bash\n#SBATCH --time=4:00:00 --signal=B:USR1@300\n"
        "trap 'sbatch \"$0\"; exit 0' USR1\n"
        "for n in {1..8}; do sleep 0.2; echo step $n; done\necho 8 > answer.txt\n"
    )

    with Check(tmp_path / "job.sh", **STEPS) as check:
        trial = check.trial("time-limit")

    assert (trial.verdict, trial.kept, "would never end" in trial.reason) == ("failed", 0, True)


def test_verify_sees_the_clean_runs_results(tmp_path):
    script = "#!/bin/bash\n/bin/mkdir out\n{ echo ${FACTOR:-1}; /bin/date +%N; } > out/answer\n"
    (tmp_path / "job.sh").write_text(script)
    (tmp_path / "submit.sh").write_text("FACTOR=2 sbatch job.sh\n")
    verify = 'diff <(head -n 1 out/answer) <(head -n 1 "$SLURMFAULT_CLEAN_RESULTS/out/answer")'

    with Check(["bash", "submit.sh"], folder=tmp_path, results=["out"], verify=verify) as check:
        trial = check.trial("stripped-env")

    assert (trial.verdict, "--verify exits with 1 (> 2)" in trial.reason) == ("wrong-result", True)


def test_two_files_that_are_each_replaced_break_in_the_state_between_them():
    with Check(JOBS / "two_files/train.sbatch", results=["answer.txt"]) as check:
        trial = check.trial("kill-mid-write")

    assert trial.verdict == "wrong-result"
    assert trial.aim == (
        "weights.txt is written, epoch.txt is as it was, after the rename of weights.txt.tmp to "
        "weights.txt and before the open of epoch.txt.tmp"
    )
    assert "It saves weights.txt and then epoch.txt" in trial.mitigation


def test_a_heterogeneous_job_gets_all_its_parts_and_is_judged_as_one(tmp_path):
    (tmp_path / "job.sh").write_text(
        "#!/bin/bash\n#SBATCH --partition=plain --nodes=2\n#SBATCH hetjob\n"
        "#SBATCH --partition=fast --constraint=big\nsrun --het-group=1 bash work.sh\n"
    )
    (tmp_path / "work.sh").write_text(
        "for n in $(seq $(($(cat step) + 1)) 12); do\n"
        "  sleep 0.2; echo step $n; echo $n > step.new; mv step.new step\n"
        "done\necho $SLURM_HET_SIZE > answer.txt\n"
    )

    with Check(tmp_path / "job.sh", verify="grep -qx 2 answer.txt", **STEPS) as check:
        trials = [check.trial(fault) for fault in ("missing-proc", "node-loss")]

    assert [trial.verdict for trial in trials] == ["survived"] * 2, trials


def test_a_job_that_can_never_start_says_so_long_before_its_time_out(tmp_path):
    (tmp_path / "job.sh").write_text("#!/bin/bash\n#SBATCH --time=2:00:00\ndate\n")
    check = Check(tmp_path / "job.sh", site=Site(partitions={"short": {"MaxTime": "60"}}))

    with pytest.raises(SlurmfaultError, match=r"can never start here.*PartitionTimeLimit"), check:
        pass
