"""What a second sbatch does after a failure, and how the report opens."""

from pathlib import Path

import pytest

from slurmfault import Check, Trial
from slurmfault._check.summary import summary
from slurmfault._trials.verdicts import Verdict, severity

JOBS = Path(__file__).parent / "jobs"
LOOP = """
for step in $(seq $(($(cat step 2> /dev/null) + 1)) 12); do
    sleep 0.15; echo "step $step"; {}
done
echo done > answer.txt
"""
SAVES = "echo $step > step.new; mv step.new step"
HABITS = {
    "survived": (LOOP.format(SAVES), "It stopped at step"),
    "restarted": (LOOP.format(":"), "had saved nothing"),
    "failed": (
        f"mkdir job.lock || exit 1\n{LOOP.format(SAVES)}rmdir job.lock",
        "It found job.lock, which a clean run removes.",
    ),
    "wrong-result": (
        f"echo begun >> answer.txt\n{LOOP.format(SAVES)}".replace("done >", "done >>"),
        "line 2",
    ),
}


@pytest.mark.engine
@pytest.mark.parametrize("verdict", HABITS)
def test_a_job_that_nothing_requeues_is_submitted_again(tmp_path, verdict):
    script, reason = HABITS[verdict]
    (tmp_path / "job.sh").write_text(f"#!/bin/bash\n#SBATCH --no-requeue\n{script}\n")

    with Check(tmp_path / "job.sh", results=["answer.txt"]) as check:
        trial = check.trial("preempt")

    assert (trial.verdict, trial.resubmitted.verdict) == ("failed", verdict), trial
    assert reason in trial.resubmitted.reason


@pytest.mark.engine
def test_a_destroyed_checkpoint_is_told_from_a_stop():
    with Check(JOBS / "python/in_place.sbatch", results=["answer.txt"]) as check:
        stopped, torn, preempted = map(check.trial, ("time-limit", "kill-mid-write", "preempt"))

    assert [trial.verdict for trial in (stopped, torn)] == ["failed", "failed"]
    assert (stopped.resubmitted.verdict, preempted.resubmitted) == ("survived", None)
    assert torn.resubmitted.verdict == "failed"
    assert "It had just read model.pkl. Its last line is 'EOFError" in torn.resubmitted.reason
    assert "model.pkl is empty, after the open of model.pkl and before the write" in torn.reason


def trial(fault, verdict, again=None, mitigation=None):
    resubmitted = again and trial(fault, again)
    fields = {"reason": "", "resubmitted": resubmitted, "mitigation": mitigation}
    return Trial(fault=fault, verdict=Verdict(verdict), **fields)


TRIALS = [
    trial("kill-mid-write", "failed", "hung", "It overwrites a in place. Rename it. And more."),
    trial("io-error", "wrong-result", mitigation="Check."),
    trial("oom", "failed", "restarted"),
    trial("time-limit", "failed", "survived", "Slurm never requeues it."),
    trial("disk-full", "unverified"),
    trial("stripped-env", "not-tested"),
    trial("preempt", "survived"),
    trial("node-loss", "survived"),
]


def test_what_a_second_sbatch_cannot_mend_comes_first():
    assert sorted(TRIALS[5::-1], key=severity) == TRIALS[:6]


def test_the_report_opens_with_what_survives_what_is_lost_and_what_to_change():
    assert summary(TRIALS) == (
        "The job survives preempt and node-loss by itself, and needs a second sbatch after "
        "time-limit. A second sbatch cannot mend it after kill-mid-write; it gives a wrong result "
        "after io-error; it starts over after oom; no verdict was reached for disk-full. First, "
        "for kill-mid-write: it overwrites a in place; rename it."
    )
    assert summary(TRIALS[3:4]).endswith("First, for time-limit: Slurm never requeues it.")
    assert summary(TRIALS[6:7]) == "The job survives preempt by itself."
    assert summary(TRIALS[5:6]) == "No fault could be tried on this job."
