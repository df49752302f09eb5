"""One host, as seen through its agent. cluster/agent/__main__.py is the other end."""

import contextlib
import itertools
import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from dataclasses import dataclass
from typing import IO, Any, Generic, Protocol

from slurmfault._base.deadline import PATIENCE, Deadline
from slurmfault._base.errors import SlurmfaultError
from slurmfault._protocol import wire
from slurmfault._protocol.requests import Exited, Run
from slurmfault._protocol.wire import ReplyT, Request

_log = logging.getLogger(__name__)


class Connection(Protocol):
    """The line to an agent."""

    @property
    def incoming(self) -> IO[bytes]: ...

    @property
    def errors(self) -> str:
        """The last of what the agent printed on its standard error."""

    def send(self, data: bytes) -> None: ...

    def close(self) -> None: ...


class AgentError(SlurmfaultError):
    """The agent could not do what it was asked."""

    def __init__(self, host: str, reason: str, errno: int | None = None) -> None:
        super().__init__(f"{host}: {reason}")
        self.errno = errno


class AgentTraceback(Exception):
    """The cause of an `AgentError`, as the agent saw it."""


@dataclass
class Disconnected(wire.Message):
    """The event that a host's container has stopped, although nobody removed it."""

    reason: str


@dataclass(frozen=True)
class Finished:
    """A program's end. `returncode` is None if it was killed at its deadline."""

    returncode: int | None
    stdout: str
    stderr: str

    @classmethod
    def of(cls, exited: Exited) -> "Finished":
        texts = (stream.decode(errors="replace") for stream in (exited.stdout, exited.stderr))
        return cls(exited.returncode, *texts)


@dataclass(frozen=True)
class Pending(Generic[ReplyT]):
    """A request that has been sent."""

    host: str
    request: Request[ReplyT]
    reply: "futures.Future[ReplyT]"

    def result(self) -> ReplyT:
        seconds = Deadline(2 * PATIENCE).seconds + getattr(self.request, "timeout", 0)
        try:
            return self.reply.result(seconds)
        except futures.TimeoutError:
            what = type(self.request).__name__
            raise AgentError(
                self.host, f"its agent did not answer {what} in {seconds:g} s"
            ) from None


class Host:
    def __init__(
        self, name: str, connection: Connection, on_event: Callable[["Host", wire.Message], None]
    ) -> None:
        """`on_event` runs in the thread that also delivers replies, so it must not wait for one."""
        self.name = name
        self._connection = connection
        self._on_event = on_event
        self._numbers = itertools.count(1)
        self._pending: dict[int, futures.Future[Any]] = {}
        self._sending = threading.Lock()
        self.is_gone = threading.Event()
        self._was_dismissed = False
        threading.Thread(target=self._listen, name=f"slurmfault {name}", daemon=True).start()

    def ask(self, request: Request[ReplyT]) -> Pending[ReplyT]:
        """Send a request without waiting."""
        number = next(self._numbers)
        reply: futures.Future[ReplyT] = futures.Future()
        self._pending[number] = reply
        _log.debug("%s: request %d is %s", self.name, number, _Brief(request))
        self._send(wire.Asked(number, request))
        if self.is_gone.is_set():
            self._fail_pending()
        return Pending(self.name, request, reply)

    def call(self, request: Request[ReplyT]) -> ReplyT:
        return self.ask(request).result()

    def tell(self, request: Request[None]) -> None:
        """Send a request that takes no time, and want no reply. Such requests keep their order."""
        self._send(wire.Asked(0, request))

    def run(
        self,
        argv: Sequence[str],
        *,
        user: str = "root",
        env: Mapping[str, str] | None = None,
        login: bool = False,
        deadline: Deadline | None = None,
    ) -> Finished:
        """Run a program, with a login shell's environment if `login` is set."""
        timeout = (deadline or Deadline()).remaining
        return Finished.of(self.call(Run(argv, timeout, user, dict(env or {}), login)))

    def disconnect(self) -> None:
        self._was_dismissed = True
        self._connection.close()

    def _send(self, message: wire.Message) -> None:
        pieces = wire.encode(message)
        # The listener notices a lost connection, and fails whatever waits on it.
        with self._sending, contextlib.suppress(OSError):
            for piece in filter(None, pieces):
                self._connection.send(piece)

    def _listen(self) -> None:
        try:
            for message in wire.decode(self._connection.incoming):
                if isinstance(message, wire.Replied):
                    self._pending.pop(message.number).set_result(message.value)
                elif isinstance(message, wire.Failed):
                    self._fail(message)
                else:
                    self._on_event(self, message)
        except OSError as error:
            _log.debug("%s: the connection broke: %s", self.name, error)
        finally:
            self.is_gone.set()
            if not self._was_dismissed:
                self._on_event(self, Disconnected(self._why_gone()))
            self._fail_pending()

    def _fail(self, failed: wire.Failed) -> None:
        _log.debug("%s: request %d failed:\n%s", self.name, failed.number, failed.traceback)
        error = AgentError(self.name, failed.reason, failed.errno)
        error.__cause__ = AgentTraceback(f"on {self.name}\n{failed.traceback}")
        if failed.number:
            self._pending.pop(failed.number).set_exception(error)

    def _why_gone(self) -> str:
        return f"its container has stopped. {self._connection.errors}".strip()

    def _fail_pending(self) -> None:
        for number in list(self._pending):
            if reply := self._pending.pop(number, None):
                reply.set_exception(AgentError(self.name, self._why_gone()))


@dataclass(frozen=True)
class _Brief:
    """A request for the log, without the values that may be large or secret."""

    request: wire.Message

    def __str__(self) -> str:
        hidden = ("env", "files", "archive", "data")
        shown = (
            f"{name}={_Brief(value) if isinstance(value, wire.Message) else repr(value)[:200]}"
            for name, value in vars(self.request).items()
            if name not in hidden
        )
        return f"{type(self.request).__name__}({', '.join(shown)})"
