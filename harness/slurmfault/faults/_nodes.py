"""Faults of a whole compute node, or of the login host."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import UsageError
from slurmfault._base.validate import require_flag, require_number, require_one_of, require_text
from slurmfault._protocol.requests import (
    Crash,
    CutNetwork,
    Freeze,
    LoseMount,
    LosePackets,
    SlowJobs,
    StartDaemon,
    Thaw,
)
from slurmfault._site.description import LOGIN
from slurmfault._timeline.context import FaultContext
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.interception import Interception
from slurmfault._timeline.watches import FileWatch

_SLOWEST = 1000


@dataclass(frozen=True, repr=False)
class _OnNode(Fault):
    node: str | None = None

    def __post_init__(self) -> None:
        if self.node is not None:
            require_text("node", self.node)


def _host(context: FaultContext, named: str | None) -> str:
    return LOGIN if named == LOGIN else context.choose_node(named)


def _note_lost_traffic(context: FaultContext) -> None:
    # Slurm retries what it could not send for minutes, which a later test would notice.
    context.session.is_unsettled = context.session.may_fail_nodes = True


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
    _note_lost_traffic(context)
    context.on_heal(partial(host.call, CutNetwork(key, [], reject)))
    host.call(CutNetwork(key, peers, reject, breaks_streams))


@dataclass(frozen=True, repr=False)
class NodeLoss(_OnNode):
    """Cut a node's power. Slurm finds out by its silence; healing boots it again."""

    def apply(self, context: FaultContext) -> None:
        node = _host(context, self.node)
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
        node = _host(context, self.node)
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
class LostMount(_OnNode):
    """Take the shared filesystem from a node. It stays up and takes jobs, which then fail."""

    def apply(self, context: FaultContext) -> None:
        node = _host(context, self.node)
        context.restrict([node], LoseMount, f"nothing on {node} used the shared filesystem")


@dataclass(frozen=True, repr=False)
class SlowNode(Fault):
    """Make the jobs on a node compute `factor` times more slowly. Their waits take no longer."""

    factor: float
    node: str | None = None

    def __post_init__(self) -> None:
        require_number("factor", self.factor, above=1, most=_SLOWEST)

    def apply(self, context: FaultContext) -> None:
        node, slow = context.choose_node(self.node), partial(SlowJobs, factor=self.factor)
        context.restrict([node], slow, f"no job computed on {node} for long enough to lose 0.1 s")


def _checked_peers(peers: object) -> tuple[str, ...]:
    if not isinstance(peers, list | tuple):
        raise UsageError(f"peers must be a list of hosts, such as [{peers!r}].")
    return tuple(peers)


def _between(context: FaultContext, fault: "NetworkPartition | PacketLoss") -> str:
    """The host whose traffic with its peers the fault acts on."""
    for peer in fault.peers:
        require_one_of("peer", peer, context.hosts.names)
    node = _host(context, fault.node)
    if set(fault.peers) == {node}:
        raise UsageError(f"{fault!r} would cut {node} off from itself. Name other peers.")
    return node


@dataclass(frozen=True, repr=False)
class PacketLoss(Fault):
    """Lose a `share` of the packets between a node and `peers`, by default all other hosts."""

    share: float
    node: str | None = None
    peers: Sequence[str] = ()

    def __post_init__(self) -> None:
        require_number("share", self.share, above=0, most=1)
        object.__setattr__(self, "peers", _checked_peers(self.peers))

    def apply(self, context: FaultContext) -> None:
        node = _between(context, self)
        peers = [name for name in dict.fromkeys(self.peers or context.hosts.names) if name != node]
        _note_lost_traffic(context)
        for receivers, senders in (([node], peers), (peers, [node])):
            lose = partial(LosePackets, senders=senders, share=self.share)
            context.restrict(receivers, lose, f"{node} exchanged too few packets to lose one")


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
        object.__setattr__(self, "peers", _checked_peers(self.peers))
        require_flag("filesystem", self.filesystem)
        require_flag("reject", self.reject)

    def apply(self, context: FaultContext) -> None:
        node = _between(context, self)
        _cut(context, node, self.peers, reject=self.reject, breaks_streams=not self.peers)
        if self.filesystem:
            hang = Interception(FileWatch(host=node), lambda call: True, None, must_hit=False)
            context.interceptions.append(hang)
