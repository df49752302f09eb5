import re
import time

import pytest

from slurmfault import UsageError, faults, when

HOURS_48 = 48 * 3600


def test_the_warning_comes_first_and_all_clocks_agree(fault_cluster, submit):
    fault_cluster.inject(faults.TimeLimit(), when.output("step 3"))

    job = submit("--time=48:00:00", "--signal=B:USR1@90", habits="linger trap").wait(timeout=60)

    assert job.state == "TIMEOUT"
    assert "time-limit" in job.signatures
    (warned,), (ended,) = (re.findall(rf"SIG{s} at (\S+)", job.output) for s in ("USR1", "TERM"))
    assert HOURS_48 - 120 < float(warned) < HOURS_48 - 60
    assert HOURS_48 - 30 < float(ended) < HOURS_48 + 60
    sacct = f"sacct -nXP -j {job.id} -o State,ElapsedRaw"
    state, elapsed = fault_cluster.run(f"until {sacct} | grep TIMEOUT; do :; done").stdout.split(
        "|"
    )
    assert state == "TIMEOUT"
    assert HOURS_48 <= int(elapsed) < HOURS_48 + 60
    assert "DOWN" not in fault_cluster.run("sacctmgr -n show event format=state").stdout
    assert submit().wait(timeout=60).state == "COMPLETED"


def test_a_later_test_has_the_real_time_again(fault_cluster):
    assert abs(int(fault_cluster.run("date +%s").stdout) - time.time()) < 3600


def test_a_job_that_requeues_at_the_warning_gets_its_whole_limit_again(fault_cluster, submit):
    fault_cluster.inject(faults.TimeLimit(time_to_act=60), when.output("step 3"))

    job = submit("--time=2", "--signal=USR1@90", habits="linger requeue", launcher="srun")

    assert [a.state for a in job.wait(timeout=60).attempts] == ["REQUEUED", "COMPLETED"]


def test_the_moved_clock_reaches_a_stripped_environment_and_spares_timed_waits(
    fault_cluster, submit
):
    job = submit("--time=48:00:00", habits="linger")
    fault_cluster.inject(faults.TimeLimit(), job=job)
    assert job.wait(timeout=60).state == "TIMEOUT"
    fault_cluster.write_text(
        "wait.c",
        "#include <linux/futex.h>\n#include <pthread.h>\n#include <sys/syscall.h>\n"
        "#include <time.h>\n#include <unistd.h>\nint word;"
        "pthread_cond_t c = PTHREAD_COND_INITIALIZER;"
        "pthread_mutex_t m = PTHREAD_MUTEX_INITIALIZER;"
        "int main() { struct timespec t = {time(0) + 1, 0}; pthread_mutex_lock(&m);"
        "syscall(SYS_futex, &word, FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, 0, &t, 0, -1);"
        "return !pthread_cond_timedwait(&c, &m, &t); }",
    )

    assert int(fault_cluster.run("env -i date +%s", on="c2").stdout) > time.time() + 47 * 3600
    assert fault_cluster.run("gcc -pthread wait.c && ./a.out", timeout=60).returncode == 0


def test_a_job_without_a_limit_is_refused(fault_cluster, submit):
    job = submit(habits="linger")

    with pytest.raises(UsageError, match=r"no time limit.*--time"):
        fault_cluster.inject(faults.TimeLimit(), job=job)
