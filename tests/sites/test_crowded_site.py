"""Further users, a name server, software on the shared filesystem, and jobs kept to their cores."""

import pytest

from slurmfault import Cluster, Site, UsageError, faults

site = pytest.mark.slurmfault_site


@site(users=["other", "third"], groups=["lab"], accounts=["physics", "bio"], qos=["low", "high"])
class TestUsers:
    def test_each_has_a_home_an_account_and_jobs_of_its_own(self, fault_cluster):
        text = (
            "#!/bin/sh\necho $(id -Gn) $USER $HOME $SLURM_JOB_ACCOUNT $SLURM_JOB_QOS | tee ~/note"
        )
        fault_cluster.write_text("who.sh", text)

        job = fault_cluster.sbatch("who.sh", user="other").wait()

        assert job.output == "other lab other /shared/users/other physics low\n"
        assert "Permission denied" in fault_cluster.run("rm ~other/note").stderr

    @pytest.mark.parametrize("turn", range(2))
    def test_nothing_of_theirs_is_left_for_the_next_test(self, fault_cluster, turn):
        left = fault_cluster.run("ls -A ~ . /tmp | grep left; pgrep -x sleep", user="third")
        assert left.stdout == ""

        fault_cluster.run("touch {~,.,/tmp}/left; sleep 600 &> /dev/null &", user="third")

    def test_one_cannot_cancel_anothers_job(self, fault_cluster):
        fault_cluster.write_text("wait.sh", "#!/bin/sh\nsleep 600")
        job = fault_cluster.sbatch("wait.sh", user="other").wait_for(state="RUNNING")

        assert "permission denied" in fault_cluster.run(f"scancel {job.id}").stderr

    def test_an_unknown_one_is_refused(self, fault_cluster):
        with pytest.raises(UsageError, match="Did you mean 'other'"):
            fault_cluster.run("true", user="othre")


@pytest.mark.parametrize("users", [["Bob"], ["user"], ["root"], ["lab"], "other", ["a:b"]])
def test_a_bad_user_is_refused(users):
    with pytest.raises(UsageError, match="users"):
        Site(users=users, groups=["lab"])


@pytest.mark.engine
def test_a_user_that_the_system_has_is_refused():
    with pytest.raises(UsageError, match="munge is an account"), Cluster(Site(users=["munge"])):
        pass


@site(dns=True)
class TestNameServer:
    LOOK_UP = """export RES_OPTIONS='timeout:1 attempts:1'
        python3 -c 'import socket; print(socket.gethostbyname("{}"))'"""

    def test_it_knows_the_hosts_and_no_others(self, fault_cluster, script):
        assert "c2" not in fault_cluster.run("cat /etc/hosts").stdout
        assert fault_cluster.run(self.LOOK_UP.format("c2")).stdout.startswith("198.18.")
        assert "not known" in fault_cluster.run(self.LOOK_UP.format("c9")).stderr
        assert sorted(script("srun hostname", "--nodes=2").wait().output.split()) == ["c1", "c2"]

    @pytest.mark.parametrize("fault", [faults.Outage("dns"), faults.Stall("dns")], ids=repr)
    def test_look_ups_fail_until_it_is_back(self, fault_cluster, script, fault):
        injection = fault_cluster.inject(fault)
        assert "Temporary failure" in fault_cluster.run(self.LOOK_UP.format("c2")).stderr

        injection.heal()

        assert script("srun true", "--nodes=2").wait().state == "COMPLETED"


def test_a_site_without_a_name_server_says_so(fault_cluster):
    with pytest.raises(UsageError, match="needs a site with dns=True"):
        fault_cluster.inject(faults.Outage("dns"), required=False)


@site(pip=["msgpack==1.1.2"], modules={"old/1": {"pip": ["six==1.16.0"]}}, shared_software=True)
class TestSharedSoftware:
    @pytest.mark.parametrize(
        ("command", "path"),
        [
            ("python -c 'import msgpack._cmsgpack'", "/shared/software/default/**/_cmsgpack*"),
            ("module load old/1; python -c 'import six'", "/shared/software/old/1/**/six*"),
        ],
    )
    def test_a_file_fault_reaches_it(self, fault_cluster, script, command, path):
        assert script(command).wait().state == "COMPLETED"

        fault_cluster.inject(faults.FileError("EIO", path=path))

        assert script(command).wait().state == "FAILED"

    def test_it_cannot_be_changed_and_outlasts_a_lost_mount(self, fault_cluster):
        changed = fault_cluster.run("touch /opt/software/default/x", user="root")
        assert "Read-only" in changed.stderr
        lost = fault_cluster.inject(faults.LostMount("c1"))
        fault_cluster.run("true", on="c1")

        lost.heal()

        assert fault_cluster.run("python -c 'import msgpack'", on="c1").returncode == 0


@pytest.mark.slurmfault_needs("cores")
@site(files={"/etc/slurm/cgroup.conf": "ConstrainCores=yes"})
@pytest.mark.parametrize("cpus", [1, 2])
def test_a_job_can_use_only_its_cores(script, cpus):
    job = script("nproc; srun nproc; taskset -c 0-1 nproc", f"--cpus-per-task={cpus}").wait()

    assert job.output.split() == [str(cpus)] * 3
