from slurmfault import scenario


def run(cluster, *options, srun=()):
    cluster.upload("monitored.sbatch")
    return cluster.sbatch("monitored.sbatch", *options, args=srun).wait(timeout=60)


def assert_blocked(job):
    assert job.state == "FAILED"
    assert "Requested nodes are busy" in job.output
    assert "work done" not in job.output


@scenario.control("step-creation-blocked")
def test_one_step_after_another_runs(fault_cluster):
    fault_cluster.run("sbatch --wrap 'srun true; srun echo work done'")

    assert fault_cluster.jobs()[0].wait(timeout=60).output == "work done\n"


@scenario.reproduces("step-creation-blocked")
def test_the_work_cannot_start_while_the_monitor_runs(fault_cluster):
    assert_blocked(run(fault_cluster))


@scenario.non_fix("step-creation-blocked")
def test_more_cpus_do_not_help_since_the_first_step_takes_them_all(fault_cluster):
    assert_blocked(run(fault_cluster, "--cpus-per-task=4"))


@scenario.mitigation("step-creation-blocked")
def test_letting_the_steps_overlap(fault_cluster):
    # In 20.11, overlapping steps share CPUs but not memory, so each asks for a part of that.
    own_memory = ["--mem=100M"] if fault_cluster.slurm == "20.11" else []

    job = run(fault_cluster, srun=["--overlap", *own_memory])

    assert (job.state, job.output) == ("COMPLETED", "work done\n")
