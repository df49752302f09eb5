import pytest

from slurmfault import faults, scenario

pytestmark = [pytest.mark.third_party, pytest.mark.slurmfault_site(conda=["python=3.11"])]

SNAKEMAKE = "snakemake --executor slurm --jobs 1 --seconds-between-status-checks 1"
BANNER = "sbatch: charging project 4711"


def plugin(version):
    return pytest.mark.slurmfault_site(
        pip=[
            "snakemake==8.25.5",
            "snakemake-interface-executor-plugins==9.4.0",
            "snakemake-executor-plugin-slurm-jobstep==0.2.1",
            f"snakemake-executor-plugin-slurm=={version}",
        ]
    )


@scenario.control
@plugin("0.11.1")
def test_0_11_1_finishes_where_sbatch_is_quiet(fault_cluster):
    fault_cluster.upload("Snakefile")

    assert fault_cluster.run(SNAKEMAKE, timeout=180).returncode == 0
    assert fault_cluster.read_text("greeting.txt") == "hello\n"


@scenario.reproduces
@plugin("0.11.1")
def test_0_11_1_takes_the_banner_for_the_job_id_and_keeps_waiting(fault_cluster):
    fault_cluster.upload("Snakefile")
    fault_cluster.inject(faults.Banner("sbatch", BANNER))

    client = fault_cluster.start(f"{SNAKEMAKE} --verbose")
    client.wait_for(output="'COMPLETED'}", timeout=180)

    # One more status check means that it ignored the one that showed the job as completed.
    fault_cluster.inject(faults.CommandDelay("sacct", 0.01)).wait(timeout=180)
    log = client.output

    assert f"submitted with SLURM jobid {BANNER}" in log
    assert "Finished job" not in log
    assert fault_cluster.read_text("greeting.txt") == "hello\n"


@scenario.mitigation
@plugin("0.11.2")
def test_0_11_2_ignores_a_banner_on_stderr(fault_cluster):
    fault_cluster.upload("Snakefile")
    fault_cluster.inject(faults.Banner("sbatch", BANNER))

    assert fault_cluster.run(SNAKEMAKE, timeout=180).returncode == 0
    assert fault_cluster.read_text("greeting.txt") == "hello\n"


@scenario.non_fix
@plugin("0.11.2")
def test_0_11_2_still_misreads_a_banner_on_stdout(fault_cluster):
    fault_cluster.upload("Snakefile")
    fault_cluster.inject(faults.Banner("sbatch", BANNER, stream="stdout"))

    client = fault_cluster.start(SNAKEMAKE).wait_for(output="has been submitted with", timeout=180)

    assert f"submitted with SLURM jobid {BANNER}" in client.output
