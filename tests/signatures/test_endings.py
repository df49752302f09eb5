"""What ended the job, and what it outlived."""

import pytest

from slurmfault import diagnose
from slurmfault._support.report import as_text

NO_CONDA = "/var/spool/slurmd/job9/slurm_script: line 4: conda: command not found\n"
CANCELLED = "slurmstepd: error: *** JOB 9 ON c1 CANCELLED AT 2026-03-01T10:00:00 ***\n"
TIME_LIMIT = CANCELLED.replace(" ***\n", " DUE TO TIME LIMIT ***\n")
PREEMPTED = CANCELLED.replace(" ***\n", " DUE TO PREEMPTION ***\n")
OOM = "slurmstepd: error: Detected 1 oom_kill event in StepId=9.batch.\n"
TRACEBACK = 'Traceback (most recent call last):\n  File "fit.py", line 3, in <module>\n'
FULL = TRACEBACK + "OSError: [Errno 28] No space left on device\n"
TASK = "srun: error: c1: task 0: Exited with exit code 1\n" + CANCELLED.replace("JOB 9", "STEP 9.0")
FRAMES = "".join(f"#{n}  0x00007f3a{n:08x} in solve () at fit.c:{n}\n" for n in range(2000))


def steps(count):
    return "".join(f"step {n} loss 0.{n}\n" for n in range(count))


def outcome(log):
    findings = diagnose(text=log).findings
    return [(f.signature, f.fatal, *(c.signature for c in f.consequences)) for f in findings]


def text(log):
    return as_text(diagnose(text=log), wants_a_table=False)


CASES = {
    "an early error, and scancel": (
        NO_CONDA + steps(5000) + CANCELLED,
        [("cancelled", True), ("conda-not-initialized", False)],
    ),
    "no error makes Slurm cancel a job": (
        NO_CONDA + CANCELLED,
        [("cancelled", True), ("conda-not-initialized", None)],
    ),
    "a script goes on after a command fails": (NO_CONDA, [("conda-not-initialized", None)]),
    "also after one that looks like an exception": (
        "CommandNotFoundError: Your shell has not been properly configured to use 'conda "
        "activate'.\n"
        "Lmod has detected the following error: The following module(s) are unknown: a\n",
        [("conda-not-initialized", None), ("module-unavailable", None)],
    ),
    "an exception at the end": (steps(9) + FULL, [("disk-full", True)]),
    "a buffer may be written late": (FULL + steps(9), [("disk-full", None)]),
    "more than a buffer is not": (FULL + steps(900), [("disk-full", False)]),
    "nor in a long log": (FULL + steps(90_000) + FRAMES, [("disk-full", False)]),
    "a stack is no work": ("Segmentation fault\n" + FRAMES, [("segfault", True)]),
    "an error that ends a task": (FULL + TASK, [("disk-full", True, "task-failed", "cancelled")]),
    "a task that ends of another": (
        NO_CONDA + TRACEBACK + "KeyError: 'loss'\n" + TASK,
        [("task-failed", True, "cancelled"), ("conda-not-initialized", None)],
    ),
    "a hang after an error": (FULL + TIME_LIMIT, [("time-limit", True), ("disk-full", None)]),
    "two attempts": (
        PREEMPTED + steps(900) + OOM,
        [("host-oom", True), ("preempted", False)],
    ),
    "the same error early and at the end": (FULL + steps(900) + FULL, [("disk-full", True)]),
    "an early kill explains no later one": (
        "Segmentation fault\n" + steps(900) + "Killed\n",
        [("host-oom", None), ("segfault", False)],
    ),
    "a refusal": (
        "sbatch: error: invalid partition specified: gpu\n",
        [("invalid-partition", True)],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_cause_of_the_end_comes_first(case):
    log, expected = CASES[case]

    assert outcome(log) == expected


def test_the_text_says_which_is_which():
    shown = text(NO_CONDA + steps(5000) + CANCELLED)

    assert shown.startswith("cancelled: ")
    assert "line 5002, which ended the job" in shown
    assert "line 1, which the job outlived" in shown
    assert "Led to" not in shown


def test_the_programs_error_comes_before_the_launchers_word_of_it():
    shown = text(TRACEBACK + "KeyError: 'loss'\n" + TASK)

    assert shown.index("KeyError") < shown.index("task-failed")


def test_a_finished_run_is_named_unless_something_fails_afterwards():
    finished = NO_CONDA + "Total wall time: 0:10:02\n"

    assert "shows a finished run, at line 2" in text(finished)
    assert outcome(finished) == [("conda-not-initialized", False)]
    assert not diagnose(text=finished + FULL).finished
    assert not diagnose(text="Job finished successfully\n").finished


@pytest.mark.parametrize(
    "log",
    [
        "error: Exceeded step memory limit at some point.\n",
        "A requested component was not found, or was unable to be opened.\nFramework: gds\n",
    ],
)
def test_what_a_working_job_also_prints_is_only_a_guess(log):
    (finding,) = diagnose(text=log).findings

    assert (finding.certain, finding.fatal) == (False, None)


def test_advice_names_only_the_programs_that_ran():
    assert "Ray" not in text("LAMMPS (2 Aug 2023)\n" + OOM)
    assert "Ray" in text("Started a local Ray instance.\n" + steps(9000) + OOM)


def test_advice_quotes_the_limit_and_proposes_a_value():
    log = "slurmstepd: error: Job 9 exceeded memory limit (4300800 > 4194304), being killed\n"

    assert "used 4200M of its 4096M. Try --mem=8192M." in text(log)


def test_advice_says_when_to_simply_submit_again():
    assert "again as it is" in text(PREEMPTED)
    assert "again as it is" not in text(OOM)


@pytest.mark.parametrize(
    ("log", "error"),
    [
        (
            "{\bError using load\nUnable to read file 'a.mat'.\n\nError in fit (line 3)\n}\b\n",
            "Error using load Unable to read file 'a.mat'.",
        ),
        (
            "Unrecognized function or variable 'x'.\n\nError in fit (line 3)\n",
            "Unrecognized function or variable 'x'.",
        ),
        (
            'Error in file(file, "rt") :\n  cannot open the connection\nExecution halted\n',
            'Error in file(file, "rt") : cannot open the connection',
        ),
        (
            "ERROR on proc 3: Bond atoms 1 2 missing (ntopo.cpp:60)\nLast command: run 10\n"
            "MPI_ABORT was invoked on rank 3 in communicator MPI_COMM_WORLD\n",
            "ERROR on proc 3: Bond atoms 1 2 missing (ntopo.cpp:60)",
        ),
        (
            "At line 9 of file a.f90\nFortran runtime error: End of file\n\nError termination.\n",
            "Fortran runtime error: End of file",
        ),
        ("ERROR STOP no grid\n", "ERROR STOP no grid"),
        (
            "MissingInputException in rule a in file Snakefile, line 3:\nMissing input files:\n",
            "MissingInputException in rule a in file Snakefile, line 3: Missing input files:",
        ),
        (
            "ERROR ~ Error executing process > 'A'\n\nCaused by:\n"
            "  Process `A` terminated with an error exit status (2)\n\nCommand error:\n"
            "  KeyError: 'loss'\n\nWork dir:\n  /work/ab/cd\n",
            "KeyError: 'loss'",
        ),
    ],
    ids=["MATLAB", "MATLAB's name", "R", "LAMMPS", "Fortran", "STOP", "Snakemake", "Nextflow"],
)
def test_a_programs_own_error_is_shown(log, error):
    assert diagnose(text=log).last_errors["<text>"].excerpt == error
