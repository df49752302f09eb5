import pytest

from slurmfault import scenario


@pytest.fixture
def cluster(fault_cluster):
    fault_cluster.upload("job.sbatch")
    return fault_cluster


def refusal(cluster, command):
    result = cluster.run(command)
    assert result.returncode != 0
    assert not any(job.attempts for job in cluster.jobs())  # Slurm records some refusals as jobs
    return result.stderr


def output_of(cluster, command):
    result = cluster.run(command)
    assert result.returncode == 0, result.stderr
    job = cluster.jobs()[-1].wait(timeout=60)
    assert job.state == "COMPLETED"
    return job.output


@scenario.control
def test_the_script_is_accepted_as_it_is(cluster):
    assert output_of(cluster, "sbatch job.sbatch") == "task done\n"


class TestAccount:
    @scenario.reproduces("invalid-account")
    def test_the_account_of_another_cluster(self, cluster):
        assert "Invalid account" in refusal(cluster, "sbatch --account=proj4711 job.sbatch")

    @scenario.mitigation("invalid-account")
    def test_naming_an_account_that_sacctmgr_lists(self, cluster):
        mine = "sacctmgr -nP show associations user=$USER format=Account | head -1"

        assert output_of(cluster, f"sbatch --account=$({mine}) job.sbatch") == "task done\n"


class TestPartition:
    @scenario.reproduces("invalid-partition")
    def test_a_name_in_the_wrong_case(self, cluster):
        message = refusal(cluster, "sbatch --partition=Normal job.sbatch")

        assert "invalid partition specified: Normal" in message

    @scenario.mitigation("invalid-partition")
    def test_naming_a_partition_that_sinfo_lists(self, cluster):
        command = "sbatch --partition=$(sinfo -h -o %R | head -1) job.sbatch"

        assert output_of(cluster, command) == "task done\n"


class TestQos:
    @scenario.reproduces("qos-limit")
    def test_a_qos_that_the_account_does_not_have(self, cluster):
        assert "Invalid qos specification" in refusal(cluster, "sbatch --qos=long job.sbatch")

    @scenario.mitigation("qos-limit")
    def test_naming_a_qos_that_sacctmgr_lists(self, cluster):
        mine = "sacctmgr -nP show associations user=$USER format=QOS | head -1 | cut -d, -f1"

        assert output_of(cluster, f"sbatch --qos=$({mine}) job.sbatch") == "task done\n"


class TestNodeSize:
    @scenario.reproduces("node-config-unavailable")
    def test_192g_is_more_than_a_node_of_192000_megabytes_has(self, cluster):
        assert "Memory specification" in refusal(cluster, "sbatch --mem=192G job.sbatch")

    @scenario.non_fix("node-config-unavailable")
    def test_more_nodes_do_not_help_since_mem_is_for_each_node(self, cluster):
        assert "Memory specification" in refusal(cluster, "sbatch -N2 --mem=192G job.sbatch")

    @scenario.mitigation("node-config-unavailable")
    def test_asking_for_what_sinfo_shows(self, cluster):
        assert output_of(cluster, "sbatch --mem=$(sinfo -h -o %m) job.sbatch") == "task done\n"


class TestMemoryOptions:
    @scenario.reproduces("memory-options-conflict")
    def test_two_kinds_of_memory_request(self, cluster):
        message = refusal(cluster, "sbatch --mem=2G --mem-per-cpu=1G job.sbatch")

        assert "mutually exclusive" in message

    @scenario.mitigation("memory-options-conflict")
    def test_keeping_one(self, cluster):
        assert output_of(cluster, "sbatch -c2 --mem-per-cpu=1G job.sbatch") == "task done\n"


class TestOption:
    @scenario.reproduces("bad-sbatch-option")
    def test_an_option_of_an_older_slurm(self, cluster):
        assert "--workdir" in refusal(cluster, "sbatch --workdir=. job.sbatch")

    @scenario.mitigation("bad-sbatch-option")
    def test_using_its_new_name(self, cluster):
        assert output_of(cluster, "sbatch --chdir=. job.sbatch") == "task done\n"


class TestArraySize:
    @scenario.reproduces("bad-sbatch-option")
    def test_a_small_array_with_high_indices(self, cluster):
        message = refusal(cluster, "sbatch --array=500000-500001 job.sbatch")

        assert "Invalid job array specification" in message

    @scenario.mitigation("bad-sbatch-option")
    def test_starting_at_zero_and_adding_an_offset(self, cluster):
        output_of(cluster, "OFFSET=500000 sbatch --array=0-1 job.sbatch")

        outputs = [task.output for task in cluster.jobs()[0].tasks]
        assert outputs == ["task 500000 done\n", "task 500001 done\n"]


class TestDependency:
    @scenario.reproduces("bad-sbatch-option")
    def test_the_whole_sentence_of_sbatch_in_place_of_the_id(self, cluster):
        result = cluster.run('sbatch --dependency="afterok:$(sbatch job.sbatch)" job.sbatch')

        assert "Job dependency problem" in result.stderr
        assert len(cluster.jobs()) == 1

    @scenario.mitigation("bad-sbatch-option")
    def test_taking_the_id_from_parsable(self, cluster):
        command = 'sbatch --dependency="afterok:$(sbatch --parsable job.sbatch)" job.sbatch'

        assert output_of(cluster, command) == "task done\n"
        assert [job.state for job in cluster.jobs()] == ["COMPLETED", "COMPLETED"]


class TestShebang:
    @pytest.fixture(autouse=True)
    def _blank_first_line(self, cluster):
        cluster.write_text("job.sbatch", "\n" + cluster.read_text("job.sbatch"))

    @scenario.reproduces("missing-shebang")
    def test_a_blank_line_comes_first(self, cluster):
        assert "does not look like a batch script" in refusal(cluster, "sbatch job.sbatch")

    @scenario.mitigation("missing-shebang")
    def test_deleting_that_line(self, cluster):
        assert output_of(cluster, "sed -i 1d job.sbatch && sbatch job.sbatch") == "task done\n"


class TestLineEnds:
    @pytest.fixture(autouse=True)
    def _saved_on_windows(self, cluster):
        cluster.write_text("job.sbatch", cluster.read_text("job.sbatch").replace("\n", "\r\n"))

    @scenario.reproduces("dos-line-endings")
    def test_the_script_was_saved_on_windows(self, cluster):
        assert "DOS line breaks" in refusal(cluster, "sbatch job.sbatch")

    @scenario.mitigation("dos-line-endings")
    def test_removing_the_carriage_returns(self, cluster):
        command = r"sed -i 's/\r$//' job.sbatch && sbatch job.sbatch"

        assert output_of(cluster, command) == "task done\n"
