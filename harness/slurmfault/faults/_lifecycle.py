"""The two ways in which Slurm itself ends a healthy job."""

import threading
from dataclasses import dataclass

from slurmfault._base.deadline import PATIENCE, Deadline
from slurmfault._base.errors import UsageError
from slurmfault._base.validate import require_flag, require_seconds
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.stage import Stage

# slurmctld looks at time limits only when this long has passed since it last did.
_CHECK_INTERVAL = 30
# A signal that Slurm has decided on takes this long at most to reach the job.
_SURE_SIGNAL = 10
# Warnings go to a job's steps unless it asks otherwise, so a job without steps gets none.
_POSSIBLE_SIGNAL = 1


@dataclass(frozen=True, repr=False, kw_only=True)
class Preempt(Fault):
    """Take the job's first node for a hidden job of higher priority, so that Slurm preempts it.

    The site's `preempt_mode`, `grace_time` and `preempt_signal` decide what that means. With
    `hold`, or an `until=` trigger, the hidden job keeps the node until the fault is healed.
    """

    hold: bool = False

    def __post_init__(self) -> None:
        require_flag("hold", self.hold)

    def _apply(self, stage: Stage) -> None:
        control, job = stage.control, stage.job()
        if control.is_away:
            raise UsageError(f"{self!r} needs slurmctld. Heal its Outage or Stall first.")
        preemptor = control.submit_preemptor(job.nodes[0])
        given_back = threading.Lock()

        def give_back() -> None:
            if given_back.acquire(blocking=False):
                control.when_present(lambda: control.run("scancel", preemptor))

        def give_back_once_displaced() -> None:
            for record in stage.watch_attempt(Deadline(control.site.grace_time + PATIENCE)):
                if record.state == "SUSPENDED":
                    break
            give_back()

        stage.on_heal(give_back)
        for record in stage.watch_attempt(Deadline()):
            if record.preempted or record.state == "SUSPENDED":
                break
        else:
            if not stage.tracker.has_ended(job):
                raise stage.missed(f"Slurm did not preempt job {job.id}")
        in_grace = control.site.grace_time and control.site.preempt_mode != "suspend"
        stage.await_signal(_POSSIBLE_SIGNAL if in_grace else _SURE_SIGNAL)
        if not (self.hold or stage.has_until):
            stage.afterwards(give_back_once_displaced)


@dataclass(frozen=True, repr=False, kw_only=True)
class TimeLimit(Fault):
    """Move the cluster's clock to the job's time limit, so that Slurm ends it with TIMEOUT.

    A job that asked for `--signal` gets that warning first, and then `time_to_act` real seconds.
    """

    time_to_act: float = 3

    def __post_init__(self) -> None:
        require_seconds("time_to_act", self.time_to_act)

    def _apply(self, stage: Stage) -> None:
        job = stage.job()
        if not job.end:
            raise UsageError(f"Job {job.id} has no time limit to reach. Submit it with --time.")
        stage.scene.is_spent = True  # time cannot move back

        def jump(target: int) -> None:
            moved = stage.hosts.controller.call(
                "move_clock", target=target, seconds=_CHECK_INTERVAL
            )["moved"]
            stage.scene.journal.note("fault", f"the clock moves on {moved} s", job=job.number)

        def run_out_after_warning() -> None:
            # The jump takes effect at slurmctld's next full second, which gives the rest.
            for _ in stage.watch_attempt(Deadline(max(0, self.time_to_act - 0.6))):
                pass
            if not (stage.healed.is_set() or stage.tracker.has_ended(job)):
                jump(job.end)

        if job.warn_time:
            # Slurm warns up to one interval early. Stop there, so that the job has all its time.
            jump(job.end - job.warn_time - _CHECK_INTERVAL // 2)
            stage.await_signal(1 + _POSSIBLE_SIGNAL)
            stage.afterwards(run_out_after_warning)
        else:
            jump(job.end)
            stage.await_signal(_SURE_SIGNAL)
