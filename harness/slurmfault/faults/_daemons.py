"""Faults of the controller and the accounting daemon."""

from dataclasses import dataclass
from functools import partial

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import UsageError
from slurmfault._base.validate import require_one_of
from slurmfault._protocol.requests import StallDaemon, StartDaemon, StopDaemon
from slurmfault._site.description import CONTROLLER
from slurmfault._timeline.context import FaultContext
from slurmfault._timeline.fault import Fault


@dataclass(frozen=True, repr=False)
class _OnDaemon(Fault):
    daemon: str

    def __post_init__(self) -> None:
        require_one_of("daemon", self.daemon, ("slurmctld", "slurmdbd"))

    def _take_away(self, context: FaultContext) -> None:
        if self.daemon == "slurmctld":
            context.tracker.refresh()  # what jobs show until it is back
            context.control.mark_away()
            context.on_heal(context.control.mark_back)
        elif not context.control.site.accounting:
            raise UsageError(f"{self!r} needs a site with accounting; this one has no slurmdbd.")

    def _stall(self, context: FaultContext, stalled: bool) -> None:
        context.hosts.controller.call(StallDaemon(self.daemon, stalled))


@dataclass(frozen=True, repr=False)
class Outage(_OnDaemon):
    """Stop a Slurm daemon, so that its clients meet a refused connection."""

    def apply(self, context: FaultContext) -> None:
        host, seconds = context.hosts.controller, Deadline().seconds
        daemons = context.session.description.host(CONTROLLER).daemons

        def restart() -> None:
            host.call(StartDaemon(next(d for d in daemons if d.name == self.daemon), seconds))
            if context.session.claims["stall", self.daemon]:
                self._stall(context, True)

        self._take_away(context)
        # slurmctld takes its time to find a restarted slurmdbd, which a later test would notice.
        context.session.needs_rebuild = True
        context.claim(
            ("outage", self.daemon), partial(host.call, StopDaemon(self.daemon, seconds)), restart
        )


@dataclass(frozen=True, repr=False)
class Stall(_OnDaemon):
    """Freeze a Slurm daemon. Its clients time out, and it acts on their requests once healed."""

    def apply(self, context: FaultContext) -> None:
        self._take_away(context)
        context.session.needs_rebuild = True  # requests that timed out may still be acted on later
        stall = partial(self._stall, context)
        context.claim(("stall", self.daemon), partial(stall, True), partial(stall, False))
