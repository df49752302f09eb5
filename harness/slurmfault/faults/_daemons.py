"""Faults of the cluster's daemons."""

from dataclasses import KW_ONLY, dataclass
from functools import partial

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import UsageError
from slurmfault._base.validate import require_one_of, require_text
from slurmfault._protocol.requests import Daemon, StallDaemon, StartDaemon, StopDaemon
from slurmfault._site.description import CONTROLLER
from slurmfault._timeline.context import FaultContext
from slurmfault._timeline.fault import Fault

# Each with what a site needs in order to have it.
_DAEMONS = {
    "slurmctld": "",
    "slurmdbd": "accounting",
    "munged": "",
    "sshd": "ssh=True",
    "slurmrestd": "rest=True",
    "dns": "dns=True",
}


@dataclass(frozen=True, repr=False)
class _OnDaemon(Fault):
    daemon: str
    _: KW_ONLY
    node: str | None = None

    def __post_init__(self) -> None:
        require_one_of("daemon", self.daemon, _DAEMONS)
        if self.node is not None:
            require_text("node", self.node)

    def apply(self, context: FaultContext) -> None:
        session = context.session
        hosts = session.description.hosts_of(self.daemon)
        if not hosts:
            needed = _DAEMONS[self.daemon]
            raise UsageError(f"{self!r} needs a site with {needed}; this one has no {self.daemon}.")
        if self.node:
            require_one_of(f"host of {self.daemon}", self.node, hosts)
            hosts = {self.node: hosts[self.node]}
        if self.daemon in ("slurmctld", "munged") and CONTROLLER in hosts:
            context.tracker.refresh()  # what jobs show until it is back
            context.control.mark_away()
            context.on_heal(context.control.mark_back)
        # Slurm's daemons act on requests that timed out, and take their time to find one another.
        session.is_unsettled = True
        session.may_fail_nodes |= self.daemon in ("munged", "dns")
        for name, daemon in hosts.items():
            self._take_away(context, name, daemon)

    def _take_away(self, context: FaultContext, host: str, daemon: Daemon) -> None:
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class Outage(_OnDaemon):
    """Stop a daemon, on one host or on all, so that its clients meet a refused connection."""

    def _take_away(self, context: FaultContext, host: str, daemon: Daemon) -> None:
        call, claims, seconds = context.hosts[host].call, context.session.claims, Deadline().seconds

        def restart() -> None:
            if not claims["loss", host]:  # or it starts when the host boots
                call(StartDaemon(daemon, seconds))
                call(StallDaemon(daemon.name, stalled=bool(claims["stall", daemon.name, host])))

        stop = partial(call, StopDaemon(daemon.name, seconds))
        context.claim(("outage", daemon.name, host), stop, restart)


@dataclass(frozen=True, repr=False)
class Stall(_OnDaemon):
    """Freeze a daemon. Its clients time out, and it acts on their requests once healed."""

    def _take_away(self, context: FaultContext, host: str, daemon: Daemon) -> None:
        stall, resume = (
            partial(context.hosts[host].call, StallDaemon(daemon.name, stalled))
            for stalled in (True, False)
        )
        context.claim(("stall", daemon.name, host), stall, resume)
