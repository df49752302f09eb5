"""Move the cluster's clock at some of a job's steps, so that it saves as if hours had passed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from slurmfault import faults
from slurmfault._check.aiming.trial_faults import PowerCut
from slurmfault._check.context import TrialContext
from slurmfault._check.long_jobs.stopping import AtLine
from slurmfault._check.work.gauge import NUMBER
from slurmfault._fitting.site_inference import FittedSite
from slurmfault._protocol.requests import MoveClock
from slurmfault._site.site import with_config
from slurmfault._timeline.context import FaultContext
from slurmfault._timeline.events import FileCall
from slurmfault._timeline.pause import Pause


class Jumps(NamedTuple):
    pattern: str
    """Matches the lines at which the clock moves."""
    minutes: int
    times: int

    def suited(self, fit: FittedSite) -> FittedSite:
        """After a jump every node looks long silent, so Slurm must not go by that."""
        return replace(fit, site=with_config(fit.site, {"SlurmdTimeout": "0"}))

    def arm(self, trial: TrialContext) -> None:
        done = set[tuple[object, ...]]()

        def jump(context: FaultContext, call: FileCall, lines: Sequence[str]) -> None:
            assert call.job
            line = (trial.recorder.attempt_of(call.job), call.job, *NUMBER.findall(lines[0]))
            if line not in done:  # it may be in two logs
                done.add(line)
                with Pause(context.hosts) as pause:
                    pause.add(call.job)
                    call.answer()
                    self._move(context, call.job)

        trial.substitutes[faults.NodeLoss()] = PowerCut()
        trial.timeline.inject(AtLine(self.pattern, jump), required=False)

    def _move(self, context: FaultContext, job: int) -> None:
        """The jobs' limits grow by as much, so that they come no nearer."""
        session, tracker = context.session, context.tracker
        session.is_unsettled = True
        tracker.refresh()
        for record in tracker.all_records():
            if record.is_on_nodes and record.end:
                more = (f"JobId={record.id}", f"TimeLimit=+{self.minutes}")
                session.control.run("scontrol", "update", *more)
        session.hosts.controller.call(MoveClock(0, 60 * self.minutes))
        session.journal.note("shortcut", f"the clock moves on {self.minutes} minutes", job=job)
