from dataclasses import dataclass

import pytest

from slurmfault import UsageError, faults, when


@dataclass(frozen=True)
class Purged(faults.Fault):
    path: str

    def apply(self, context: faults.Context) -> None:
        context.on_heal(lambda: context.run(f"mv {self.path}.gone {self.path}", on=context.node))
        context.run(f"mv {self.path} {self.path}.gone", on=context.node)


def test_a_fault_of_ones_own_is_applied_at_its_trigger_and_healed(fault_cluster, script):
    fault_cluster.write_text("input", "data\n")
    fault_cluster.inject(Purged("input"), when.output("one"), until=when.output("two"))
    unseen = [
        fault_cluster.inject(faults.FileError("EIO", op="rename"), required=False),
        fault_cluster.inject(faults.Kill(), when.file_op("rename", "input"), required=False),
    ]

    job = script("echo one; cat input; echo two; cat input").wait(timeout=60)

    assert job.output == "one\ncat: input: No such file or directory\ntwo\ndata\n"
    assert [injection.hits for injection in unseen] == [0, 0]


def test_it_can_move_the_file_whose_write_is_held(fault_cluster, script):
    class Logs(faults.Fault):
        def apply(self, context):
            assert context.run("sinfo -h -o %P; id -un").stdout == "normal*\nuser\n"
            context.apply(Purged("state"))

    fault_cluster.inject(faults.CommandFailure("sinfo"), required=False)
    fault_cluster.inject(Logs(), when.writing("state", after_bytes=2))

    script("echo saved > state").wait(timeout=60)

    assert fault_cluster.read_text("state.gone") == "saved\n"


def test_an_outage_lasts_from_a_jobs_start_for_some_seconds(fault_cluster, script):
    fault_cluster.inject(
        faults.Outage("slurmdbd"), when.job_state("RUNNING"), until=when.elapsed(2)
    )

    job = script("sacct; until sacct &> /dev/null; do sleep 0.2; done").wait(timeout=60)

    assert (job.state, "Connection refused" in job.output) == ("COMPLETED", True)


def test_a_fault_without_apply_is_refused(fault_cluster):
    class Empty(faults.Fault):
        pass

    with pytest.raises(UsageError, match="Empty must define apply"):
        fault_cluster.inject(Empty())


SUITE = """
import pathlib
from slurmfault import faults, when

class Mistaken(faults.Fault):
    def apply(self, context):
        context.on_heal(pathlib.Path("healed-1").touch)
        {}["the user's line"]

class Lasting(faults.Fault):
    def apply(self, context):
        context.on_heal(pathlib.Path("healed-2").touch)

def test_mistaken(fault_cluster):
    fault_cluster.inject(Mistaken(), when.before("sinfo"))
    fault_cluster.run("sinfo")

def test_lasting(fault_cluster):
    fault_cluster.inject(Lasting())

def test_dead_container(fault_cluster):
    fault_cluster.run("kill -9 $(pgrep --oldest --parent 1)", on="c2", user="root")
"""


@pytest.mark.engine
def test_the_report_has_the_users_traceback_and_names_a_dead_container(pytester):
    pytester.makepyfile(test_suite=SUITE)

    result = pytester.runpytest_subprocess()

    result.assert_outcomes(failed=2, passed=1)
    result.stdout.fnmatch_lines([">*the user's line*", "*No fault caused this: c2: its container*"])
    assert len(list(pytester.path.glob("healed-*"))) == 2
