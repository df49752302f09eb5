"""Faults of the controller and the accounting daemon."""

from dataclasses import dataclass
from functools import partial

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import UsageError
from slurmfault._base.validate import require_one_of
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.stage import Stage


@dataclass(frozen=True, repr=False)
class _OnDaemon(Fault):
    daemon: str

    def __post_init__(self) -> None:
        require_one_of("daemon", self.daemon, ("slurmctld", "slurmdbd"))

    def _take_away(self, stage: Stage) -> None:
        if self.daemon == "slurmctld":
            stage.tracker.refresh()  # its last word, until it is back
            stage.control.leave()
            stage.on_heal(stage.control.come_back)
        elif not stage.control.site.accounting:
            raise UsageError(f"{self!r} needs a site with accounting; this one has no slurmdbd.")

    def _stall(self, stage: Stage, stalled: bool) -> None:
        stage.hosts.controller.call("stall_daemon", name=self.daemon, stalled=stalled)


@dataclass(frozen=True, repr=False)
class Outage(_OnDaemon):
    """Stop a Slurm daemon, so that its clients meet a refused connection."""

    def _apply(self, stage: Stage) -> None:
        call = partial(stage.hosts.controller.call, name=self.daemon, timeout=Deadline().seconds)

        def restart() -> None:
            call("start_daemon", options=[])
            if stage.scene.claims["stall", self.daemon]:
                self._stall(stage, True)

        self._take_away(stage)
        # slurmctld takes its time to find a restarted slurmdbd, which a later test would notice.
        stage.scene.is_spent = True
        stage.claim(("outage", self.daemon), partial(call, "stop_daemon"), restart)


@dataclass(frozen=True, repr=False)
class Stall(_OnDaemon):
    """Freeze a Slurm daemon. Its clients time out, and it acts on their requests once healed."""

    def _apply(self, stage: Stage) -> None:
        self._take_away(stage)
        stage.scene.is_spent = True  # requests that timed out may still be acted on later
        stall = partial(self._stall, stage)
        stage.claim(("stall", self.daemon), partial(stall, True), partial(stall, False))
