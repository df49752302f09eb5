import errno
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from slurmfault import FaultNeverFired, UsageError, faults, when
from slurmfault._protocol import requests
from slurmfault._timeline.lifecycle import Lifecycle
from slurmfault._timeline.schedule import inject_in_turn

DATA = "/shared/work/data"


@dataclass(frozen=True)
class Doing(faults.Fault):
    action: object

    def apply(self, context):
        self.action(context)


def errnos(fake, count, **details):
    return [fake.file_call("mkdir", DATA, **details).wait().errno for _ in range(count)]


def test_a_fault_lasts_from_one_call_to_another(fake):
    injection = fake.inject(
        faults.FileError("EIO"), when.file_op("mkdir", "data", nth=2), until=when.before("sacct")
    )

    assert errnos(fake, 3) == [0, errno.EIO, errno.EIO]
    fake.command("sacct").wait()
    assert (errnos(fake, 1), injection.hits) == ([0], 2)
    assert (len(fake.agents["c1"].patterns), fake.agents["login"].commands) == (1, [])


def test_a_call_that_one_fault_has_failed_meets_no_other(fake):
    first, second = (fake.inject(faults.FileError(name, times=1)) for name in ("EIO", "ESTALE"))

    assert errnos(fake, 3) == [errno.EIO, errno.ESTALE, 0]
    assert (first.hits, second.hits) == (1, 1)


def test_a_hung_call_holds_up_no_other_and_ends_at_healing(fake):
    injection = fake.inject(faults.FileHang(op="mkdir"))
    hung = fake.file_call("mkdir", DATA)

    fake.file_call("rmdir", DATA).wait()
    assert not hung.done()
    injection.heal()
    assert hung.wait().errno == 0


def test_growing_a_file_takes_space_however_it_is_done(fake):
    fake.inject(faults.DiskFull(free_bytes=100))

    assert fake.file_call("truncate", DATA, growth=100).wait().errno == 0
    assert fake.file_call("write", DATA, size=1, growth=1).wait().errno == errno.ENOSPC
    assert fake.file_call("truncate", DATA, growth=1).wait().errno == errno.ENOSPC
    assert fake.file_call("truncate", DATA, growth=0).wait().errno == 0


def test_each_step_of_a_schedule_counts_from_the_one_before(fake):
    steps = [(faults.FileError("EIO", times=1), when.file_op("mkdir", "data", nth=2))] * 2
    inject_in_turn(steps, fake.inject)

    assert errnos(fake, 5) == [0, errno.EIO, 0, errno.EIO, 0]


def test_the_job_is_paused_while_a_fault_is_applied(fake):
    job, seen = fake.start(fake.submit()), []
    look = Doing(lambda context: seen.append((context.job, context.node, len(fake.pauses))))
    injection = fake.inject(look, when.output("up"))

    fake.prints(job, "up")

    injection.wait()
    assert seen == [(job, "c1", 1)]


def test_every_heal_returns_only_once_healing_has_ended(fake):
    healing, may_end, undone = threading.Event(), threading.Event(), []

    def undo():
        healing.set()
        may_end.wait()
        undone.append(True)

    injection = fake.inject(Doing(lambda context: context.on_heal(undo)))
    with ThreadPoolExecutor() as pool:
        pool.submit(injection.heal)
        healing.wait()
        second = pool.submit(lambda: (injection.heal(), list(undone))[1])
        may_end.set()

        assert second.result() == [True]


def test_a_slow_squeue_holds_up_only_the_job_that_it_is_asked_about(fake):
    job = fake.start(fake.submit())
    fake.inject(faults.FileError("EIO"), job=job.id)
    answered = threading.Event()
    fake.on_squeue = answered.wait

    own = fake.file_call("mkdir", DATA, job)

    assert fake.file_call("mkdir", DATA).wait().errno == 0
    answered.set()
    assert own.wait().errno == errno.EIO


def test_a_users_exception_reaches_the_test_with_its_traceback_and_still_heals(fake):
    undone = []

    def mistaken(context):
        context.on_heal(lambda: undone.append(True))
        context.apply(faults.FileError("EIO"))
        raise KeyError("mine")

    fake.inject(Doing(mistaken), when.before("sacct"), required=False)
    fake.command("sacct").wait()

    with pytest.raises(KeyError, match="mine") as caught:
        fake.timeline.verify()
    assert "mistaken" in [frame.name for frame in traceback.extract_tb(caught.tb)]
    assert (undone, errnos(fake, 1), bool(fake.session.spoilt_by)) == ([True], [0], True)


