"""File faults, as programs meet them."""

import shlex
import signal
import time

import pytest

from slurmfault import faults

# For each operation: a Python expression, and a shell command.
CALLS = {
    "open": ("open(path)", "cat victim"),
    "read": ("open(path).read()", "head -c 1 victim"),
    "write": ("open(path, 'wb', 0).write(b'x')", "echo x > victim"),
    "close": ("path.write_text('x')", "dd if=/dev/zero of=victim count=1"),
    "fsync": ("os.fsync(os.open(path, os.O_RDWR))", "sync victim"),
    "stat": ("path.stat()", "stat victim"),
    "rename": ("path.rename('other')", "mv victim other"),
    "unlink": ("path.unlink()", "rm victim"),
    "mkdir": ("path.mkdir()", "mkdir victim"),
    "rmdir": ("path.rmdir()", "rmdir victim"),
    "listdir": ("os.listdir(path)", "ls victim"),
    "truncate": ("os.truncate(path, 1)", "truncate -s 1 victim"),
    "utime": ("os.utime(path)", "touch victim"),
    "chmod": ("path.chmod(0o600)", "chmod 600 victim"),
    "link": ("os.link(path, 'other')", "ln victim other"),
    "symlink": ("path.symlink_to('other')", "ln -s other victim"),
    "lock": ("fcntl.flock(open(path), fcntl.LOCK_EX)", "flock victim true"),
}
PREPARATIONS = {"mkdir": ":", "symlink": ":", "rmdir": "mkdir victim", "listdir": "mkdir victim"}


def python(expression):
    code = f"import fcntl, os, pathlib; path = pathlib.Path('victim'); {expression}"
    return shlex.join(["python3", "-c", code])


@pytest.mark.parametrize("op", CALLS)
def test_an_error_reaches_python_shell_and_c(fault_cluster, op):
    fault_cluster.upload("probes/call.c")
    prepare = PREPARATIONS.get(op, "echo data > victim")
    assert fault_cluster.run(f"gcc -o call call.c && {prepare}", on="c1").returncode == 0
    expression, shell = CALLS[op]
    injection = fault_cluster.inject(faults.FileError("EREMOTEIO", op=op, path="victim"))

    for command in (python(expression), shell, f"./call {op} victim"):
        result = fault_cluster.run(command, on="c1")
        assert result.returncode != 0, command
        assert "Remote I/O error" in result.stderr, command

    assert injection.hits == 3
    injection.heal()
    assert fault_cluster.run(f"./call {op} victim", on="c1").returncode == 0


@pytest.mark.parametrize("errno", ["E2BIG", "ESTALE", "ENOSYS"])
def test_only_the_nth_call_fails(fault_cluster, errno):
    fault_cluster.inject(faults.FileError(errno, op="open", path="*.pkl", nth=3))

    fault_cluster.run("for n in 1 2 3 4; do echo > $n.txt; echo > $n.pkl; done", on="c1")

    assert fault_cluster.run("echo *.pkl", on="c2").stdout == "1.pkl 2.pkl 4.pkl\n"


def test_other_nodes_are_spared(fault_cluster):
    fault_cluster.write_text("data", "text")
    fault_cluster.inject(faults.FileError("EIO", op="read", node="c2"))

    assert fault_cluster.run("cat data", on="c1").stdout == "text"
    assert "Input/output error" in fault_cluster.run("cat data", on="c2").stderr


def test_a_failed_close_loses_the_data(fault_cluster):
    fault_cluster.inject(faults.FileError("EDQUOT", op="close", path="victim"))

    result = fault_cluster.run(python("path.write_bytes(bytes(5_000_000))"), on="c1")

    assert "Disk quota exceeded" in result.stderr
    assert fault_cluster.read_text("victim") == ""


def test_a_delay_lasts_at_least_its_time(fault_cluster):
    fault_cluster.inject(faults.FileDelay(0.5, op="mkdir"))
    timed = "import time; start = time.monotonic(); path.mkdir(); print(time.monotonic() - start)"

    assert float(fault_cluster.run(python(timed), on="c1").stdout) >= 0.5


def wait_for_hit(injection):
    deadline = time.monotonic() + 60
    while not injection.hits:
        assert time.monotonic() < deadline, "the call was never made"
        time.sleep(0.01)


def test_sigkill_ends_a_hung_create(fault_cluster):
    injection = fault_cluster.inject(faults.FileHang(op="open", path="victim"))
    start = "(touch victim & echo $! > /tmp/pid; wait $!; echo $? > /tmp/status) &> /dev/null &"
    fault_cluster.run(start, on="c1")
    wait_for_hit(injection)

    kill = """
        until [ -s /tmp/pid ]; do sleep 0.01; done
        kill -KILL $(cat /tmp/pid)
        until [ -s /tmp/status ]; do sleep 0.01; done
        cat /tmp/status; ls
    """

    assert fault_cluster.run(kill, on="c1", timeout=30).stdout == f"{128 + signal.SIGKILL}\n"


def test_a_hung_call_carries_on_once_healed(fault_cluster):
    fault_cluster.write_text("job.sbatch", "#!/bin/bash\nmkdir results/victim && echo made\n")
    fault_cluster.run("mkdir results")
    injection = fault_cluster.inject(faults.FileHang(op="mkdir", path="victim"))
    job = fault_cluster.sbatch("job.sbatch")
    wait_for_hit(injection)
    assert fault_cluster.run("ls results").stdout == ""

    injection.heal()

    assert job.wait(timeout=60).output == "made\n"
