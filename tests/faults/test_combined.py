"""Faults that overlap, and faults on a job that is starting or odd."""

import itertools

import pytest

from slurmfault import FaultNeverFired, faults, when

GROW = "python3 -c 'x = b\"x\" * (200 << 20)' 2> /dev/null; echo $?"


@pytest.fixture
def serving(fault_cluster, script):
    """Start a job, and give a function that runs a command in its shell."""

    def start(*options, first=""):
        job = script(f"{first}\nmkfifo /tmp/ask; echo up; exec 3<> /tmp/ask\n"
                     'while read -r line <&3; do eval "$line"; done', *options)  # fmt: skip
        job.wait_for(output="up")
        marks = itertools.count()

        def ask(command):
            mark = next(marks)
            line = f"echo begin{mark}; {command}; echo end{mark}"
            fault_cluster.run('echo "$L" > /tmp/ask', on=job.attempts[0].nodes[0], env={"L": line})
            output = job.wait_for(output=f"end{mark}\n").output
            return output.split(f"begin{mark}\n")[1].split(f"end{mark}\n")[0].split()

        return ask

    return start


def test_the_tightest_limit_holds_and_healing_restores_the_jobs_own(fault_cluster, serving):
    ask = serving("--nodes=2", first="ulimit -Sn 500")
    loose, tight, looser = (
        fault_cluster.inject(faults.OpenFileLimit(n), required=False) for n in (400, 300, 900)
    )
    assert (loose.hits, tight.hits, looser.hits) == (1, 1, 0)
    assert ask("ulimit -Sn; srun bash -c 'ulimit -Sn'") == ["300"] * 3
    ask("sleep 600 & child=$!")
    tight.heal()
    assert ask("ulimit -Sn") == ["400"]
    loose.heal()
    assert ask("ulimit -Sn") == ["500"]
    looser.heal()
    assert ask("ulimit -Sn; prlimit -p $child -n -o SOFT --noheadings") == ["500"] * 2


def test_proc_stays_hidden_until_the_last_such_fault_heals(fault_cluster, serving):
    ask = serving()
    first, second = (fault_cluster.inject(faults.MissingProc()) for _ in range(2))
    first.heal()
    assert ask("test -e /proc/stat; echo $?") == ["1"]
    second.heal()
    assert ask("test -e /proc/stat; echo $?") == ["0"]


@pytest.mark.slurmfault_needs("memory")
def test_memory_pressure_covers_later_steps_until_the_last_heals(fault_cluster, serving):
    ask = serving("--mem=1G")
    loose, tight = (fault_cluster.inject(faults.MemoryPressure(free_mb=n)) for n in (500, 60))
    assert ask(f"srun {GROW}")[-1] != "0"
    loose.heal()
    assert ask(GROW)[-1] == "137"
    tight.heal()
    assert ask(GROW) == ["0"]


@pytest.mark.slurmfault_needs("memory")
def test_memory_pressure_above_the_jobs_own_limit_has_no_effect(fault_cluster, script):
    job = script("echo up; sleep 600", "--mem=100M").wait_for(output="up")

    with pytest.raises(FaultNeverFired, match="its own --mem leaves job"):
        fault_cluster.inject(faults.MemoryPressure(free_mb=500))
    assert job.state == "RUNNING"


@pytest.mark.parametrize("trigger", [None, when.after("sbatch"), when.job_state("RUNNING")])
def test_kill_ends_a_job_that_is_just_starting(fault_cluster, script, trigger):
    fault_cluster.write_text("env.sh", "for n in 1 2 3; do x=$(python3 -c pass); done")
    if trigger:
        fault_cluster.inject(faults.Kill(), trigger)
    job = script("sleep 600", "--export=ALL,BASH_ENV=env.sh")
    if not trigger:
        fault_cluster.inject(faults.Kill())

    assert job.wait(timeout=60).exit_code == 137


