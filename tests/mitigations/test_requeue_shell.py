"""`requeue.sh` in real shells, against a stand-in for scontrol."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from slurmfault import mitigations

LIBRARY = Path(mitigations.__file__).with_name("requeue.sh")
DEADLINE = 120
# As Slurm does, it ends the attempt that it requeues.
SCONTROL = """#!/bin/sh
echo "$*${SLURM_CLUSTERS-}" >> calls
case $1 in
    show) echo "JobId=7 JobName=a PreemptTime=1"; cat fields ;;
    update) touch forbidden; echo forbidden >&6 ;;
    requeue) [ -e refusal ] && { cat refusal >&2; rm refusal; exit 1; }
        kill -TERM "$(cat batch.pid)" ;;
esac
"""
WAITS = "echo ready; while :; do sleep 600 > /dev/null 2>&1 6>&- & wait $!; done"
SAVES = f"""{sys.executable} -c '
import signal, sys
signal.signal(signal.SIGUSR2, lambda *_: sys.exit(print("saved", file=open("calls", "a"))))
print("ready", flush=True)
sys.stdin.read()
'"""


class Attempt:
    def __init__(self, folder, process):
        self._folder, self.process = folder, process

    def until(self, line):
        assert any(line in each for each in self.process.stdout), f"It never printed {line!r}."
        return self

    def signalled(self, number):
        self.process.send_signal(number)
        return self

    def end(self):
        """Gives the calls of Slurm that change something."""
        self.status = self.process.wait()
        assert self.status != -signal.SIGKILL, "It was still running at the deadline."
        kill_group(self.process)
        self.output = self.process.stdout.read()
        calls = (self._folder / "calls").read_text().splitlines()
        return [call for call in calls if not call.startswith("show")]


