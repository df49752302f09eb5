"""Skip time that Slurm would spend waiting for a timer. It still takes its own path.

A shortcut is taken only for a job that the test is waiting for, and only if that wait could have
outlasted the timer. So a test that does something else meanwhile has as long as ever to do it.
"""

import contextlib
import threading
from collections.abc import Sequence
from dataclasses import dataclass

from slurmfault._base.deadline import Deadline
from slurmfault._hosts.hosts import Hosts
from slurmfault._protocol.requests import MoveClock
from slurmfault._site.description import Description
from slurmfault._slurm.control import CommandFailed, Control
from slurmfault._slurm.records import Record
from slurmfault._slurm.tracker import Tracker

# From 24.11, slurmctld notes a node's answer up to this much later, as of that later time.
_NOTING = 2.0
# It pings at its next full second.
_PING_ROUND = 0.9 + _NOTING
_MOST_JUMPS = 3


@dataclass
class _Loss:
    node: str
    next_jump: Deadline
    jumps: int = 0
    answers_noted: Deadline | None = None
    """Counts from when the node was seen to have missed the last jump's ping."""


class Shortcuts:
    def __init__(
        self, description: Description, hosts: Hosts, control: Control, tracker: Tracker
    ) -> None:
        # A timer that the site has set itself is waited out.
        timers = {timer.name: timer.seconds for timer in description.shortened_timers}
        allowed = timers if description.site.shortcuts else {}
        self._requeue_delay = allowed.get("AuthInfo=cred_expire")
        self._node_timeout = allowed.get("SlurmdTimeout")
        self._hosts = hosts
        self._control = control
        self._tracker = tracker
        self._losses: dict[str, _Loss] = {}
        self._considered: set[tuple[int, int]] = set()
        self._lock = threading.Lock()

    @property
    def cover_node_loss(self) -> bool:
        return self._node_timeout is not None

    def add_loss(self, key: str, node: str) -> None:
        journal = self._tracker.journal
        launches = [e.seconds for e in journal.entries() if (e.kind, e.host) == ("log", node)]
        # A jump is wasted if the node's answer to a launch is noted after it.
        age = journal.now() - max(launches, default=0)
        self._losses[key] = _Loss(node, Deadline(max(0, _NOTING - age)))

    def remove_loss(self, key: str) -> None:
        self._losses.pop(key, None)

    def take(self, jobs: Sequence[Record], deadline: Deadline, *, requeues: bool = True) -> None:
        """Do what is due for these jobs, which the caller is waiting for until `deadline`."""
        if self._control.is_away:
            return
        ended = self._tracker.attempts_ended
        requeued = [
            job
            for job in jobs
            if requeues and job.state == "PENDING" and ended(job.number)
            if (job.number, ended(job.number)) not in self._considered
        ]
        if requeued:
            self._tracker.on_wait(True)  # a fault that waits for the requeue goes first
        with self._lock, contextlib.suppress(CommandFailed):
            for job in requeued:
                self._end_requeue_delay(job, deadline)
            for loss in list(self._losses.values()):
                for job in [j for j in jobs if j.is_on_nodes and loss.node in j.nodes][:1]:
                    self._reach_node_timeout(loss, job, deadline)

    def _end_requeue_delay(self, job: Record, deadline: Deadline) -> None:
        attempt = (job.number, self._tracker.attempts_ended(job.number))
        if self._requeue_delay is None or deadline.remaining <= self._requeue_delay + 1:
            return
        if (times := self._control.eligibility(job.number)) is None:
            return
        self._considered.add(attempt)
        requeued, eligible = times
        # A later time is the user's own. Nodes refuse a launch in the second of the last one's end.
        if requeued + 1 < eligible <= requeued + self._requeue_delay + 1:
            self._control.run(
                "scontrol", "update", f"JobId={job.id}", f"StartTime=uts{requeued + 1}"
            )
            text = f"job {job.id} may start again without waiting {self._requeue_delay} s"
            self._tracker.journal.note("shortcut", text, job=job.number)

    def _reach_node_timeout(self, loss: _Loss, job: Record, deadline: Deadline) -> None:
        """Each round of pings gives up on the nodes that were long silent at the round before.

        After a jump that is every node, so the next must wait until the others' answers are noted.
        """
        timeout = self._node_timeout or 0
        if loss.jumps >= _MOST_JUMPS or (not loss.jumps and deadline.remaining <= 2 * timeout):
            return
        is_silent = loss.jumps > 0 and self._control.node_states()[loss.node].endswith("*")
        if is_silent:
            loss.answers_noted = loss.answers_noted or Deadline(_NOTING)
        if not all(wait.passed for wait in (loss.next_jump, loss.answers_noted) if wait):
            return
        seconds = timeout // 3 if is_silent else timeout + 1
        self._hosts.controller.call(MoveClock(0, seconds))
        loss.jumps = _MOST_JUMPS if is_silent else loss.jumps + 1
        loss.next_jump, loss.answers_noted = Deadline(_PING_ROUND), None
        text = f"the clock moves on {seconds} s, so that Slurm gives up on {loss.node} sooner"
        self._tracker.journal.note("shortcut", text, job=job.number)
