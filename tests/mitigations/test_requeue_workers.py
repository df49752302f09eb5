"""Children started inside `on_signal` end when told to, and outlive the job's own signals."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

PROGRAM = """\
import multiprocessing, os, signal, subprocess, sys, time
from slurmfault.mitigations import requeue

def own_handler(pipe):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
    pipe.send("ready")
    time.sleep(600)

def echo(pipe):
    while True:
        pipe.send(pipe.recv())

if __name__ == "__main__":
    fork = multiprocessing.get_context("fork")
    ours, theirs = fork.Pipe()
    with requeue.on_signal(lambda: print("saved")) as safe_point:
"""


@pytest.fixture
def start(tmp_path):
    env = {name: value for name, value in os.environ.items() if not name.startswith("SLURM_")}
    processes = []

    def run(body):
        (tmp_path / "job.py").write_text(PROGRAM + textwrap.indent(textwrap.dedent(body), " " * 8))
        command = [sys.executable, "-u", tmp_path / "job.py"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        processes.append(
            subprocess.Popen(command, env=env, text=True, start_new_session=True, **pipes)
        )
        return processes[-1]

    yield run
    for process in processes:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def output_of(process):
    return process.communicate(timeout=60)[0]


def test_a_forked_daemon_does_not_keep_the_program_alive(start):
    job = start("fork.Process(target=time.sleep, args=[600], daemon=True).start()")

    assert job.wait(timeout=60) == 0


def test_terminate_ends_a_worker_however_soon_it_comes(start):
    job = start("""
        for _ in range(30):
            worker = fork.Process(target=time.sleep, args=[600])
            worker.start()
            worker.terminate()
            worker.join()
            print(worker.exitcode)
        safe_point()
    """)

    assert output_of(job) == "-15\n" * 30


def test_a_workers_own_handler_runs(start):
    job = start("""
        worker = fork.Process(target=own_handler, args=[theirs])
        worker.start()
        ours.recv()
        worker.terminate()
        worker.join()
        print(worker.exitcode)
    """)

    assert output_of(job) == "7\n"


def test_other_children_end_on_sigterm(start):
    job = start("""
        if (child := os.fork()) == 0:
            time.sleep(600)
        os.kill(child, signal.SIGTERM)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
        program = subprocess.Popen(["sleep", "600"], preexec_fn=lambda: None)
        program.terminate()
        print(program.wait())
    """)

    assert output_of(job) == "-15\n-15\n"


@pytest.mark.parametrize(
    ("method", "number"),
    [("fork", signal.SIGTERM), ("fork", signal.SIGUSR1), ("spawn", signal.SIGUSR1)],
)
def test_a_worker_finishes_the_step_when_the_whole_job_is_signalled(start, method, number):
    job = start(f"""
        context = multiprocessing.get_context("{method}")
        context.Process(target=echo, args=[theirs], daemon=True).start()
        theirs.close()
        for word in "ready", "step done":
            for _ in range(1000):
                ours.send(word)
                reply = ours.recv()
            print(reply)
            sys.stdin.read()
        safe_point()
    """)
    assert job.stdout.readline() == "ready\n"

    os.killpg(job.pid, number)

    assert output_of(job) == "step done\nsaved\n"
    assert job.returncode == 128 + number
