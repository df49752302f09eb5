"""`check` of jobs that need a GPU."""

import json
import shutil
from pathlib import Path

import pytest

from slurmfault import Check
from slurmfault._cli import main

pytestmark = pytest.mark.engine

JOBS = Path(__file__).parent / "jobs"
TORCH = ["python=3.12", "pytorch * cpu_generic*", "lightning=2.6.6"]


@pytest.fixture
def check(capsys, tmp_path, monkeypatch):
    """Gives the command's status, and its report."""
    shutil.copytree(JOBS, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(script, faults):
        status = main(["check", script, "--result", "result.txt", "--faults", faults, "--json"])
        return status, json.loads(capsys.readouterr().out)

    return run


def verdicts(report):
    return [trial["verdict"] for trial in report["trials"]]


def test_a_job_that_fails_without_gpus_gets_them_and_the_report_says_so(check):
    status, report = check("plain.sbatch", "preempt")

    assert (status, verdicts(report), report["fidelity"]) == (0, ["survived"], "simulated")
    assert "simulated GPUs of 16384 MB" in " ".join(report["adaptations"])


def test_a_lost_gpu_fails_a_plain_job_and_the_advice_is_to_leave(check):
    status, report = check("plain.sbatch", "gpu-lost")

    (trial,) = report["trials"]
    assert (status, trial["verdict"]) == (1, "failed")
    assert "requeue_elsewhere" in trial["mitigation"]


def test_a_job_that_leaves_the_node_survives():
    with Check(["sbatch", "escaping.sbatch"], folder=JOBS, results=["result.txt"]) as check:
        assert check.trial("gpu-lost").verdict == "survived"


def test_a_job_without_gpus_gets_no_simulation(check):
    status, report = check("no_gpu.sbatch", "gpu-lost")

    assert (status, verdicts(report), report["fidelity"]) == (5, ["not-tested"], None)


def test_what_cannot_be_simulated_is_not_the_jobs_fault(check):
    status, report = check("kernel.sbatch", "preempt,node-loss")

    assert (status, verdicts(report)) == (5, ["not-tested"] * 2)
    assert "cannot run a program that calls CUDA itself" in report["trials"][0]["reason"]
    assert report["baseline"]["findings"] == []


@pytest.mark.slurmfault_needs("memory")
def test_nor_is_main_memory_that_its_tensors_may_have_filled(check):
    status, report = check("large.sbatch", "gpu-lost")

    assert (status, verdicts(report)) == (5, ["not-tested"])
    assert "more --mem" in report["trials"][0]["reason"]


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("words", "fault", "verdict"),
    [
        ("whole", "preempt", "survived"),
        ("forgets", "preempt", "wrong-result"),
        ("whole", "gpu-lost", "failed"),
        ("whole requeue_elsewhere", "gpu-lost", "survived"),
        ("falls-back requeue_job", "gpu-lost", "unverified"),
        ("graph", "preempt", "not-tested"),
    ],
)
def test_a_pytorch_job_gets_its_verdict(words, fault, verdict):
    command = ["sbatch", "train.sbatch", *words.split()]
    with Check(command, folder=JOBS, results=["result.txt"], conda=TORCH) as check:
        trial = check.trial(fault)

    assert trial.verdict == verdict, trial
