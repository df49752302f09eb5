"""The verdicts on the jobs of the framework scenarios, with and without their fixes."""

from pathlib import Path

import pytest

from slurmfault import Check

pytestmark = pytest.mark.heavy

SCENARIOS = Path(__file__).parents[2] / "scenarios"
TORCH = ["python=3.12", "pytorch * cpu_generic*", "lightning=2.6.6"]
OPTIONS = {
    "lightning_requeue": {"conda": TORCH, "results": ["slope.txt"], "progress": r"epoch (\d+)"},
    "gromacs_time_limit": {
        "conda": ["gromacs=2026.3=nompi_h*"],
        "results": ["md.gro"],
        "env": {"STEPS": "10000"},
    },
    "torchrun_node_loss": {
        "conda": TORCH,
        "results": ["weights.txt"],
        "progress": r"step (\d+) done",
    },
    "hdf5_flush": {"conda": ["python=3.12", "h5py=3.16"], "results": ["range.txt"]},
}
# GROMACS saves by the clock, so on a machine whose speed varies its saves may prove nothing.
JOBS = {
    "lightning_requeue train.sbatch": {"preempt": ("restarted", "ckpt_path")},
    "lightning_requeue resume.sbatch": {"preempt": ("survived", "")},
    "gromacs_time_limit plain.sbatch": {
        "preempt": ("restarted unverified", "-cpi"),
        "time-limit": ("failed", "-maxh"),
    },
    "gromacs_time_limit chained.sbatch": {
        "preempt": ("survived unverified", ""),
        "time-limit": ("survived unverified", ""),
    },
    "torchrun_node_loss train.sbatch in-place": {
        "kill-mid-write": ("failed", "overwrites model.pt")
    },
    "torchrun_node_loss train.sbatch atomic": {"kill-mid-write": ("survived", "")},
    "hdf5_flush simulate.sbatch flush": {
        "kill-mid-write": ("wrong-result", "overwrites state.h5 in place")
    },
    "hdf5_flush simulate.sbatch atomic": {"kill-mid-write": ("survived", "")},
}


@pytest.mark.parametrize("job", JOBS)
def test_a_frameworks_job_gets_its_verdict_and_advice(job):
    name, *words = job.split()
    with Check(["sbatch", *words], folder=SCENARIOS / name, **OPTIONS[name]) as check:
        trials = [check.trial(fault) for fault in JOBS[job]]

    for trial, (verdicts, advice) in zip(trials, JOBS[job].values(), strict=True):
        assert trial.verdict in verdicts.split(), trials
        assert advice in (trial.mitigation or ""), trial
