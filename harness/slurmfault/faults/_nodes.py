"""Faults of a whole compute node, or of the login host."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import UsageError
from slurmfault._base.validate import require_flag, require_one_of, require_text
from slurmfault._protocol.requests import Crash, CutNetwork, Freeze, StartDaemon, Thaw
from slurmfault._site.description import CONTROLLER, LOGIN
from slurmfault._timeline.context import FaultContext
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.interception import Interception
from slurmfault._timeline.watches import FileWatch


@dataclass(frozen=True, repr=False)
class _OnNode(Fault):
    node: str | None = None

    def __post_init__(self) -> None:
        if self.node is not None:
            require_text("node", self.node)

    def _host(self, context: FaultContext) -> str:
        return LOGIN if self.node == LOGIN else context.choose_node(self.node)


def _cut(
    context: FaultContext,
    node: str,
    peers: Sequence[str] = (),
    *,
    reject: bool = False,
    breaks_streams: bool,
) -> None:
    """Lose the node's traffic with `peers`, or with all other hosts."""
    peers = [name for name in peers or context.hosts.names if name != node]
    host, key = context.hosts[node], context.new_key()
    # Slurm retries what it could not send for minutes, which a later test would notice.
    if CONTROLLER in peers:
        context.session.spoil("a node that the controller could not reach")
    context.session.may_fail_nodes = True
    context.on_heal(partial(host.call, CutNetwork(key, [], reject)))
    host.call(CutNetwork(key, peers, reject, breaks_streams))


@dataclass(frozen=True, repr=False)
class NodeLoss(_OnNode):
    """Cut a node's power. Slurm finds out by its silence; healing boots it again."""

    def apply(self, context: FaultContext) -> None:
        node = self._host(context)
        # Claimed before the cut, so that it is undone after it: slurmd registers as it starts.
        boot_on_heal(context, node)
        _cut(context, node, breaks_streams=True)
        if node != LOGIN and context.session.shortcuts.cover_node_loss and not context.has_until:
            _prepare_shortcut(context, node)
        context.hosts[node].call(Crash(Deadline().seconds))


def boot_on_heal(context: FaultContext, node: str, *, tells_slurm: bool = True) -> None:
    def boot() -> None:
        for daemon in context.session.description.host(node).daemons:
            if context.session.claims["outage", daemon.name, node]:
                continue
            options = ["-b"] if tells_slurm and daemon.name == "slurmd" else []
            rebooted = replace(daemon, argv=[*daemon.argv, *options])
            context.hosts[node].call(StartDaemon(rebooted, Deadline().seconds))

    context.claim(("loss", node), lambda: None, boot)


def _prepare_shortcut(context: FaultContext, node: str) -> None:
    """slurmctld starts no round of pings while one is under way, so they must fail at once."""
    session, key = context.session, context.new_key()
    context.on_heal(partial(context.hosts.controller.call, CutNetwork(key, [], True)))
    context.hosts.controller.call(CutNetwork(key, [node], True))
    session.journal.note("shortcut", f"the controller's connections to {node} fail at once")
    context.on_heal(partial(session.shortcuts.remove_loss, key))
    session.shortcuts.add_loss(key, node)


@dataclass(frozen=True, repr=False)
class NodeFreeze(_OnNode):
    """Freeze a node, as a kernel lock-up does. Once healed, its processes carry on."""

    def apply(self, context: FaultContext) -> None:
        node = self._host(context)
        call = context.hosts[node].call
        context.claim(("freeze", node), partial(call, Freeze()), partial(call, Thaw()))
        _cut(context, node, breaks_streams=False)


@dataclass(frozen=True, repr=False)
class Drain(_OnNode):
    """Drain a node, as an administrator does. Its jobs go on, and no new one starts there."""

    def apply(self, context: FaultContext) -> None:
        node, control = context.choose_node(self.node), context.control
        drain = partial(control.when_present, partial(control.drain, node))
        undrain = partial(control.when_present, partial(control.undrain, node))
        context.claim(("drain", node), drain, undrain)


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

    def apply(self, context: FaultContext) -> None:
        for peer in self.peers:
            require_one_of("peer", peer, context.hosts.names)
        node = self._host(context)
        if set(self.peers) == {node}:
            raise UsageError(f"{self!r} would cut {node} off from itself. Name other peers.")
        _cut(context, node, self.peers, reject=self.reject, breaks_streams=not self.peers)
        if self.filesystem:
            hang = Interception(FileWatch(host=node), lambda call: True, None, must_hit=False)
            context.interceptions.append(hang)
