"""An imported site refuses and preempts as the real one does."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from slurmfault import FaultNeverFired, Site, SubmissionRefused, faults, when

pytestmark = pytest.mark.engine

EXAMPLES = Path(__file__).with_name("examples")
large = pytest.mark.slurmfault_site(Site.from_slurm(EXAMPLES / "slurm.conf"))


@large
def test_a_large_sites_refusals_hold(script):
    job = script("echo $SLURM_CLUSTER_NAME $SLURM_NODELIST", "-pgpu", "-Aabc@h100", "-N2").wait()

    assert job.output == "atlas gpu[001-002]\n"
    for options, words in [
        (["--nodes=513"], "Node count specification invalid"),
        (["--nodes=3"], "not its real nodes: it needs 3, and the partition batch has 2"),
        (["--time=3-0"], "time limit is invalid"),
        (["--mem=200G"], "configuration is not available"),
        (["--partition=gpu"], "Invalid account"),
        (["--licenses=matlab:3"], "Invalid license"),
    ]:
        with pytest.raises(SubmissionRefused, match=words):
            script("true", *options)


@large
@pytest.mark.parametrize("option", ["--ntasks=65", "--nodelist=cpu0500"])
def test_a_job_that_fits_only_the_real_site_says_so(script, option):
    with pytest.raises(SubmissionRefused, match="fits the site, but not its real nodes"):
        script("true", option).wait()


@large
def test_only_the_partition_that_the_site_preempts_is_preempted(fault_cluster, script):
    safe = script("echo up; sleep 600", "--nodelist=cpu0001").wait_for(output="up")
    with pytest.raises(FaultNeverFired, match="the partition batch has PreemptMode=OFF"):
        fault_cluster.inject(faults.Preempt(), job=safe)

    job = script("sleep 600", "--partition=scavenge", "--nodelist=gpu001")
    fault_cluster.inject(faults.Preempt(), job=job)

    assert (job.wait().state, safe.state) == ("PREEMPTED", "RUNNING")


@pytest.mark.slurmfault_site(Site.from_slurm(EXAMPLES / "pasted.txt"))
def test_a_pasted_sites_qos_limit_preempt_and_overrun_as_there(fault_cluster, script):
    for option in ("--gres=gpu:v100:2", "--time=3:00:00"):
        with pytest.raises(SubmissionRefused, match="QOS"):
            script("true", option)
    low = script("echo low; sleep 600", "--qos=low", "-N2", "--exclusive").wait_for(output="low")
    fault_cluster.inject(faults.TimeLimit(), when.output("normal"))

    normal = script("echo normal; sleep 600", "--time=10")

    assert (normal.wait().state, low.wait().state) == ("TIMEOUT", "PREEMPTED")


def test_pytest_takes_a_site_file(pytester):
    pytester.makepyfile(
        "def test_it(fault_cluster):\n"
        "    assert fault_cluster.run('sinfo -h -o %N').stdout == 'n[1-2]\\n'\n"
    )

    result = pytester.runpytest_subprocess(f"--slurmfault-site={EXAMPLES / 'pasted.txt'}")

    result.assert_outcomes(passed=1)


def test_up_cancels_a_job_that_cannot_start_and_takes_its_site_from_a_pipe(tmp_path):
    def slurmfault(*words, **options):
        command = [sys.executable, "-m", "slurmfault", *words]
        return subprocess.run(
            command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, timeout=300, **options
        ).stdout

    conf = "NodeName=n[01-50] CPUs=2\nPartitionName=all Nodes=ALL Default=YES\n"
    name = re.search(r"(\S+) is up,", slurmfault("up", "--site=/dev/stdin", input=conf))[1]
    try:
        commands = "sbatch --wait --nodelist=n50 --wrap=true; scontrol show job 1"
        shown = slurmfault("shell", "--cluster", name, "-c", commands)
    finally:
        slurmfault("down", "--cluster", name)

    assert "JobState=CANCELLED" in shown
    assert "Comment=Job 1 fits the site, but not its real nodes: it asks for n50" in shown
