"""What only a filesystem shared between nodes can show."""

import itertools
import textwrap

import pytest

from slurmfault import faults
from slurmfault.mitigations import run_once


def test_a_task_on_another_node_takes_over_from_a_killed_owner(fault_cluster):
    fault_cluster.upload(run_once.__file__)
    fault_cluster.write_text("once.sh", '#!/bin/sh\nexec python3 run_once.py once sh -c "$1"\n')
    owner = fault_cluster.sbatch("once.sh", "-wc1", args=["echo started; exec sleep 600"])
    owner.wait_for(output="started")
    waiters = fault_cluster.sbatch("once.sh", "-wc2", "--array=0-2", args=["echo took over"])
    for task in waiters.tasks:
        task.wait_for(output="waiting for once")

    fault_cluster.run(f"scancel --full --signal=KILL {owner.id}")

    assert waiters.wait().state == "COMPLETED"
    assert waiters.output.count("took over") == 1
    assert fault_cluster.run("python3 run_once.py once false", on="c1").returncode == 0


def test_run_once_says_what_to_do_without_locks(fault_cluster):
    fault_cluster.upload(run_once.__file__)
    fault_cluster.inject(faults.NoLocks())

    result = fault_cluster.run("python3 run_once.py once true")

    assert result.returncode == 1
    assert "No locks available. Put the marker on a filesystem with locks" in result.stderr


def run_python(cluster, code):
    cluster.write_text("program.py", textwrap.dedent(code))
    result = cluster.run("python3 program.py")
    assert result.returncode == 0, result.stderr
    return result


def test_wait_for_sees_through_a_cached_absence(fault_cluster):
    run_python(
        fault_cluster,
        """
        import os, subprocess
        from slurmfault.mitigations import stale_read

        assert not os.path.exists("results")
        subprocess.run(["srun", "sh", "-c", "mkdir results; touch results/done"], check=True)
        stale_read.wait_for("results/done", timeout=0)
        """,
    )


def test_read_starts_over_when_another_node_replaces_the_file(fault_cluster):
    result = run_python(
        fault_cluster,
        """
        import subprocess
        from slurmfault.mitigations import stale_read

        def write(letter):
            script = f"yes {letter} | head -c 4000000 > new; mv new data"
            subprocess.run(["srun", "sh", "-c", script], check=True)

        def load(file):
            start = file.read(2)
            if start == b"a\\n":
                write("b")
            return start + file.read()

        write("a")
        assert stale_read.read("data", load) == b"b\\n" * 2000000
        """,
    )

    assert "Stale file handle" in result.stderr


def test_read_starts_over_when_a_loader_hides_a_stale_descriptor(fault_cluster):
    run_python(
        fault_cluster,
        """
        import subprocess
        from slurmfault.mitigations import stale_read

        def write(letter):
            script = f"yes {letter} | head -c 4000000 > new; mv new data"
            subprocess.run(["srun", "sh", "-c", script], check=True)

        replacements = ["b"]

        def load(file):
            if replacements:
                write(replacements.pop())
            return subprocess.run(["cat"], stdin=file, capture_output=True).stdout

        write("a")
        assert stale_read.read("data", load) == b"b\\n" * 2000000
        """,
    )


def test_a_waiter_sees_what_the_owner_made_although_it_had_looked_before(fault_cluster):
    fault_cluster.upload(run_once.__file__)
    run_python(
        fault_cluster,
        """
        import os, subprocess, sys
        from slurmfault.mitigations import run_once

        open("once", "w").close()
        owner = ["srun", "python3", "run_once.py", "once", "sh", "-c", "echo; read _; mkdir data"]
        with subprocess.Popen(owner, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            assert not os.path.exists("data")
            process.stdin.close()
            assert not run_once.run("once", sys.exit)
            assert os.path.exists("data")
        """,
    )


def at_each_operation(cluster, path):
    """Fail the first operation on `path` during the loop's body, then the second, and so on."""
    for nth in itertools.count(1):
        fault = faults.FileError("EIO", path=path, nth=nth)
        injection = cluster.inject(fault, required=False)
        yield nth
        injection.heal()
        if not injection.hits:
            assert nth > 2
            return


def test_tasks_on_two_nodes_outlast_an_error_at_any_operation_on_the_marker(fault_cluster):
    fault_cluster.upload(run_once.__file__)
    step = "python3 run_once.py $N.once sh -c 'echo ran >> $N.runs'"

    for nth in at_each_operation(fault_cluster, "*.once"):
        result = fault_cluster.run(f"export N={nth}; srun -N2 {step}")

        assert (nth, result.returncode) == (nth, 0), result.stderr
        assert fault_cluster.read_text(f"{nth}.runs") == "ran\n"


def test_a_spilled_value_is_whole_or_an_error_under_a_fault_at_any_operation(fault_cluster):
    fault_cluster.write_text(
        "spill.py",
        "import os, subprocess\n"
        "from slurmfault.mitigations import env_size\n"
        "env = env_size.spill({**os.environ, 'BIG': 'x' * 200000}, 'spilled')\n"
        "code = 'from slurmfault.mitigations import env_size as e; print(len(e.getenv(\"BIG\")))'\n"
        "subprocess.run(['srun', 'python3', '-c', code], env=env, check=True)\n",
    )

    for _ in at_each_operation(fault_cluster, "*.value"):
        result = fault_cluster.run("python3 spill.py")

        assert result.stdout == "200000\n" or "OSError: [Errno 5]" in result.stderr