def test_a_fault_may_wait_for_its_job_without_waiting_for_itself(fake):
    fake.start(fake.submit())

    assert fake.inject(Doing(lambda context: context.job.wait_for(state="RUNNING"))).fired


def test_without_a_job_a_users_fault_acts_on_the_login_host(fake):
    seen = []

    fake.inject(Doing(lambda context: seen.extend([context.job, context.node])))

    assert seen == [None, "login"]


@pytest.mark.parametrize("state", ["PENDING", "RUNNING", "COMPLETED"])
def test_a_state_counts_however_brief_it_was(fake, state):
    seen = []
    fake.inject(Doing(lambda context: seen.append(context.job)), when.job_state(state))

    job = fake.submit()
    fake.end(fake.start(job), "COMPLETED")

    assert seen == [job.wait()]


def test_a_state_that_was_entered_earlier_does_not_count(fake):
    job = fake.start(fake.submit())
    injection = fake.inject(Doing(id), when.job_state("RUNNING"))
    fake.end(job, "PREEMPTED", requeue=True)
    job.wait_for(state="PENDING")
    assert not injection.fired

    fake.start(job).wait_for(state="RUNNING")

    assert injection.fired


def test_running_fires_before_the_jobs_first_instruction(fake):
    fake.inject(faults.FileError("EIO", op="mkdir"), when.job_state("RUNNING"))
    job = fake.start(fake.submit())

    fake.file_call("open", "/shared/work/log", job, writing=True, program="slurmstepd").wait()

    fake.await_no_pause()
    assert errnos(fake, 1) == [errno.EIO]


def test_the_launch_is_held_also_if_a_poll_saw_the_start_and_is_slow_to_tell(fake, monkeypatch):
    monkeypatch.setattr(Lifecycle, "_follow_states", lambda *_: None)
    applied = []
    fake.inject(Doing(applied.append), when.job_state("RUNNING"))
    job = fake.start(fake.submit())
    fake.tracker.refresh()

    fake.file_call("open", "/shared/work/log", job, writing=True, program="slurmstepd").wait()

    assert len(applied) == 1


def test_until_sees_a_state_that_the_fault_itself_brings_about(fake):
    job, healed = fake.start(fake.submit()), threading.Event()

    def end_it(context):
        context.on_heal(healed.set)
        fake.end(job, "FAILED")

    fake.inject(Doing(end_it), until=when.job_state("FAILED"))

    assert healed.wait(20)


def test_elapsed_counts_from_the_injection_and_then_from_the_fault(fake):
    times, healed = [time.monotonic()], threading.Event()

    def note(context):
        times.append(time.monotonic())
        context.on_heal(lambda: (times.append(time.monotonic()), healed.set()))

    fake.inject(Doing(id), when.elapsed(0.01))
    fake.inject(Doing(note), when.elapsed(0.05), until=when.elapsed(0.05))

    assert healed.wait(20)
    assert min(times[1] - times[0], times[2] - times[1]) >= 0.05


def test_a_job_fault_that_comes_too_late_says_so(fake):
    job = fake.start(fake.submit())
    fake.end(job, "COMPLETED")

    with pytest.raises(FaultNeverFired, match="job 1 had ended"):
        fake.inject(faults.Kill(), job=job.id)
    assert not fake.pauses


def test_kill_passes_over_the_helpers_that_lmod_runs_as_bash_starts(fake):
    fake.start(fake.submit())
    fake._processes = lambda number: [
        requests.Process(1, "slurm_script", "/bin/bash slurm_script", 3000, True),
        requests.Process(2, "lua", "lua /usr/share/lmod/lmod/libexec/addto", 9000, False),
        requests.Process(3, "srun", "srun work", 9000, True),
    ]

    fake.inject(faults.Kill())

    assert requests.SignalProcess(1, 9) in fake.received


def test_nothing_runs_on_a_lost_node(fake):
    def run_there(context):
        context.run("true", on="c1")

    loss = fake.inject(faults.NodeLoss("c1"))
    with pytest.raises(UsageError, match="c1 is lost"):
        fake.inject(Doing(run_there))

    loss.heal()

    assert fake.inject(Doing(run_there)).fired