def test_kill_waits_for_a_starting_job_to_launch_the_named_program(fault_cluster, script):
    fault_cluster.inject(faults.Kill(process="sleep 601"), when.job_state("RUNNING"))

    assert "task 0: Killed" in script("srun sleep 601").wait(timeout=60).output


def test_a_limit_is_in_force_from_the_jobs_first_instruction(fault_cluster, script):
    fault_cluster.inject(faults.OpenFileLimit(77), when.job_state("RUNNING"))
    fault_cluster.inject(faults.MissingProc(), when.job_state("RUNNING"))

    assert script("ulimit -Sn; ls /proc").wait(timeout=60).output == "77\n"


def test_kill_on_the_trigger_of_a_preemption_holds_nothing_up(fault_cluster, script):
    fault_cluster.inject(faults.Preempt(), when.output("up"))
    fault_cluster.inject(faults.Kill(), when.output("up"), required=False)
    late = fault_cluster.inject(faults.Preempt(), when.output("up"), required=False)

    job = script("echo up; sleep 600", "--no-requeue").wait(timeout=30)

    assert (job.state, late.fired) == ("PREEMPTED", False)


def test_kill_reaches_the_second_part_of_a_heterogeneous_job(fault_cluster, script):
    fault_cluster.inject(faults.Kill(process="sleep 601"), when.output("up"))

    job = script(
        "#SBATCH -n1\n#SBATCH hetjob\n#SBATCH -n1\n"
        "srun --het-group=1 sh -c 'echo up; exec sleep 601'"
    )

    assert "task 0: Killed" in job.wait(timeout=60).output
    assert fault_cluster.jobs() == [job]


PROGRAMS = r"""
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>
void *work(void *unused) { for (int i = 0;; i++) dprintf(1, "step %d\n", i), usleep(2000); }
int main(int count, char **words) {
    pthread_t thread;
    int child, status;
    if (!strcmp(words[1], "first-thread-exits"))
        pthread_create(&thread, 0, work, 0), pthread_exit(0);
    if (!(child = fork())) ptrace(PTRACE_TRACEME, 0, 0, 0), work(0);
    while (waitpid(child, &status, 0) > 0 && WIFSTOPPED(status))
        ptrace(PTRACE_CONT, child, 0, WSTOPSIG(status));
}
"""


@pytest.mark.parametrize("kind", ["traced", "first-thread-exits"])
def test_an_odd_program_stops_at_the_trigger(fault_cluster, script, kind):
    fault_cluster.write_text("odd.c", PROGRAMS)
    assert fault_cluster.run("gcc -pthread -o odd odd.c").returncode == 0
    seen = []

    class Looks(faults.Fault):
        def apply(self, context):
            context.run("sleep 0.3")  # time in which a job that is not held would print more
            seen.append(context.job.output)

    injection = fault_cluster.inject(Looks(), when.output("step 3\n"))
    script(f"./odd {kind}")

    injection.wait()
    assert seen[0].endswith("step 3\n")


def test_a_second_trigger_does_not_release_a_paused_job(fault_cluster, script):
    seen = []

    class Outlasts(faults.Fault):
        def apply(self, context):
            fault_cluster.inject(faults.OpenFileLimit(500), job=context.job)  # pauses it too
            context.run("sleep 0.3")  # time in which a job that is not held would print more
            seen.append(context.job.output)

    fault_cluster.inject(Outlasts(), when.output("one"))

    assert (script("echo one; echo two").wait().output, seen) == ("one\ntwo\n", ["one\n"])


def test_a_full_disk_refuses_a_file_that_is_sized_for_a_memory_mapping(fault_cluster):
    fault_cluster.inject(faults.DiskFull(free_bytes=1000))

    for sizing in ("truncate -s 1M a", "dd if=/dev/zero of=b bs=1 count=1 seek=1M conv=notrunc"):
        assert "No space left on device" in fault_cluster.run(sizing).stderr
