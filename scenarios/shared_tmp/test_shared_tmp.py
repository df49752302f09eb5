import pytest

from slurmfault import scenario

pytestmark = pytest.mark.slurmfault_site(users=["other"])


def after(cluster, user, *args):
    cluster.upload("tool.py", "tool.sbatch")
    assert cluster.sbatch("tool.sbatch", user=user).wait().output == "done\n"
    return cluster.sbatch("tool.sbatch", args=args).wait()


@scenario.control("permission-denied")
def test_ones_own_earlier_job_is_no_obstacle(fault_cluster):
    assert after(fault_cluster, "user").output == "done\n"


@scenario.reproduces("permission-denied")
def test_the_second_user_is_locked_out(fault_cluster):
    job = after(fault_cluster, "other")

    assert job.state == "FAILED"
    assert "Permission denied: '/tmp/tool/" in job.output


@scenario.mitigation("permission-denied")
def test_a_tmpdir_for_the_job(fault_cluster):
    assert after(fault_cluster, "other", "own-folder").output == "done\n"


@scenario.mitigation("permission-denied")
@pytest.mark.slurmfault_site(users=["other"], private_tmp=True)
def test_a_private_tmp_for_every_job(fault_cluster):
    assert after(fault_cluster, "other").output == "done\n"


@scenario.non_fix("permission-denied")
def test_removing_the_folder_first(fault_cluster):
    assert after(fault_cluster, "other", "remove").state == "FAILED"
