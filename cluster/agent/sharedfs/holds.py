"""Holding watched calls until the harness says what becomes of them."""

from __future__ import annotations

import errno
import itertools
import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from . import callers, wire
from .capacity import Freed
from .inodes import Inodes, Node, Place
from .notes import Notes
from .timers import Timers
from .watches import COMMIT, FREE, Call, Watches
from .wire import Opcode

Emit = Callable[[dict[str, Any]], None]

_SIGNAL_POLL_SECONDS = 0.02
_RETRY_SECONDS = 5.0
# To these requests ENOSYS means "never ask again", and mostly counts as success.
_DISABLED_BY_ENOSYS = frozenset(
    {Opcode.OPEN, Opcode.CREATE, Opcode.LINK, Opcode.RENAME2}
    | {Opcode.FLUSH, Opcode.FSYNC, Opcode.FSYNCDIR}
)


class _Held(NamedTuple):
    call: Call
    action: wire.Action


class _Retry(NamedTuple):
    """A failed call that the kernel is about to make again by itself."""

    call: Call
    line: bytes
    number: int
    expires: float
    name_is_cached: bool


def on_stale_path(number: int) -> bool:
    """Tell whether the kernel repeats a call by path that failed with this errno."""
    return number == errno.ESTALE


def on_failed_walk(number: int) -> bool:
    """Tell the same of an open or a look-up, where ECHILD means "again, and take locks"."""
    return number in (errno.ESTALE, errno.ECHILD)


