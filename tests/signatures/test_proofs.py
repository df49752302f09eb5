"""Slurm or a real program prints each signature that the catalog marks as proved."""

import pytest

from slurmfault import diagnose, faults, when
from slurmfault._signatures.catalog import built_in

# Commands that Slurm refuses, or that show a job which will never start.
ON_LOGIN = {
    "invalid-account": "sbatch --account=other --wrap true",
    "invalid-partition": "sbatch --partition=other --wrap true",
    "node-config-unavailable": "sbatch --mem=9000G --wrap true",
    "qos-limit": "sbatch --qos=other --wrap true",
    "memory-options-conflict": "sbatch --mem=1G --mem-per-cpu=1G --wrap true",
    "missing-shebang": "echo hostname | sbatch",
    "dos-line-endings": r"printf '#!/bin/bash\r\nhostname\r\n' | sbatch",
    "pending-forever": "sbatch --hold --wrap true; squeue",
    "mpi-launch": "srun --mpi=pmix_v1 true",
    "bad-sbatch-option": "sbatch --workdirectory=. --wrap true",
    "slurm-conf-missing": "echo Nonsense > /tmp/slurm.conf; SLURM_CONF=/tmp/slurm.conf squeue",
    "workdir-unavailable": "mkdir /tmp/only-on-login; cd /tmp/only-on-login; srun true",
    "munge-auth": """
        sed 's|^AuthInfo=|AuthInfo=socket=/tmp/no-daemon,|' /etc/slurm/slurm.conf > /tmp/slurm.conf
        SLURM_CONF=/tmp/slurm.conf squeue
    """,
}

# Batch scripts that fail by themselves.
IN_A_JOB = {
    "command-not-found": "srun samtools",
    "module-unavailable": "module load no-such-package",
    "exec-e2big": "export INPUTS=$(seq 100000); /bin/true",
    "host-oom": "#SBATCH --mem=64M\npython3 -c 'b\"x\" * 2**29'",
    "step-creation-blocked": "srun srun --immediate=1 true",
    "too-many-open-files": "ulimit -n 32; python3 -c '[open(\"/dev/null\") for _ in range(64)]'",
    "process-limit": "ulimit -u 1; exec python3 -c 'import os; os.fork()'",
    "nfs-file-busy": "mkdir out; exec 3> out/log; rm out/log; rm -r out",
    "segfault": "srun python3 -c 'import ctypes; ctypes.string_at(0)'",
    "killed-by-signal": "srun sh -c 'kill -9 $$'",
    "spool-relative-path": 'touch lib.sh; source "$(dirname "$0")/lib.sh"',
    "shell-mismatch": "echo 'source /etc/profile' > setup.sh; sh setup.sh",
    "permission-denied": "echo hostname > run.sh; ./run.sh",
    "package-missing": "python3 -c 'import torch'",
    "task-failed": """#SBATCH --ntasks=2
        srun --kill-on-bad-exit sh -c '[ $SLURM_PROCID = 0 ] || exit 3; exec sleep 600'
    """,
    "bus-error": """
        python3 -c 'import mmap
with open("/tmp/data", "w+b") as file:
    file.truncate(4096)
    mapped = mmap.mmap(file.fileno(), 0)
    file.truncate(0)
    mapped[0]'; true
    """,
    "missing-shared-library": """
        echo 'int answer(void) { return 0; }' | gcc -shared -xc - -o libanswer.so
        echo 'int answer(void); int main(void) { return answer(); }' > main.c
        gcc main.c -L. -lanswer && ./a.out
    """,
    # Linked against the libm of a later glibc, and run against this one.
    "glibc-version": """
        mkdir newer
        echo 'GLIBC_9.99 { global: answer; };' > versions
        echo 'int answer(void) { return 0; }' |
            gcc -shared -xc - -Wl,-soname,libm.so.6,--version-script,versions -o newer/libm.so
        echo 'int answer(void); int main(void) { return answer(); }' > main.c
        gcc main.c newer/libm.so && ./a.out
    """,
    "illegal-instruction": """
        case $(uname -m) in x86_64) undefined=ud2 ;; *) undefined='.inst 0' ;; esac
        echo "int main(void) { __asm__(\\"$undefined\\"); }" | gcc -xc - && srun ./a.out
    """,
    # The hosts share one kernel clock, so the archive gets a fast host's date instead.
    "clock-skew": "date > data; tar -cf data.tar --mtime='+1 hour' data; tar -xf data.tar",
    "af-unix-path-too-long": """
        export TMPDIR=/tmp/$(seq -s - 40); mkdir $TMPDIR
        python3 -c 'import os, socket
socket.socket(socket.AF_UNIX).bind(os.environ["TMPDIR"] + "/s")'
    """,
    "port-in-use": """
        python3 -c 'import socket
first = socket.create_server(("127.0.0.1", 0))
socket.create_server(first.getsockname())'
    """,
    "sqlite-locked": """
        python3 -c 'import sqlite3
first, second = (sqlite3.connect("runs.db", timeout=0) for _ in range(2))
first.execute("begin exclusive")
second.execute("begin exclusive")'
    """,
}

