"""A process inside execve keeps tracers out. Pausing its job must not wait for it."""

from slurmfault import faults, when

RUNNER = """
import os
ledger = open("ledger", "w")
print("begun", file=ledger, flush=True)
if not os.fork():
    os.execv("/bin/true", ["true"])
os.wait()
print("done", file=ledger)
ledger.close()
print("closed")
"""


def test_a_close_that_execve_makes_is_no_call_of_the_job(fault_cluster, script):
    fault_cluster.write_text("runner.py", RUNNER)
    fault_cluster.inject(faults.Kill(), when.file_op("close", "ledger"))

    job = script("exec python3 runner.py").wait(timeout=60)

    assert (job.exit_code, job.output) == (137, "")
    assert fault_cluster.read_text("ledger") == "begun\ndone\n"


def test_a_trigger_on_the_opening_of_an_interpreter(fault_cluster, script):
    fault_cluster.run("cp /bin/sh shell")
    fault_cluster.write_text("tool", "#!/shared/work/shell\nulimit -Sn\n")
    fault_cluster.inject(faults.FileError("EIO", op="mkdir"), when.file_op("open", "shell"))

    job = script("./tool > /dev/null; mkdir results").wait(timeout=60)

    assert "Input/output error" in job.output


def test_the_rest_of_a_job_is_paused_and_goes_on_while_an_execve_hangs(fault_cluster, script):
    fault_cluster.run("cp /bin/sh shell")
    fault_cluster.write_text("tool", "#!/shared/work/shell\necho tool\n")
    hang = fault_cluster.inject(faults.FileHang(op="open", path="shell"))
    waits = "until [ -e /tmp/go ]; do sleep 0.02; done"
    job = script(f"./tool & {waits}; echo one; ulimit -Sn; wait", "--nodelist=c1")
    hang.wait()
    fault_cluster.inject(faults.OpenFileLimit(77), when.output("one"))

    fault_cluster.run("touch /tmp/go", on="c1")

    assert job.wait_for(output="77", timeout=60).output == "one\n77\n"
    hang.heal()
    assert job.wait(timeout=60).output == "one\n77\ntool\n"
