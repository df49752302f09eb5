"""Array tasks precompile into one shared depot, and one takes another's pidfile."""

import pytest

from slurmfault import scenario
from slurmfault.mitigations import run_once

pytestmark = [
    pytest.mark.third_party,
    pytest.mark.slurmfault_site(modules={"julia/1.10.4": {"conda": ["julia=1.10.4"]}}),
]

PRECOMPILING = "precompiling Solver"
RESULT = "result: 5050"


def upload(cluster):
    cluster.upload("Solver.jl", "main.jl", "setup.sh", run_once.__file__)
    cluster.upload("array.sbatch", "precompile_once.sbatch", "local_depot.sbatch")


def must(cluster, command, on="login"):
    result = cluster.run(command, on=on)
    assert result.returncode == 0, result.stderr


class StalledArray:
    """Two tasks. The second starts when the first has stalled for a minute while precompiling.

    Each node's precompilation lasts until `finish` is called for its task.
    """

    def __init__(self, cluster, script, **env):
        self._cluster = cluster
        upload(cluster)
        for node in ("c1", "c2"):
            must(cluster, "touch /tmp/keep-compiling", on=node)
        self.first, self.second = cluster.sbatch(script, "--hold", env=env).tasks

        must(cluster, f"scontrol release {self.first.id}")
        self.first.wait_for(output=PRECOMPILING)
        self._on(self.first, "pkill -STOP -x julia")
        # Rather than wait out the minute, date the pidfile back.
        self._on(self.first, "touch -d '-1 minute' $(find . /tmp -user user -name '*.pidfile')")
        must(cluster, f"scontrol release {self.second.id}")

    def resume_first(self):
        self._on(self.first, "pkill -CONT -x julia")

    def finish(self, task):
        self._on(task, "rm /tmp/keep-compiling")
        return task.wait()

    def _on(self, task, command):
        must(self._cluster, command, on=task.attempts[0].nodes[0])


def lose_the_pidfile(cluster, **env):
    array = StalledArray(cluster, "array.sbatch", **env)
    array.second.wait_for(output=PRECOMPILING)
    array.resume_first()
    array.first.wait_for(output="futimes: Stale file handle")
    return array.finish(array.first), array.finish(array.second)


@scenario.control("stale-file-handle")
def test_tasks_share_a_depot_while_none_stalls(fault_cluster):
    upload(fault_cluster)

    array = fault_cluster.sbatch("array.sbatch").wait()

    assert array.state == "COMPLETED"
    assert {task.attempts[0].nodes for task in array.tasks} == {("c1",), ("c2",)}
    assert array.output.count(RESULT) == 2


@scenario.reproduces("stale-file-handle", "host-oom")
@pytest.mark.slurmfault_needs("memory")
def test_a_task_short_of_memory_stalls_loses_its_pidfile_and_is_killed(fault_cluster):
    first, second = lose_the_pidfile(fault_cluster, PRECOMPILE_MB="1500")

    assert "attempting to remove probably stale pidfile" in second.output
    assert "futimes: Stale file handle" in first.output
    assert "Unknown system error -116" in first.output
    assert "Failed to precompile Solver" in first.output
    assert "host-oom" in first.signatures
    assert first.state == "OUT_OF_MEMORY"


@scenario.non_fix("stale-file-handle")
def test_a_generic_cpu_target_alone_does_not_help(fault_cluster):
    first, second = lose_the_pidfile(fault_cluster, JULIA_CPU_TARGET="generic")

    assert (first.state, second.state) == ("FAILED", "COMPLETED")
    assert "Unknown system error -116" in first.output


@scenario.non_fix
def test_a_heap_size_hint_after_the_scripts_name_does_nothing(fault_cluster):
    upload(fault_cluster)
    julia = "source setup.sh; srun --mem=900M julia"

    after = fault_cluster.run(f"{julia} main.jl --heap-size-hint=700M")
    before = fault_cluster.run(f"{julia} --heap-size-hint=700M main.jl")

    assert 'heap size hint: 0, arguments: ["--heap-size-hint=700M"]' in after.stdout
    assert f"heap size hint: {700 * 2**20}, arguments: String[]" in before.stdout


@scenario.mitigation("stale-file-handle")
def test_precompiling_once_makes_the_other_task_wait(fault_cluster):
    array = StalledArray(fault_cluster, "precompile_once.sbatch")
    array.second.wait_for(output="waiting for precompile.once")
    array.resume_first()

    first, second = array.finish(array.first), array.second.wait()

    assert (first.state, second.state) == ("COMPLETED", "COMPLETED")
    assert RESULT in first.output
    assert RESULT in second.output
    assert PRECOMPILING not in second.output


@scenario.mitigation("stale-file-handle")
def test_a_node_local_depot_gives_each_node_its_own_pidfile(fault_cluster):
    array = StalledArray(fault_cluster, "local_depot.sbatch")
    array.second.wait_for(output=PRECOMPILING)
    array.resume_first()

    first, second = array.finish(array.first), array.finish(array.second)

    assert (first.state, second.state) == ("COMPLETED", "COMPLETED")
    assert RESULT in first.output
    assert RESULT in second.output
    assert "stale pidfile" not in second.output
