from slurmfault import scenario


def train_beside_a_sweep(cluster, clean_up):
    """A sweep's driver ends, and cancels what is left of its jobs."""
    cluster.upload("train.sbatch")
    job = cluster.sbatch("train.sbatch").wait_for(output="training", timeout=60)
    sweep = cluster.sbatch("train.sbatch", "--job-name=sweep", "--hold")
    cluster.run(clean_up)
    return job, sweep


def finish(cluster, job):
    cluster.write_text("finished", "")
    return job.wait(timeout=60)


@scenario.control("cancelled")
def test_a_job_that_is_left_alone_completes(fault_cluster):
    job, _ = train_beside_a_sweep(fault_cluster, "true")

    assert finish(fault_cluster, job).state == "COMPLETED"


@scenario.reproduces("cancelled")
def test_another_tools_clean_up_cancels_all_of_the_users_jobs(fault_cluster):
    job, _ = train_beside_a_sweep(fault_cluster, "scancel --user=$USER")

    assert job.wait(timeout=60).state == "CANCELLED"
    assert f"JOB {job.id} ON c1 CANCELLED AT" in job.output
    sacct = f"sacct -nX -j {job.id} -o State%30"
    fault_cluster.run(f'until {sacct} | grep "CANCELLED by $UID"; do sleep 0.1; done', timeout=60)


@scenario.mitigation("cancelled")
def test_cancelling_by_name(fault_cluster):
    job, sweep = train_beside_a_sweep(fault_cluster, "scancel --user=$USER --name=sweep")

    assert sweep.wait(timeout=60).state == "CANCELLED"
    assert finish(fault_cluster, job).output == "training\ntrained\n"
