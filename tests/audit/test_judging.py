"""Verdicts from made-up histories. No cluster is needed."""

import pytest

from slurmfault._audit.baseline import Aim, Baseline
from slurmfault._audit.history import Call, ClientRun, Task
from slurmfault._audit.judge import Facts, verdict
from slurmfault._audit.supervisor import patience
from slurmfault._trials.run import File
from slurmfault._trials.trace import Event

OUT = "/shared/work/out.txt"
RIGHT, WRONG = {OUT: File("a", "a", "49", 2)}, {OUT: File("b", "b", "0", 1)}


def judge(run, baseline):
    return verdict(Facts(run, baseline))


def wrote(seconds, job, attempt=0, path=OUT):
    handle = ("c1", seconds)
    return [
        Event(seconds, job, attempt, op, path, handle=handle, size=2) for op in ("open", "write")
    ]


def task(job, state, seen, started, ended, name="work", **more):
    job = str(job)
    number = int(job.replace("_", "0"))
    return Task(job, number, job.partition("_")[0], name, state, seen, started, ended, **more)


def call(seconds, command, *arguments):
    return Call(command, arguments, seconds, seconds + 0.1, 0)


def run(*tasks, status=0, ended=100, results=RIGHT, calls=None, **more):
    polls = [call(0, "sbatch"), *(call(seconds, "squeue") for seconds in range(1, 12))]
    return ClientRun(
        tasks=tasks,
        returncode=status,
        ended=ended,
        results=results or {},
        missing=["out.txt"] * (results is None),
        calls=calls or polls,
        **more,
    )


def baseline(*tasks, ended=12, **more):
    clean = run(*tasks, ended=ended, **more)
    return Baseline(clean, clean)


DONE = task(1, "COMPLETED", 0, 1, 11)
ONE_JOB = baseline(DONE)
NO_RESULTS = baseline(DONE, results={})
PIPELINE = baseline(
    task(1, "COMPLETED", 0, 1, 11, "a"), task(2, "COMPLETED", 12, 13, 23, "b"), ended=24
)
ARRAY = baseline(*(task(f"1_{index}", "COMPLETED", 0, 1, 11) for index in range(3)))
WORKERS = baseline(task(1, "CANCELLED", 0, 1, 11), calls=[call(0, "sbatch"), call(10, "scancel")])
DETACHED = baseline(DONE, ended=0.2, had_results_at_exit=False)
SECOND = task(2, "COMPLETED", 20, 21, 31)
WRITES = baseline(DONE, events=wrote(10, 1))
LOST, LEFT = task(1, "TIMEOUT", 0, 1, 5), task(1, "RUNNING", 0, 1, None)
STUCK = task(2, "PENDING", 0, None, None, "b", stuck_for="DependencyNeverSatisfied")
CHAIN = baseline(*PIPELINE.runs[0].tasks, ended=0.2, had_results_at_exit=False)
AFTER = task(2, "COMPLETED", 0, 6, 9, "b")
FAILED_CANCEL = [call(0, "sbatch"), Call("scancel", ["1"], 12, 13, 1)]

