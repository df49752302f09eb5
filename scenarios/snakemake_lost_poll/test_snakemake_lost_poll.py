import pytest

from slurmfault import faults, scenario, when

pytestmark = [
    pytest.mark.third_party,
    pytest.mark.heavy,
    pytest.mark.slurmfault_site(
        nodes=1, pip=["snakemake==9.27.2", "snakemake-executor-plugin-slurm==2.8.0"]
    ),
]

SNAKEMAKE = (
    "snakemake --executor slurm --jobs 1 --verbose "
    "--seconds-between-status-checks 2 --slurm-init-seconds-before-status-checks 2"
)
IDLE = "No active jobs; skipping status query"


@pytest.fixture(autouse=True)
def snakefile(fault_cluster):
    fault_cluster.upload("Snakefile")


@scenario.control
def test_it_finishes_while_slurmdbd_stays(fault_cluster):
    assert fault_cluster.run(SNAKEMAKE).returncode == 0


@scenario.reproduces
def test_after_one_failed_check_it_watches_no_job_and_waits(fault_cluster):
    outage = fault_cluster.inject(faults.Outage("slurmdbd"), when.after("sbatch"))

    client = fault_cluster.start(SNAKEMAKE).wait_for(output="(final attempt)")
    outage.heal()

    assert fault_cluster.jobs()[0].wait().state == "COMPLETED"
    with pytest.raises(TimeoutError):  # five more checks
        client.wait(timeout=10)
    assert IDLE in client.output.partition("(final attempt)")[2]
    assert fault_cluster.read_text("greeting.txt") == "hello\n"


@scenario.mitigation
def test_with_squeue_it_does_not_need_slurmdbd(fault_cluster):
    fault_cluster.inject(faults.Outage("slurmdbd"), when.after("sbatch"))

    assert fault_cluster.run(f"{SNAKEMAKE} --slurm-status-command squeue").returncode == 0
    assert fault_cluster.read_text("greeting.txt") == "hello\n"
