import pytest

from slurmfault import scenario

pytestmark = pytest.mark.slurmfault_site(nodes=1, cpus=2, config={"TaskPlugin": "task/affinity"})

# As srun sets it in a step that has the CPUs 8 to 11 of a larger node.
INSIDE_ANOTHER_STEP = {"SLURM_CPU_BIND": "quiet,mask_cpu:0xF00"}


def run(cluster, srun_options="", env=None):
    cluster.upload("work.sbatch")
    result = cluster.run(f"sbatch work.sbatch {srun_options}", env=env)
    assert result.returncode == 0, result.stderr
    return cluster.jobs()[0].wait(timeout=60)


@scenario.control("cpu-bind")
def test_a_job_from_the_login_node_is_bound_to_its_own_cpu(fault_cluster):
    assert run(fault_cluster).output == "work done\n"


@scenario.reproduces("cpu-bind")
def test_a_job_from_inside_a_step_inherits_that_steps_cpus(fault_cluster):
    job = run(fault_cluster, env=INSIDE_ANOTHER_STEP)

    if fault_cluster.slurm == "20.11":
        assert job.output == "work done\n"
        pytest.skip("needs a Slurm that refuses a mask outside the job; 20.11 runs the step")
    assert job.state == "FAILED"
    assert "CPU binding outside of job step allocation" in job.output


@scenario.mitigation("cpu-bind")
def test_overriding_the_inherited_binding(fault_cluster):
    job = run(fault_cluster, "--cpu-bind=none", env=INSIDE_ANOTHER_STEP)

    assert (job.state, job.output) == ("COMPLETED", "work done\n")