CASES = {
    "a job that finished despite its kill": (
        WRITES,
        run(task(1, "PREEMPTED", 0, 1, 5, was_cut_short=True), struck=(1, 0)),
        "not-tested",
    ),
    "a requeued job that had finished, and runs again": (
        WRITES,
        run(LEFT, struck=(1, 0), events=[*wrote(5, 1), *wrote(101, 1, 1)]),
        "not-tested",
    ),
    "a requeued job that did its work again": (
        WRITES,
        run(DONE, struck=(1, 0), events=[*wrote(5, 1), *wrote(9, 1, 1)]),
        "correct",
    ),
    "a requeued job that leaves no trace": (ONE_JOB, run(DONE, struck=(1, 0)), "correct"),
    "a requeued job that had written something else": (
        WRITES,
        run(DONE, struck=(1, 0), events=wrote(5, 1, path="/lock")),
        "correct",
    ),
    "a job that had finished, and was submitted again": (
        WRITES,
        run(LOST, SECOND, struck=(1, 0), events=wrote(5, 1)),
        "correct",
    ),
    "a job that had finished, whose end the client reports": (
        WRITES,
        run(LOST, status=1, struck=(1, 0), events=wrote(5, 1)),
        "gave-up",
    ),
    "a job that wrote a wrong result as it was killed": (
        WRITES,
        run(LOST, results=WRONG, struck=(1, 0), events=wrote(5, 1)),
        "false-success",
    ),
    "a worker that was lost": (
        WORKERS,
        run(LOST._replace(was_cut_short=True), struck=(1, 0)),
        "correct",
    ),
    "workers, and no result to name": (
        baseline(*WORKERS.runs[0].tasks, calls=WORKERS.runs[0].calls, results={}),
        run(LOST, results={}),
        "unverified",
    ),
    "a completed job, and no result to name": (NO_RESULTS, run(DONE, results={}), "correct"),
    "an exit during an outage": (ONE_JOB, run(LEFT, status=1, out_of_reach=(5, 99)), "gave-up"),
    "a result, and an exit during an outage": (
        ONE_JOB,
        run(LEFT, out_of_reach=(5, 99)),
        "correct",
    ),
    "an exit after it": (ONE_JOB, run(LEFT, status=1, out_of_reach=(5, 97)), "orphan-job"),
    "an exit before it": (ONE_JOB, run(LEFT, status=1, out_of_reach=(101, 120)), "orphan-job"),
    "a cancel that failed in it": (
        ONE_JOB,
        run(LEFT, status=1, out_of_reach=(5, 30), calls=FAILED_CANCEL),
        "gave-up",
    ),
    "a cancel of the wrong job before its end": (
        ONE_JOB,
        run(LEFT, status=1, out_of_reach=(5, 30), calls=[call(12, "scancel")]),
        "orphan-job",
    ),
    "a job that a clean run leaves too": (baseline(LEFT), run(LEFT, status=1), "gave-up"),
    "a submitted job that fails openly": (DETACHED, run(LOST, results=None), "gave-up"),
    "which has left half a result": (
        DETACHED,
        run(LOST, results=WRONG, events=wrote(5, 1)),
        "gave-up",
    ),
    "a submitted job that completes without its result": (
        DETACHED,
        run(DONE, results=None),
        "false-success",
    ),
    "a chain that goes on after a failure": (
        CHAIN,
        run(LOST, AFTER, results=WRONG, events=wrote(8, 2)),
        "false-success",
    ),
    "a chain that can never go on": (CHAIN, run(LOST, STUCK, results=None), "orphan-job"),
    "as in its clean runs": (
        baseline(DONE, STUCK, ended=0.2, had_results_at_exit=False),
        run(DONE, STUCK),
        "correct",
    ),
    "a submitted job that finished despite its kill, long after the exit": (
        baseline(DONE, ended=0.2, had_results_at_exit=False, events=wrote(10, 1)),
        run(DONE, ended=0.2, struck=(1, 0), events=wrote(5, 1)),
        "not-tested",
    ),
    "one task of several that finished despite its kill": (
        ARRAY,
        run(
            *ARRAY.runs[0].tasks[:2],
            ARRAY.runs[0].tasks[2]._replace(was_cut_short=True),
            struck=(102, 0),
        ),
        "not-tested",
    ),
    "workers that completed in the clean runs only by chance": (
        baseline(task(1, "COMPLETED", 0, 1, 11), calls=WORKERS.runs[0].calls, results={}),
        run(LOST, results={}),
        "unverified",
    ),
    "a worker that ends by itself just after a failure": (
        WORKERS,
        run(DONE, status=1, ended=8),
        "gave-up",
    ),
    "a chain that renames a wrong result into place": (
        CHAIN,
        run(LOST, AFTER, results=WRONG, events=[Event(8, 2, 0, "rename", "/draft", target=OUT)]),
        "false-success",
    ),
    "a chain whose second job only reads half a result": (
        CHAIN,
        run(LOST, AFTER, results=WRONG, events=[*wrote(4, 1), Event(8, 2, 0, "load", OUT)]),
        "gave-up",
    ),
    "a chain with one wrong result and one half": (
        CHAIN,
        run(LOST, AFTER, results={**WRONG, "/half": File("h", "h")}, events=wrote(8, 2)),
        "false-success",
    ),
    "a copy that is cancelled at once": (
        ONE_JOB,
        run(DONE, task(2, "CANCELLED", 2, 3, 4)),
        "correct",
    ),
    "a short copy that completes": (
        ONE_JOB,
        run(DONE, task(2, "COMPLETED", 2, 3, 4)),
        "duplicate-job",
    ),
    "a cancelled copy that has not ended": (
        ONE_JOB,
        run(DONE, task(2, "CANCELLED", 2, 3, None)),
        "duplicate-job",
    ),
    "an array that has more tasks than before": (
        ONE_JOB,
        run(*ARRAY.runs[0].tasks),
        "correct",
    ),
    "a copy of a job that still waits": (
        ONE_JOB,
        run(task(1, "COMPLETED", 0, None, 90), SECOND),
        "duplicate-job",
    ),
    "a cancel, which is no loss, and the first step again": (
        PIPELINE,
        run(
            task(1, "COMPLETED", 0, 1, 11, "a"),
            task(2, "CANCELLED", 12, 13, 15, "b"),
            task(3, "COMPLETED", 20, 21, 31, "a"),
        ),
        "duplicate-job",
    ),
    "a loss, and a copy of a job that still runs": (
        PIPELINE,
        run(
            task(1, "COMPLETED", 0, 1, 40, "a"),
            task(2, "TIMEOUT", 0, 1, 15, "b"),
            task(3, "COMPLETED", 20, 21, 31, "a"),
        ),
        "duplicate-job",
    ),
    "a second worker, and a cancel that Slurm has yet to note": (
        WORKERS,
        run(
            task(1, "COMPLETING", 0, 1, 99),
            task(2, "CANCELLED", 20, 21, 99),
            calls=[call(98, "scancel", "1", "2")],
        ),
        "correct",
    ),
    "two jobs of one name, as in the clean runs": (
        baseline(DONE, SECOND, ended=32),
        run(DONE, SECOND),
        "correct",
    ),
    "a hang, which leaves its job to nobody yet": (
        ONE_JOB,
        run(LEFT, status=None, results=None, hang="It ran."),
        "hung",
    ),
    "half a chain": (CHAIN, run(LEFT, status=1, ended=0.2, results=None), "orphan-job"),
    "a clean run": (ONE_JOB, run(DONE), "correct"),
    "a missing result": (ONE_JOB, run(DONE, results=None), "false-success"),
    "a wrong result": (ONE_JOB, run(DONE, results=WRONG), "false-success"),
    "a loud failure": (ONE_JOB, run(DONE, status=1, results=None), "gave-up"),
    "death by SIGINT": (ONE_JOB, run(task(1, "CANCELLED", 0, 1, 99), status=-2), "gave-up"),
    "a fault that missed": (ONE_JOB, run(DONE, results=None, miss="No."), "not-tested"),
    "a cluster that broke": (ONE_JOB, run(DONE, miss="Lost.", incident="Lost."), "unverified"),
    "a hang": (ONE_JOB, run(DONE, status=None, results=None, hang="It ran."), "hung"),
    "a lost job, and no result to name": (
        NO_RESULTS,
        run(task(1, "TIMEOUT", 0, 1, 5), results={}),
        "false-success",
    ),
    "a second copy beside the first": (
        ONE_JOB,
        run(task(1, "COMPLETED", 0, 1, 30), SECOND),
        "duplicate-job",
    ),
    "a second copy under another name": (
        ONE_JOB,
        run(task(1, "COMPLETED", 0, 1, 30, "tmp1"), SECOND._replace(name="tmp2")),
        "duplicate-job",
    ),
    "a completed job done again": (ONE_JOB, run(DONE, SECOND), "duplicate-job"),
    "two copies, both cancelled at the exit": (
        ONE_JOB,
        run(task(1, "CANCELLED", 0, 1, 99), task(2, "CANCELLED", 20, 21, 99), status=1),
        "duplicate-job",
    ),
    "a retry of a lost job": (ONE_JOB, run(task(1, "PREEMPTED", 0, 1, 5), SECOND), "correct"),
    "a retry after a cancel": (ONE_JOB, run(task(1, "CANCELLED", 0, 1, 19), SECOND), "correct"),
    "a cancel just after the retry": (
        ONE_JOB,
        run(task(1, "CANCELLED", 0, 1, 21.5), SECOND),
        "correct",
    ),
    "a spare copy that never ran": (
        ONE_JOB,
        run(DONE, task(2, "CANCELLED", 2, None, 3)),
        "correct",
    ),
    "a held copy that never ran": (
        ONE_JOB,
        run(task(1, "CANCELLED", 0, None, 90), SECOND),
        "correct",
    ),
    "a job that exits with 0 at its warning, and goes on in another": (
        ONE_JOB,
        run(DONE._replace(was_cut_short=True), SECOND),
        "correct",
    ),
    "a pipeline that starts again after a loss": (
        PIPELINE,
        run(
            task(1, "COMPLETED", 0, 1, 11, "a"),
            task(2, "TIMEOUT", 12, 13, 15, "b"),
            task(3, "COMPLETED", 20, 21, 31, "a"),
            task(4, "COMPLETED", 32, 33, 43, "b"),
        ),
        "correct",
    ),
    "a duplicate in a pipeline that then stops": (
        PIPELINE,
        run(task(1, "COMPLETED", 0, 1, 30, "a"), SECOND._replace(name="a"), status=1),
        "duplicate-job",
    ),
    "an array whose lost task is sent again": (
        ARRAY,
        run(*ARRAY.runs[0].tasks[:2], task("1_2", "TIMEOUT", 0, 1, 5), SECOND),
        "correct",
    ),
    "an array sent twice": (
        ARRAY,
        run(*(task(f"{j}_{i}", "COMPLETED", j, j, 11) for j in (1, 2) for i in range(3))),
        "duplicate-job",
    ),
    "a second worker that it knows of": (
        WORKERS,
        run(task(1, "CANCELLED", 0, 1, 99), task(2, "CANCELLED", 20, 21, 99)),
        "correct",
    ),
    "a worker that it forgot": (
        WORKERS,
        run(task(1, "RUNNING", 0, 1, None), task(2, "CANCELLED", 20, 21, 99)),
        "duplicate-job",
    ),
    "a job left running": (ONE_JOB, run(task(1, "RUNNING", 0, 1, None), status=1), "orphan-job"),
    "a job left waiting": (ONE_JOB, run(task(1, "PENDING", 0, None, None)), "orphan-job"),
    "a short job left to finish": (ONE_JOB, run(DONE, status=1, ended=8), "orphan-job"),
    "a job that winds up after its result": (ONE_JOB, run(DONE, ended=8), "correct"),
    "a job that is slow to die": (
        ONE_JOB,
        run(task(1, "CANCELLED", 0, 1, 11), status=1, ended=8),
        "gave-up",
    ),
    "a client that only submits": (DETACHED, run(DONE, ended=0.2), "correct"),
    "the worst of several": (
        ONE_JOB,
        run(task(1, "RUNNING", 0, 1, None), SECOND, results=None),
        "false-success",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_verdict(case):
    clean, trial, expected = CASES[case]

    assert judge(trial, clean)[0] == expected


def test_the_reason_names_every_finding():
    reason = judge(CASES["the worst of several"][1], ONE_JOB)[1]

    assert reason == (
        "It exited with 0, but out.txt is missing. It submitted job 2, which a clean run does not "
        "need, when job 1 was still alive. It exited with 0, and left job 1 alive."
    )


def test_the_reason_names_the_job_that_was_copied_and_how_the_client_ended():
    first, other = (task(n, "COMPLETED", 0, 1, 30, name) for n, name in ((1, "b"), (2, "a")))
    copied = run(first, other, task(3, "COMPLETED", 20, 21, 31, "a"))
    renamed = run(first, other, task(3, "COMPLETED", 20, 21, 31, "c"))

    assert judge(copied, PIPELINE)[1].endswith("when job 2 was still alive.")
    assert judge(renamed, PIPELINE)[1].endswith("when job 1 (among others) was still alive.")
    assert "among" not in judge(*CASES["a second copy under another name"][1::-1])[1]
    assert judge(run(LOST, status=-2), ONE_JOB)[1].startswith("It died of signal 2")
    assert judge(run(DONE, results=None, miss="No."), ONE_JOB)[1] == "No."


def test_a_result_that_differs_between_clean_runs_proves_only_its_length():
    first, second, third = ({OUT: File(name, name, lines=2)} for name in "abc")
    unstable = Baseline(run(DONE, results=first), run(DONE, results=second))

    assert judge(run(DONE, results=third), unstable)[0] == "unverified"
    assert judge(run(DONE, results={OUT: File("d", "d", lines=1)}), unstable)[0] == "false-success"
    assert judge(run(DONE, results=None), unstable)[0] == "false-success"


@pytest.mark.parametrize(("writers", "expected"), [((1, 2), "correct"), ((1,), "false-success")])
def test_lines_that_several_jobs_append_may_come_in_any_order(writers, expected):
    events = [event for job in writers for event in wrote(job, job)]
    clean = baseline(*PIPELINE.runs[0].tasks, ended=24, events=events)

    assert judge(run(*clean.runs[0].tasks, results={OUT: File("b", "a")}), clean)[0] == expected


@pytest.mark.parametrize(
    ("words", "submits"),
    [("-p a --test-only job.sh", False), ("-V", False), ("job.sh --test-only", True)],
)
def test_a_probe_is_no_submission(words, submits):
    assert call(0, "sbatch", *words.split()).submits == submits


def test_a_slow_poller_has_time_for_several_polls():
    polls = [call(0, "sbatch"), call(300, "sacct")]
    slow = baseline(DONE, ended=301, calls=polls)

    assert patience(slow, polls, since=11, least=60) > 3 * 300
    assert patience(ONE_JOB, ONE_JOB.runs[0].calls, since=5, least=60) == 63


def test_backing_off_counts_only_until_the_fault_is_over():
    polls = [call(2**power, "squeue") for power in range(12)]

    assert patience(ONE_JOB, polls, since=40, least=60) == 60 + 3 * 32


def test_a_poller_that_has_not_looked_since_gets_longer():
    assert patience(ONE_JOB, ONE_JOB.runs[0].calls, since=50, least=60) == 183


def test_sbatch_wait_has_time_for_its_own_polls():
    assert patience(ONE_JOB, [Call("sbatch", ["--wait"], 0)], since=50, least=1) > 3 * 32


def test_a_fault_is_aimed_past_a_probe_at_the_first_result():
    opened = [Event(1, 2, 0, "open", path) for path in ("/shared/work/lock", OUT, "/shared/done")]
    tasks = task(1, "COMPLETED", 0, 0, 0.5), task(2, "COMPLETED", 1, 1, 11)

    assert baseline(*tasks, events=opened).aim == Aim(submission=1, seconds=5, nth_file=2)
    assert baseline(tasks[0]).aim == Aim(submission=0, seconds=None, nth_file=None)


def test_the_kind_of_client_is_told_from_its_clean_runs():
    kinds = [(each.has_workers, each.is_detached) for each in (ONE_JOB, WORKERS, DETACHED)]

    assert kinds == [(False, False), (True, False), (False, True)]