def kill_group(process):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(params=["bash", "sh", "zsh"])
def start(request, tmp_path):
    """Gives a function that starts one attempt of job 7, as slurmstepd would."""
    (tmp_path / "scontrol").write_text(SCONTROL)
    (tmp_path / "scontrol").chmod(0o755)
    cleanup = contextlib.ExitStack()

    def start_attempt(body, options="", *, fields="", name="slurm_script", words=(), **env):
        script = tmp_path / name
        script.write_text(
            f"#!/usr/bin/env {request.param}\nset -eu\n. {LIBRARY}\n"
            "[ -e batch.pid ] || echo $$ > batch.pid\nexec 6>&1\n"
            f'requeue_on_signal {options} -- "$0" "$@"\n{body}\n'
        )
        script.chmod(0o755)
        (tmp_path / "calls").write_text("")
        (tmp_path / "batch.pid").unlink(missing_ok=True)
        (tmp_path / "fields").write_text(f"  {fields} JobState=RUNNING PreemptTime=None\n")
        process = subprocess.Popen(
            ["env", "--default-signal", script, *words],
            cwd=tmp_path,
            env={"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_JOB_ID": "7", **env},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        cleanup.enter_context(process)
        cleanup.callback(kill_group, process)
        deadline = threading.Timer(DEADLINE, kill_group, [process])  # ends any read of its output
        deadline.start()
        cleanup.callback(deadline.cancel)
        return Attempt(tmp_path, process)

    with cleanup:
        yield start_attempt


@pytest.fixture
def is_requeued(start):
    """Gives a function that warns one more attempt, after `body`."""

    def attempt(body, options="--progress='state *'", **arguments):
        running = start(f"{body}\n{WAITS}", options, **arguments).until("ready")
        running.signalled(signal.SIGUSR1)
        for line in running.process.stdout:
            if line == "forbidden\n":  # it now runs on to its limit
                running.signalled(signal.SIGTERM)
        return "requeue Incomplete 7" in running.end()

    return attempt


@pytest.mark.parametrize("status", [0, 3])
@pytest.mark.parametrize("name", ["slurm_script", "run by hand"])
def test_the_script_keeps_its_arguments_input_trap_and_status(start, status, name):
    body = f'trap "echo left" EXIT; read -r line; echo "$line|$1|$2|$#"; exit {status}'
    attempt = start(body, name=name, words=["a b", "--"])

    attempt.process.stdin.write("typed\n")
    attempt.process.stdin.close()

    assert (attempt.end(), attempt.status) == ([], status)
    assert attempt.output == "typed|a b|--|2\nleft\n"


@pytest.mark.parametrize("name", ["TERM", "INT", "USR2", "HUP"])
@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to the script", "to all"])
def test_another_signal_reaches_the_scripts_trap_once(start, name, send):
    if (name, send) == ("INT", os.killpg):
        send = os.kill  # Slurm sends it to the script alone
    body = f"trap 'echo trapped; sleep 0.5; exit 9' {name}; set +e; {WAITS}"
    attempt = start(body).until("ready")

    send(attempt.process.pid, signal.Signals[f"SIG{name}"])

    assert (attempt.end(), attempt.status) == ([], 9)
    assert attempt.output.count("trapped") == 1


@pytest.mark.parametrize(
    ("env", "job"),
    [
        ({}, "7"),
        ({"SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "3"}, "7_3"),
        ({"SLURM_ARRAY_JOB_ID": "5", "SLURM_ARRAY_TASK_ID": "3"}, "7"),
        ({"SLURM_CLUSTERS": "other"}, "7"),
        ({"REQUEUE_WATCHED_JOB": "6"}, "7"),
    ],
    ids=["job", "last task", "other task", "other cluster", "submitted by such a job"],
)
def test_the_warning_requeues_this_job_alone(start, env, job):
    attempt = start(WAITS, **env).until("ready").signalled(signal.SIGUSR1)

    assert attempt.end() == [f"requeue Incomplete {job}"]
    assert attempt.status != 0


@pytest.mark.parametrize(
    ("fields", "calls"),
    [
        ("EndTime=1", ["requeue Incomplete 7"]),
        ("EndTime=99999999999", []),
        ("EndTime=Unknown", []),
        ("EndTime=1 JobState=COMPLETING", []),
    ],
)
def test_sigterm_is_the_warning_only_when_that_is_due(start, tmp_path, fields, calls):
    (tmp_path / "scontrol").write_text(SCONTROL.replace("kill -TERM", "kill -HUP"))

    attempt = start(WAITS, "--signal=TERM", fields=fields).until("ready")

    assert attempt.signalled(signal.SIGTERM).end() == calls


@pytest.mark.parametrize(
    "body",
    ["%s", "exec %s", "%s | cat", "exec 7<&0; %s <&7 &\nwait", "env %s || true"],
)
def test_a_program_saves_before_the_requeue_and_the_script_goes_no_further(start, body):
    attempt = start(f"{body % SAVES}\necho further", "--pass-on=USR2").until("ready")

    assert attempt.signalled(signal.SIGUSR1).end() == ["saved", "requeue Incomplete 7"]
    assert "further" not in attempt.output
    assert attempt.status != 0


def test_a_trap_that_waits_for_a_deaf_program_runs_before_the_requeue(start):
    body = (
        "trap 'echo trapped >> calls' USR1; sh -c 'echo ready; exec sleep 600' || :; echo further"
    )
    attempt = start(body, "--trap --pass-on=USR1").until("ready")

    assert attempt.signalled(signal.SIGUSR1).end() == ["trapped", "requeue Incomplete 7"]
    assert "further" not in attempt.output


def test_a_script_that_does_not_end_is_requeued_within_the_notice(start):
    attempt = start(f"trap : USR1; set +e; {WAITS}", "--trap --notice=1").until("ready")

    assert attempt.signalled(signal.SIGUSR1).end() == ["requeue Incomplete 7"]


def test_a_refused_requeue_leaves_the_work_running(start, tmp_path):
    (tmp_path / "refusal").write_text("Requested operation is presently disabled for job 7")
    attempt = start("echo ready; read -r line; echo finished").until("ready")

    attempt.signalled(signal.SIGUSR1).until("presently disabled")
    print(file=attempt.process.stdin, flush=True)

    assert attempt.end() == ["requeue Incomplete 7"]
    assert (attempt.status, attempt.output) == (0, "finished\n")


def test_a_controller_that_is_away_is_asked_again(start, tmp_path):
    (tmp_path / "refusal").write_text("Unable to contact slurm controller (connect failure)")

    attempt = start(WAITS).until("ready").signalled(signal.SIGUSR1)

    assert attempt.end() == ["requeue Incomplete 7"] * 2


def test_the_third_attempt_in_a_row_without_progress_is_the_last(is_requeued):
    steps = [1, 1, 1, 2, 2, 1, 2]  # the last two come back to where it has been

    requeued = [is_requeued(f"echo {step} > 'state 1'") for step in steps]

    assert requeued == [True] * 6 + [False]


@pytest.mark.parametrize(
    "body",
    [
        "echo same > 'state '$N",
        "mkdir -p 'state s'; echo > 'state s'/$N",
        "truncate -s 20M state\\ L",
    ],
    ids=["numbered files", "a folder", "a large file"],
)
def test_a_job_that_saves_new_work_goes_on(is_requeued, body):
    assert all(is_requeued(body, N=str(number)) for number in range(5))


@pytest.mark.parametrize("options", ["", "--progress=absent"])
def test_without_files_to_go_by_a_job_is_requeued_twice(is_requeued, options):
    assert [is_requeued("echo $$ > other", options) for _ in range(3)] == [True, True, False]


def test_the_jobs_own_log_is_no_progress(start, tmp_path):
    (tmp_path / "out").mkdir()
    calls = []
    for _ in range(3):
        body = f"echo $$ >> out/log; {WAITS}"
        attempt = start(body, "--progress=out 2>> out/log").until("ready").signalled(signal.SIGUSR1)
        if len(calls) == 2:
            attempt.until("forbidden").signalled(signal.SIGTERM)
        calls += attempt.end()

    assert calls == ["requeue Incomplete 7"] * 2 + ["update JobId=7 Requeue=0"]


def test_preemption_is_always_requeued(is_requeued):
    assert all(is_requeued(":", fields="PreemptTime=1700000000") for _ in range(4))


def test_a_job_whose_files_always_change_stops_after_100_requeues(is_requeued, tmp_path):
    (tmp_path / ".requeue-7.txt").write_text("".join(f"v1 {n} 20\n" for n in range(99)))

    assert [is_requeued("echo $$ > 'state 1'") for _ in range(2)] == [True, False]


@pytest.mark.parametrize(("restarts", "expected"), [("99", True), ("100", False)])
def test_a_folder_that_takes_no_record_has_the_same_bound(is_requeued, restarts, expected):
    assert is_requeued(":", SLURM_SUBMIT_DIR="/absent", SLURM_RESTART_COUNT=restarts) == expected


def test_a_finished_job_removes_its_record(start, is_requeued, tmp_path):
    assert is_requeued(":")
    assert (tmp_path / ".requeue-7.txt").exists()

    start("true").end()

    assert not (tmp_path / ".requeue-7.txt").exists()
