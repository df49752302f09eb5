"""Faults of a whole compute node."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import UsageError
from slurmfault._base.validate import require_flag, require_one_of, require_text
from slurmfault._hosts.hosts import CONTROLLER
from slurmfault._timeline.calls import FileWatch
from slurmfault._timeline.fault import Fault, Interception
from slurmfault._timeline.stage import Stage


@dataclass(frozen=True, repr=False)
class _OnNode(Fault):
    node: str | None = None

    def __post_init__(self) -> None:
        if self.node is not None:
            require_text("node", self.node)


def _cut(stage: Stage, node: str, peers: Sequence[str] = (), *, reject: bool = False) -> None:
    """Lose the node's traffic with `peers`, or with all other hosts."""
    peers = [name for name in peers or stage.hosts.names if name != node]
    cut = partial(stage.hosts[node].call, "cut_network", key=stage.key, reject=reject)
    # Slurm retries what it could not send for minutes, which a later test would notice.
    stage.scene.is_spent |= CONTROLLER in peers
    stage.on_heal(partial(cut, peers=[]))
    cut(peers=peers)


@dataclass(frozen=True, repr=False)
class NodeLoss(_OnNode):
    """Cut a node's power. Slurm finds out by its silence; healing boots it again."""

    def _apply(self, stage: Stage) -> None:
        node = stage.node(self.node)
        call = partial(stage.hosts[node].call, timeout=Deadline().seconds)

        def boot() -> None:
            call("start_daemon", name="munged", options=[])
            call("start_daemon", name="slurmd", options=["-b"])  # tells Slurm of the reboot

        # Claimed before the cut, so that it is cured after it: slurmd registers as it starts.
        stage.claim(("loss", node), lambda: None, boot)
        _cut(stage, node)
        call("crash")


@dataclass(frozen=True, repr=False)
class NodeFreeze(_OnNode):
    """Freeze a node, as a kernel lock-up does. Once healed, its processes carry on."""

    def _apply(self, stage: Stage) -> None:
        node = stage.node(self.node)
        call = stage.hosts[node].call
        stage.claim(("freeze", node), partial(call, "freeze"), partial(call, "thaw"))
        _cut(stage, node)


@dataclass(frozen=True, repr=False)
class Drain(_OnNode):
    """Drain a node, as an administrator does. Its jobs go on, and no new one starts there."""

    def _apply(self, stage: Stage) -> None:
        node, control = stage.node(self.node), stage.control
        drain = partial(control.when_present, partial(control.drain, node))
        undrain = partial(control.when_present, partial(control.undrain, node))
        stage.claim(("drain", node), drain, undrain)


@dataclass(frozen=True, repr=False)
class NetworkPartition(_OnNode):
    """Cut a node off from `peers`, by default all other hosts. Its processes run on.

    With `filesystem`, its shared filesystem hangs too. Packets are lost in silence, unless
    `reject` makes its connections fail at once.
    """

    _: KW_ONLY
    peers: Sequence[str] = ()
    filesystem: bool = True
    reject: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.peers, list | tuple):
            raise UsageError(f"peers must be a list of hosts, such as [{self.peers!r}].")
        object.__setattr__(self, "peers", tuple(self.peers))
        require_flag("filesystem", self.filesystem)
        require_flag("reject", self.reject)

    def _apply(self, stage: Stage) -> None:
        for peer in self.peers:
            require_one_of("peer", peer, stage.hosts.names)
        node = stage.node(self.node)
        _cut(stage, node, self.peers, reject=self.reject)
        if self.filesystem:
            hang = Interception(FileWatch(host=node), lambda call: True, None, must_hit=False)
            stage.interceptions.append(hang)
