import threading

import pytest

from slurmfault import DeadlineExceeded, UsageError, faults
from slurmfault._site.hostlist import expand
from slurmfault._slurm import records

ENDING = (
    "JobId=8 UserId=user(20001) GroupId=user(20001) Name={name} JobState={state} Partition=normal "
    "TimeLimit=UNLIMITED StartTime=2026-01-01T00:00:10 EndTime=2026-01-01T00:00:20 "
    "NodeList={nodes} NodeCnt=1 ProcCnt=1 WorkDir=/shared/work ReservationName= Tres=cpu=1 "
    "SubmitTime=2026-01-01T00:00:00 EligibleTime=2026-01-01T00:00:00{extra} DerivedExitCode=0:0 "
    "ExitCode={code} \n"
)


def ending(name="job", state="FAILED", nodes="c1", extra="", code="0:0"):
    return records.parse_ending(ENDING.format(**locals()))


@pytest.mark.parametrize(("code", "status"), [("3:0", 3), ("0:15", 143), ("0:125", 137)])
def test_an_exit_code_is_the_shells(code, status):
    assert ending(code=code).exit_code == status


def test_an_ending_names_its_job_whatever_that_is_called():
    assert ending(name="a JobState=X\nb").name == "a JobState=X\nb"
    assert ending(extra=" ArrayJobId=7 ArrayTaskId=2").id == "7_2"
    assert ending(extra=" ArrayJobId=7 ArrayTaskId=4294967294").id == "8"
    assert ending(extra=" HetJobId=7 HetJobOffset=1").submission == "7"
    assert ending(state="PENDING").state == "REQUEUED"
    assert ending(nodes="(null)").nodes == ()


@pytest.mark.parametrize(
    ("hostlist", "names"),
    [
        ("c[1-3,10]", "c1 c2 c3 c10"),
        ("gpu[08-10],login-2", "gpu08 gpu09 gpu10 login-2"),
        ("r[1-2]n[0,5]-ib", "r1n0-ib r1n5-ib r2n0-ib r2n5-ib"),
        ("", ""),
    ],
)
def test_a_hostlist_expands(hostlist, names):
    assert expand(hostlist) == tuple(names.split())


@pytest.mark.parametrize("hostlist", ["c[1-", "c[3-1]", "c[a]", "c[0-999999999]", "a[0-9999]" * 3])
def test_a_bad_hostlist_is_refused(hostlist):
    with pytest.raises(UsageError):
        expand(hostlist)


def test_array_indices():
    assert records.array_indices("1-3,10-20:5,40%2") == [1, 2, 3, 10, 15, 20, 40]


def test_each_attempt_keeps_its_own_state_and_output(fake):
    job = fake.start(fake.submit())
    fake.end(job, "PREEMPTED", requeue=True)
    assert (job.state, job.exit_code) == ("PENDING", None)
    fake.end(fake.start(job), "FAILED", status=3)
    fake.files = {fake.tracker.record_of(1, index): b"try %d" % index for index in (0, 1)}

    assert [(a.state, a.output) for a in job.wait().attempts] == [
        ("PREEMPTED", "try 0"),
        ("FAILED", "try 1"),
    ]
    assert (job.exit_code, job.signatures) == (3, ("preempted",))


def test_a_job_that_slurm_has_forgotten_is_still_known(fake):
    job = fake.start(fake.submit())
    fake.end(job, "COMPLETED")
    fake.jobs.clear()

    assert job.wait().state == "COMPLETED"


def test_a_job_is_not_over_before_its_ending_has_come(fake):
    job = fake.start(fake.submit())
    fake.jobs[1].state = "COMPLETED"

    with pytest.raises(DeadlineExceeded):
        job.wait(timeout=0.01)


def test_an_array_task_that_left_no_record_was_cancelled(fake):
    array = fake.start(fake.submit(task=(1, 0), comment="a site's note array=0-2%1"))
    fake.end(array, "COMPLETED")

    assert [task.state for task in array.wait().tasks] == ["COMPLETED", "CANCELLED", "CANCELLED"]
    assert array.state == "CANCELLED"


def test_a_node_failure_is_an_incident_unless_a_fault_caused_it(fake):
    job = fake.start(fake.submit())
    fake.end(job, "NODE_FAIL", requeue=True)
    with pytest.raises(DeadlineExceeded, match="ended NODE_FAIL on c1, and no fault caused that"):
        job.wait(timeout=0.01)

    fake.inject(faults.NodeFreeze("c1"))
    fake.end(fake.start(job), "NODE_FAIL")

    assert len(fake.session.journal.incidents) == 1


def test_a_wait_ends_with_its_test(fake):
    job = fake.submit()
    fake.on_squeue = lambda: threading.Thread(target=fake.timeline.close).start()

    with pytest.raises(UsageError, match="cluster is gone"):
        job.wait(timeout=600)


def test_a_jobs_output_cannot_drive_the_terminal_through_an_error(fake):
    job = fake.start(fake.submit())
    fake.file_call("open", "/shared/work/log", job, writing=True, program="slurmstepd").wait()
    fake.files["/shared/work/log"] = b"\x1b]0;title\x07\x1b[2Jup\x9b\x08\n"

    with pytest.raises(DeadlineExceeded) as caught:
        job.wait(timeout=0.01)

    assert all(line.isprintable() for line in str(caught.value).splitlines())
    assert "up" in str(caught.value)