class Holds:
    def __init__(self, channel: wire.Channel, inodes: Inodes, timers: Timers, emit: Emit) -> None:
        self.watches = Watches()
        self.notes = Notes(timers, emit)
        self.held: dict[int, _Held] = {}
        self.retries: dict[int, _Retry] = {}  # by thread
        self._channel = channel
        self._inodes = inodes
        self._timers = timers
        self._emit = emit
        self._numbers = itertools.count(1)
        self._signalled: set[int] = set()
        self._unkillable: set[int] = set()
        self._freed: tuple[str, Freed] | None = None  # by the call that is being carried out

    def watch(self, watches: Watches) -> None:
        self.notes.send()
        self.watches = watches
        if not watches.notes:
            self.notes.count = 0

    def describe(
        self, request: wire.Request, op: str, subject: Node | Place, **details: Any
    ) -> Call:
        node = subject if isinstance(subject, Node) else None
        return Call(request, op, self._inodes.path(subject), node, details)

    def watched(
        self, request: wire.Request, op: str, subject: Node | Place, **details: Any
    ) -> Call | None:
        """Return a description of the call if it must be reported before it is carried out."""
        if op not in self.watches.ops and not self.retries:
            return None
        call = self.describe(request, op, subject, **details)
        if self._is_retry(call):
            raise wire.error(self.retries.pop(request.pid).number)
        return call if self.watches.match(call) else None

    def watched_open(
        self, request: wire.Request, subject: Node | Place, handle: int, flags: int, creating: bool
    ) -> Call | None:
        call = self.watched(
            request,
            "open",
            subject,
            handle=handle,
            writing=flags & os.O_ACCMODE != os.O_RDONLY,
            reading=flags & os.O_ACCMODE != os.O_WRONLY and not (creating or flags & os.O_TRUNC),
            creating=creating,
            truncating=bool(flags & os.O_TRUNC),
        )
        if call is not None:
            call.is_retried = on_failed_walk
        return call

    def by_path(
        self, request: wire.Request, op: str, place: Place, action: wire.Action, **details: Any
    ) -> wire.Reply:
        """Carry out an operation on a name, now or once the harness lets it."""
        call = self.watched(request, op, place, **details)
        if call is not None:
            call.is_retried = on_stale_path
        return self.gate(call, action)

    def gate(self, call: Call | None, action: wire.Action, phase: str = "before") -> wire.Reply:
        """Report the call, if there is one. Run `action` now, unless the call is held."""
        if call is None or self.lets_pass(call, phase):
            return action()
        self.notes.send()
        number = next(self._numbers)
        self.held[number] = _Held(call, action)
        event = {"event": "file", "call": number, "phase": phase, "op": call.op, "path": call.path}
        caller = {"pid": call.request.pid, "uid": call.request.uid, "comm": call.command}
        self._emit({**event, **caller, "log": call.log, "at": time.monotonic(), **call.details})
        return None

    def lets_pass(self, call: Call, phase: str = "before") -> bool:
        """Note a call that need not be held."""
        if call.is_held or (self.is_due() and call.op != COMMIT):
            return False
        what = call.op, call.path, phase == "after", bool(call.log), call.details
        self.notes.add(call.request.pid, what)
        return True

    def is_due(self) -> bool:
        """Tell whether the calls that would be noted are to be held by now."""
        return self.watches.passes is not None and self.notes.count >= self.watches.passes

    def note_lines(self, request: wire.Request, log: Node, handle: int, count: int) -> None:
        if count:
            details = {"handle": handle, "found": "\n" * count}
            self.notes.add(request.pid, ("write", self._inodes.path(log), True, True, details))

    def note_freed(self, subject: Node | Place, freed: Freed) -> None:
        if any(freed) and FREE in self.watches.ops:
            self._freed = (self._inodes.path(subject), freed)

    def complete(self, request: wire.Request, action: wire.Action) -> None:
        """Carry a call out. If it frees space, its caller waits until the harness knows that."""
        if FREE in self.watches.ops:
            action = partial(self._report_freed, request, action)
        self._channel.complete(request, action)

    def _report_freed(self, request: wire.Request, action: wire.Action) -> wire.Reply:
        self._take_freed()
        reply = action()
        freed = self._take_freed()
        if reply is None or freed is None:
            return reply
        call = Call(request, FREE, freed[0], None, freed[1]._asdict())
        return self.gate(call if self.watches.match(call) else None, lambda: reply)

    def _take_freed(self) -> tuple[str, Freed] | None:
        freed, self._freed = self._freed, None
        return freed

    def bypasses_cache(self, node: Node) -> bool:
        """Tell whether the kernel must ask for attributes each time, so that watches see it."""
        if not self.watches.past_caches:
            return False
        path = self._inodes.path(node)
        return any(watch.covers(path) for watch in self.watches.past_caches)

    def answer(self, number: int, failure: int = 0, log: str | None = None) -> None:
        if number in self._signalled:
            self._abandon_doomed()  # or the answer would race with the next poll
        held = self._take(number)
        if held is None:
            return
        call, action = held
        if failure:
            self._fail(call, failure)
            return
        # The caller's next request waits for the daemon's lock, so it finds the tag in place.
        self.complete(call.request, action)
        if log is not None and call.on_log is not None:
            call.on_log(log)

    def prefix(self, number: int, size: int) -> None:
        held = self.held.get(number)
        if held is None or held.call.on_prefix is None:
            raise ValueError(f"call {number} is not a held write")
        held.call.on_prefix(size)

    def hold_fast(self, number: int) -> None:
        """Keep a held call's sender waiting through any signal, which puts it in state D."""
        if number in self.held:
            self._unkillable.add(number)

    def let_die(self) -> None:
        self._unkillable.clear()

    def release(self) -> None:
        self.watch(Watches())
        for number in list(self.held):
            self.answer(number)

    def interrupt(self, unique: int) -> None:
        """Note that the sender of a request got a signal."""
        self._signalled.update(
            number
            for number, (call, _) in self.held.items()
            if call.request.unique == unique and call.op != FREE  # that one has been carried out
        )
        self._abandon_doomed()

    def check_lookup(self, request: wire.Request, place: Place) -> None:
        """Fail a look-up that stands in for a call that could not be given ENOSYS itself."""
        retry = self.retries.get(request.pid)
        if retry is None or retry.number != errno.ENOSYS:
            return
        call = self.describe(request, retry.call.op, place)
        if self._is_retry(call):
            if retry.name_is_cached:  # make the kernel drop it, and look it up once more
                self.retries[request.pid] = retry._replace(name_is_cached=False)
                raise wire.error(errno.ENOENT)
            del self.retries[request.pid]
            raise wire.error(errno.ENOSYS)

    def _fail(self, call: Call, number: int) -> None:
        sent = number
        if number == errno.ENOSYS and call.request.opcode in _DISABLED_BY_ENOSYS:
            # ESTALE makes the kernel look the path up again, and a look-up can carry ENOSYS.
            sent = errno.ESTALE if call.is_retried(errno.ESTALE) else errno.EOPNOTSUPP
        elif number == errno.EINTR and call.op == "lock":
            sent = errno.ENOLCK  # without a signal, EINTR would come out as the kernel's own 512
        if call.is_retried(sent):
            expires = time.monotonic() + _RETRY_SECONDS
            self.retries[call.request.pid] = _Retry(
                call, call.system_call.line, number, expires, call.request.opcode != Opcode.CREATE
            )
            self._timers.ensure(_RETRY_SECONDS, self._expire_retries)
        try:
            if call.on_failure is not None:
                call.on_failure()
        finally:
            self._channel.fail(call.request, sent)

    def _is_retry(self, call: Call) -> bool:
        retry = self.retries.get(call.request.pid)
        if retry is None or (retry.call.op, retry.call.path) != (call.op, call.path):
            return False
        if retry.number == errno.ENOSYS and call.request.opcode in _DISABLED_BY_ENOSYS:
            # The path had no last name to look up, as with /proc/self/fd/3.
            self.retries[call.request.pid] = retry._replace(number=errno.EOPNOTSUPP)
        return retry.line == call.system_call.line

    def _expire_retries(self) -> None:
        now = time.monotonic()
        self.retries = {tid: retry for tid, retry in self.retries.items() if retry.expires > now}
        if self.retries:
            self._timers.ensure(_RETRY_SECONDS, self._expire_retries)

    def _take(self, number: int) -> _Held | None:
        self._signalled.discard(number)
        self._unkillable.discard(number)
        return self.held.pop(number, None)

    def _abandon_doomed(self) -> None:
        for number in self._signalled - self._unkillable:
            request = self.held[number].call.request
            if callers.is_doomed(request.pid):
                self._take(number)
                self._channel.fail(request, errno.EINTR)
                self._emit({"event": "abandoned", "call": number})
        # The kernel tells of a request's first signal only, and SIGKILL may be the second.
        if self._signalled:
            self._timers.ensure(_SIGNAL_POLL_SECONDS, self._abandon_doomed)
