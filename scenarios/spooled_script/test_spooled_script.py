import pytest

from slurmfault import scenario


@pytest.fixture
def cluster(fault_cluster):
    fault_cluster.upload(
        "settings.sh", "beside_itself.sbatch", "resolved.sbatch", "submit_dir.sbatch"
    )
    return fault_cluster


@scenario.control("spool-relative-path")
def test_the_script_works_in_a_shell(cluster):
    assert cluster.run("bash beside_itself.sbatch").stdout == "12 samples\n"


@scenario.reproduces("spool-relative-path")
def test_under_sbatch_it_looks_in_slurms_spool(cluster):
    job = cluster.sbatch("beside_itself.sbatch").wait(timeout=60)

    assert job.state == "FAILED"
    assert f"/job{int(job.id):05}/settings.sh: No such file" in job.output


@scenario.non_fix("spool-relative-path")
def test_readlink_does_not_help_since_the_copy_is_no_link(cluster):
    assert cluster.sbatch("resolved.sbatch").wait(timeout=60).state == "FAILED"


@scenario.mitigation("spool-relative-path")
def test_starting_from_the_folder_of_submission(cluster):
    job = cluster.sbatch("submit_dir.sbatch").wait(timeout=60)

    assert (job.state, job.output) == ("COMPLETED", "12 samples\n")


@scenario.mitigation("spool-relative-path")
def test_calling_the_unchanged_script_by_its_own_path(cluster):
    cluster.run('sbatch --wrap "bash $PWD/beside_itself.sbatch"')

    job = cluster.jobs()[0].wait(timeout=60)
    assert (job.state, job.output) == ("COMPLETED", "12 samples\n")
