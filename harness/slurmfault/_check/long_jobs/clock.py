"""Move the cluster's clock at some of a job's steps, so that it saves as if hours had passed."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

from slurmfault._base.deadline import Deadline
from slurmfault._check.context import TrialContext
from slurmfault._check.long_jobs.stopping import AtLine
from slurmfault._check.work.gauge import NUMBER
from slurmfault._protocol.requests import MoveClock
from slurmfault._timeline.context import FaultContext
from slurmfault._timeline.events import FileCall
from slurmfault._timeline.pause import Pause

#: After a jump every node looks long silent. Slurm gives up on them if the next comes too soon.
SETTLING = 5


class Jumps(NamedTuple):
    pattern: str
    """Matches the lines at which the clock moves."""
    minutes: int
    times: int

    def arm(self, trial: TrialContext) -> None:
        done, lock = set[tuple[object, ...]](), threading.Lock()

        def jump(context: FaultContext, call: FileCall, lines: Sequence[str]) -> None:
            assert call.job
            line = (trial.recorder.attempt_of(call.job), call.job, *NUMBER.findall(lines[0]))
            if line in done:  # it is in two logs
                return
            done.add(line)
            with Pause(context.hosts) as pause:
                pause.add(call.job)
                call.answer()
                with lock:
                    self._move(context, call.job)

        trial.timeline.inject(AtLine(self.pattern, jump), required=False)

    def _move(self, context: FaultContext, job: int) -> None:
        """The jobs' limits grow by as much, so that they come no nearer."""
        session, tracker, settling = context.session, context.tracker, Deadline(SETTLING).seconds
        moves = [e.seconds for e in session.journal.entries() if "the clock moves" in e.text]
        session.closed.wait(max(moves, default=-settling) + settling - session.journal.now())
        session.spoil("a clock that cannot move back")
        tracker.refresh()
        for record in (record for name in tracker.job_ids() for record in tracker.records(name)):
            if record.is_on_nodes and record.end:
                more = (f"JobId={record.id}", f"TimeLimit=+{self.minutes}")
                session.control.run("scontrol", "update", *more)
        session.hosts.controller.call(MoveClock(0, 60 * self.minutes))
        session.journal.note("shortcut", f"the clock moves on {self.minutes} minutes", job=job)
        session.closed.wait(settling)
