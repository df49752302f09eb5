from slurmfault import scenario


def run_after_a_change(cluster, *, clock_error, then="true"):
    """One host made the outputs a minute ago, by its own clock. Then the input changed."""
    cluster.upload("Makefile", "make.sbatch")
    cluster.run(f"echo 1 | tee counts.txt > report.txt; touch -d '{clock_error} -1 min' *.txt")
    cluster.run(f"seq 3 > input.txt; {then}")
    return cluster.sbatch("make.sbatch").wait(timeout=60)


@scenario.control("clock-skew")
def test_make_sees_the_change_when_the_clocks_agree(fault_cluster):
    assert run_after_a_change(fault_cluster, clock_error="+0 min").output == "3\n"


@scenario.reproduces("clock-skew")
def test_outputs_from_a_fast_host_look_newer_so_the_old_result_stays(fault_cluster):
    job = run_after_a_change(fault_cluster, clock_error="+30 min")

    assert job.state == "COMPLETED"
    assert job.output.endswith("\n1\n")


@scenario.mitigation("clock-skew")
def test_removing_the_files_from_the_future(fault_cluster):
    job = run_after_a_change(
        fault_cluster, clock_error="+30 min", then="find . -type f -newermt '+1 min' -delete"
    )

    assert job.output == "3\n"
