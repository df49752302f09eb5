import pytest

from slurmfault import scenario

USUAL_LIMITS = "ulimit -S -c 0 -s 8192"


def submit(cluster, command):
    result = cluster.run(f"{USUAL_LIMITS}; {command}")
    assert result.returncode == 0, result.stderr
    return cluster.jobs()[-1]


@pytest.fixture
def grid(fault_cluster):
    fault_cluster.upload("grid.c", "grid.sbatch")
    assert fault_cluster.run("gcc grid.c -o grid").returncode == 0
    return lambda command: submit(fault_cluster, command).wait(timeout=60)


@scenario.control("segfault")
def test_a_small_problem_runs(grid):
    assert grid("sbatch grid.sbatch 1000").output == "1000 cells\n"


class TestStack:
    @scenario.reproduces("segfault")
    def test_a_larger_problem_overflows_the_stack(self, grid):
        job = grid("sbatch grid.sbatch 2000000")

        assert (job.state, job.exit_code) == ("FAILED", 139)

    @scenario.non_fix("segfault")
    def test_more_memory_does_not_help(self, grid):
        assert grid("sbatch --mem=100G grid.sbatch 2000000").exit_code == 139

    @scenario.mitigation("segfault")
    def test_raising_the_limit_in_the_batch_script(self, grid):
        job = grid("sed -i '1a ulimit -s unlimited' grid.sbatch; sbatch grid.sbatch 2000000")

        assert (job.state, job.output) == ("COMPLETED", "2000000 cells\n")


class TestMappedFile:
    def run_during_an_update(self, cluster, script):
        cluster.upload("lookup.py", script)
        cluster.write_text("table.bin", "x" * 100_000)
        job = submit(cluster, f"sbatch {script}").wait_for(output="mapped", timeout=60)
        cluster.run("echo a shorter table > table.bin && touch go")
        return job.wait(timeout=60)

    @scenario.reproduces("bus-error")
    def test_the_file_is_rewritten_under_the_job(self, fault_cluster):
        job = self.run_during_an_update(fault_cluster, "lookup.sbatch")

        assert (job.state, job.exit_code) == ("FAILED", 135)

    @scenario.mitigation("bus-error")
    def test_giving_the_job_a_copy_of_its_own(self, fault_cluster):
        job = self.run_during_an_update(fault_cluster, "private_copy.sbatch")

        assert (job.state, job.output) == ("COMPLETED", "mapped\nlast entry x\n")


class TestInheritedLimit:
    def run(self, cluster, options=""):
        cluster.upload("write.sbatch")
        return submit(cluster, f"ulimit -f 1024; sbatch {options} write.sbatch").wait(timeout=60)

    @scenario.reproduces("killed-by-signal")
    def test_the_login_nodes_ulimit_follows_the_job(self, fault_cluster):
        job = self.run(fault_cluster)

        assert job.state == "FAILED"
        assert "File size limit exceeded" in job.output

    @scenario.mitigation("killed-by-signal")
    def test_propagating_no_limits(self, fault_cluster):
        assert self.run(fault_cluster, "--propagate=NONE").state == "COMPLETED"
        assert len(fault_cluster.read_bytes("result.bin")) == 3_000_000


class TestOneTask:
    def run(self, cluster, *parts):
        cluster.upload("parts.sbatch", "part.sh")
        for part in parts:
            cluster.write_text(part, "a\nb\n")
        return cluster.sbatch("parts.sbatch").wait(timeout=60)

    @scenario.reproduces("task-failed")
    def test_one_task_lacks_its_input_and_slurm_cancels_the_other(self, fault_cluster):
        job = self.run(fault_cluster, "part0.txt")

        assert job.state in ("FAILED", "CANCELLED")
        assert "1: part.sh: line 4: part1.txt: No such file" in job.output
        assert "task 1: Exited with exit code 1" in job.output

    @scenario.mitigation("task-failed", "cancelled")
    def test_mending_the_error_of_the_task_that_failed_first(self, fault_cluster):
        assert self.run(fault_cluster, "part0.txt", "part1.txt").state == "COMPLETED"
        assert fault_cluster.read_text("count1.txt") == "2\n"