SAVE_WITH_A_TOOL = """
import os, subprocess, sys
from slurmfault.mitigations import atomic_save

form, letter = sys.argv[1:]
# Like numpy, it writes behind Python's back and ignores errors.
tool = f"yes {letter} | dd bs=50000 count=2 iflag=fullblock status=none"
if form == "descriptor":
    atomic_save.save("out/a", lambda file: subprocess.run(tool, shell=True, stdout=file), delay=0)
elif form == "path":
    atomic_save.save_path("out/a", lambda path: os.system(f"{tool} of={path}"), delay=0)
else:
    atomic_save.save_folder("out", lambda path: os.system(f"{tool} of={path}/a"), delay=0)
"""


def saved_by_the_tool(cluster):
    return cluster.run("cat $(ls out/a out/saved*/a | tail -n 1)").stdout


@pytest.mark.parametrize("form", ["descriptor", "path", "folder"])
def test_a_writer_that_ignores_errors_outlasts_one_at_any_operation(fault_cluster, form):
    fault_cluster.write_text("save.py", SAVE_WITH_A_TOOL)
    fault_cluster.run(f"mkdir out; python3 save.py {form} 0")

    for nth in itertools.count(1):
        fault = faults.FileError("EIO", path="/shared/work/out**", nth=nth)
        injection = fault_cluster.inject(fault, required=False)
        result = fault_cluster.run(f"python3 save.py {form} {nth % 10}")
        injection.heal()

        assert result.returncode == 0, result.stderr
        assert saved_by_the_tool(fault_cluster) == f"{nth % 10}\n" * 50000
        if not injection.hits:
            break
    assert nth > 6


@pytest.mark.parametrize("form", ["descriptor", "path"])
def test_a_full_scratch_disk_does_not_cut_a_save_short(fault_cluster, form):
    fault_cluster.write_text("save.py", SAVE_WITH_A_TOOL)
    fault_cluster.inject(faults.ScratchFull(free_bytes=60000))

    result = fault_cluster.run(f"mkdir out; srun python3 save.py {form} a; ls out")

    assert "without scratch space" in result.stderr
    assert saved_by_the_tool(fault_cluster) == "a\n" * 50000


def test_a_full_disk_is_noticed_without_scratch_space(fault_cluster):
    fault_cluster.write_text("save.py", SAVE_WITH_A_TOOL.replace("delay=0", "scratch=False"))
    fault_cluster.run("mkdir out; python3 save.py path a")
    fault_cluster.inject(faults.DiskFull(free_bytes=60000))

    result = fault_cluster.run("python3 save.py path b")

    assert "OSError: [Errno 28]" in result.stderr
    assert saved_by_the_tool(fault_cluster) == "a\n" * 50000


@pytest.mark.parametrize("form", ["descriptor", "path", "folder"])
def test_saves_where_chmod_is_refused(fault_cluster, form):
    fault_cluster.write_text("save.py", SAVE_WITH_A_TOOL)
    fault_cluster.inject(faults.FileError("EPERM", op="chmod"), required=form != "folder")

    fault_cluster.run(f"mkdir out; python3 save.py {form} a && python3 save.py {form} b")

    assert saved_by_the_tool(fault_cluster) == "b\n" * 50000


@pytest.mark.slurmfault_needs("memory")
def test_a_save_larger_than_the_jobs_memory_is_not_staged_in_it(fault_cluster):
    fault_cluster.write_text(
        "save.py",
        "import subprocess\n"
        "from slurmfault.mitigations import atomic_save\n"
        "dd = ['dd', 'if=/dev/zero', 'bs=1M', 'count=100', 'oflag=dsync', 'status=none']\n"
        "atomic_save.save('a', 'small')\n"
        "atomic_save.save('a', lambda file: subprocess.run(dd, stdout=file, check=True))\n"
        "atomic_save.save_path('b', lambda path: subprocess.check_call([*dd, f'of={path}']))\n",
    )

    result = fault_cluster.run("srun --mem=64M python3 save.py && stat -c %s a b")

    assert result.stdout.split() == [str(100 << 20)] * 2, result.stderr


def test_a_step_may_remove_its_folder_while_another_node_comes_to_wait(fault_cluster):
    fault_cluster.upload(run_once.__file__)
    fault_cluster.write_text("once.sh", '#!/bin/sh\nexec python3 run_once.py data/once sh -ec "$1"')
    fault_cluster.run("mkdir data")
    step = "rm -r data; mkdir data; echo cleared; until ls | grep -q go; do sleep 0.1; done"
    owner = fault_cluster.sbatch("once.sh", "-wc1", args=[step]).wait_for(output="cleared")
    late = fault_cluster.sbatch("once.sh", "-wc2", args=["echo again"]).wait_for(output="waiting")

    fault_cluster.write_text("go", "")

    assert (owner.wait().state, late.wait().state) == ("COMPLETED", "COMPLETED"), late.output
    assert "again" not in late.output
