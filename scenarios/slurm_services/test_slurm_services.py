from dataclasses import dataclass

import pytest

from slurmfault import faults, scenario


@dataclass(frozen=True)
class StateDiskFull(faults.Fault):
    """Put the folders in which slurmctld keeps job scripts on a filesystem with no inode left."""

    def apply(self, context):
        def for_each_folder(command):
            state = "$(scontrol show config | awk '/^StateSaveLocation/ {print $3}')"
            loop = f"set -e; for folder in {state}/hash.{{0..9}}; do {command}; done"
            result = context.run(loop, on="slurmctld", user="root")
            assert result.returncode == 0, result.stderr

        context.on_heal(lambda: for_each_folder("umount $folder"))
        for_each_folder(
            "install -d --owner=slurm $folder; mount -t tmpfs -o nr_inodes=2 full $folder"
        )


@pytest.fixture
def cluster(fault_cluster):
    fault_cluster.upload("work.sbatch", "state.sh")
    return fault_cluster


def assert_a_job_runs(cluster, command="sbatch work.sbatch"):
    assert cluster.run(command).returncode == 0
    assert cluster.jobs()[-1].wait(timeout=60).output == "work done\n"


@scenario.control("slurmdbd-unreachable", "munge-auth", "slurm-conf-missing")
def test_slurms_commands_work(cluster):
    assert_a_job_runs(cluster)
    assert cluster.run("sacct").returncode == 0


class TestConfiguration:
    @pytest.fixture(autouse=True)
    def _copied_configuration(self, cluster):
        """A container or a workstation has a copy, from a Slurm that knows other keys."""
        cluster.run("(cat /etc/slurm/slurm.conf; echo KeyOfALaterRelease=1) > slurm.conf")

    @scenario.reproduces("slurm-conf-missing")
    def test_the_commands_cannot_read_the_configuration_of_another_release(self, cluster):
        result = cluster.run("SLURM_CONF=$PWD/slurm.conf sbatch work.sbatch")

        assert "Unable to process configuration file" in result.stderr
        assert not cluster.jobs()

    @scenario.mitigation("slurm-conf-missing")
    def test_using_the_file_that_belongs_to_the_commands(self, cluster):
        assert_a_job_runs(cluster, "SLURM_CONF=/etc/slurm/slurm.conf sbatch work.sbatch")


class TestAccounting:
    @pytest.fixture
    def job(self, cluster):
        job = cluster.sbatch("work.sbatch").wait(timeout=60)
        cluster.inject(faults.Outage("slurmdbd"))
        return job

    @scenario.reproduces("slurmdbd-unreachable")
    def test_sacct_fails_although_the_job_completed(self, cluster, job):
        assert cluster.run(f"sacct -j {job.id}").returncode == 1
        assert job.state == "COMPLETED"

    @scenario.mitigation
    def test_asking_the_controller_instead(self, cluster, job):
        assert cluster.run(f"bash state.sh {job.id}").stdout == "COMPLETED\n"


class TestMunge:
    @scenario.reproduces("munge-auth")
    def test_no_command_works_on_a_host_without_munged(self, cluster):
        cluster.inject(faults.Outage("munged", node="login"))

        assert "Munge encode failed" in cluster.run("sbatch work.sbatch").stderr
        assert not cluster.jobs()

    @scenario.mitigation("munge-auth")
    def test_starting_munged_is_enough(self, cluster):
        outage = cluster.inject(faults.Outage("munged", node="login"))
        assert cluster.run("munge -n 2> /dev/null").returncode != 0

        outage.heal()

        assert_a_job_runs(cluster)


class TestControllerDisk:
    @scenario.reproduces("controller-disk-full")
    def test_sbatch_reports_an_io_error_that_is_not_the_users(self, cluster):
        cluster.inject(StateDiskFull())

        assert "I/O error writing script" in cluster.run("sbatch work.sbatch").stderr

    @scenario.mitigation("controller-disk-full")
    def test_submitting_again_once_staff_have_made_room(self, cluster):
        full = cluster.inject(StateDiskFull())
        assert cluster.run("sbatch work.sbatch 2> /dev/null").returncode != 0

        full.heal()

        assert_a_job_runs(cluster)