# Batch scripts that fail under a fault, which fires when they print "ready".
UNDER_A_FAULT = {
    "filesystem-e2big": (
        faults.FileError("E2BIG", op="close", path="*.pkl"),
        """echo 'with open("model.pkl", "wb") as stream:\n    stream.write(b"x")' > /tmp/save.py
        python3 /tmp/save.py""",
    ),
    "stale-file-handle": (
        faults.FileError("ESTALE", op="read", path="data"),
        "date > data; cat data",
    ),
    "disk-full": (faults.ScratchFull(), "cp /bin/bash /tmp"),
    "disk-quota": (faults.DiskFull(quota=True), "cp /bin/bash ."),
    "shm-exhausted": (faults.ScratchFull("/dev/shm"), "cp /bin/bash /dev/shm"),
    "file-lock-unsupported": (faults.NoLocks(), "flock lock true"),
    "missing-proc": (faults.MissingProc(), "python3 -c 'open(\"/proc/stat\")'"),
}

OUTAGES = {
    "controller-unreachable": ("slurmctld", "squeue"),
    "slurmdbd-unreachable": ("slurmdbd", "sacct"),
}

PROVED = {*ON_LOGIN, *IN_A_JOB, *UNDER_A_FAULT, *OUTAGES}
LONG_JOB = "#SBATCH --time=60\n#SBATCH --no-requeue\nsrun sh -c 'echo ready; exec sleep 600'"


def proves(signature):
    PROVED.add(signature)
    return lambda test: test


def causes(log):
    return [finding.signature for finding in diagnose(text=log).findings if finding.certain]


def submit(cluster, script, *options):
    cluster.write_text("job.sh", f"#!/bin/bash\n{script}\n")
    return cluster.sbatch("job.sh", *options)


def assert_only_cause(signature, log):
    assert causes(log) == [signature], log


def test_the_catalog_marks_exactly_the_signatures_that_are_proved_here():
    assert {entry.id for entry in built_in().values() if entry.proved} == PROVED


@pytest.mark.parametrize("signature", ON_LOGIN)
def test_a_command_on_the_login_node_prints(fault_cluster, signature):
    result = fault_cluster.run(ON_LOGIN[signature])
    assert_only_cause(signature, result.stdout + result.stderr)


@pytest.mark.parametrize("signature", IN_A_JOB)
def test_a_job_prints(fault_cluster, signature):
    job = submit(fault_cluster, IN_A_JOB[signature]).wait(timeout=120)
    assert_only_cause(signature, job.output)
    assert signature in job.signatures


@pytest.mark.parametrize("signature", UNDER_A_FAULT)
def test_a_job_under_a_fault_prints(fault_cluster, signature):
    fault, script = UNDER_A_FAULT[signature]
    fault_cluster.inject(fault, when.output("ready"))
    job = submit(fault_cluster, f"echo ready\n{script}").wait(timeout=120)
    assert_only_cause(signature, job.output)


@pytest.mark.parametrize("signature", OUTAGES)
def test_a_client_of_a_stopped_daemon_prints(fault_cluster, signature):
    daemon, command = OUTAGES[signature]
    fault_cluster.inject(faults.Outage(daemon))
    assert_only_cause(signature, fault_cluster.run(command).stderr)


@proves("no-internet")
def test_a_download_without_a_route(fault_cluster):
    # A new network namespace has no interface that is up, so no packet leaves it.
    fetch = "import urllib.request; urllib.request.urlopen('http://login/data')"
    result = fault_cluster.run(f'unshare --net python3 -c "{fetch}"', on="c1", user="root")
    assert_only_cause("no-internet", result.stderr)


@proves("user-lookup")
def test_a_uid_without_a_name(fault_cluster):
    result = fault_cluster.run("setpriv --reuid=54321 whoami", on="c1", user="root")
    assert_only_cause("user-lookup", result.stderr)


@proves("spool-script-unreachable")
def test_a_script_whose_interpreter_is_missing(fault_cluster):
    fault_cluster.write_text("job.sh", "#!/bin/no-such-shell\nhostname\n")
    job = fault_cluster.sbatch("job.sh").wait(timeout=120)
    assert_only_cause("spool-script-unreachable", job.output)


@proves("output-path-unwritable")
def test_the_record_of_a_job_that_could_not_open_its_log(fault_cluster):
    job = submit(fault_cluster, "true", "--output=/usr/job.out").wait(timeout=120)
    record = fault_cluster.run(f"scontrol show job {job.id}").stdout
    assert_only_cause("output-path-unwritable", record)


@proves("cancelled")
def test_a_cancelled_job(fault_cluster):
    job = submit(fault_cluster, "scancel $SLURM_JOB_ID; sleep 600").wait(timeout=120)
    assert_only_cause("cancelled", job.output)


@proves("preempted")
def test_a_preempted_job(fault_cluster):
    fault_cluster.inject(faults.Preempt(), when.output("ready"))
    job = submit(fault_cluster, LONG_JOB).wait(timeout=120)
    assert_only_cause("preempted", job.output)


@proves("node-failure")
def test_a_job_that_loses_its_second_node(fault_cluster):
    fault_cluster.inject(faults.NodeLoss("c2"), when.output("ready", nth=2))
    job = submit(fault_cluster, LONG_JOB, "--nodes=2").wait(timeout=120)
    assert_only_cause("node-failure", job.output)


@proves("time-limit")
def test_a_job_at_its_time_limit(fault_cluster):
    fault_cluster.inject(faults.TimeLimit(), when.output("ready"))
    job = submit(fault_cluster, LONG_JOB).wait(timeout=120)
    assert_only_cause("time-limit", job.output)
