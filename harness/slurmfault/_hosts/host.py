"""One host, as seen through its agent. cluster/agent/channel.py is the other end."""

import contextlib
import itertools
import json
import struct
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from dataclasses import dataclass
from typing import Any

from slurmfault._base.deadline import PATIENCE, Deadline
from slurmfault._base.errors import SlurmfaultError
from slurmfault._hosts import engine

Message = dict[str, Any]

_STDERR = 2


class AgentError(SlurmfaultError):
    """The agent could not do what it was asked."""

    def __init__(self, host: str, reason: str, errno: int | None = None) -> None:
        super().__init__(f"{host}: {reason}")
        self.errno = errno


@dataclass(frozen=True)
class Finished:
    """A program's end. `returncode` is None if it was killed at its deadline."""

    returncode: int | None
    stdout: str
    stderr: str


class Host:
    def __init__(self, name: str, attached: Any, on_event: Callable[[str, Message], None]) -> None:
        """`attached` is what the SDK's attach_socket gave."""
        self.name = name
        self._attached = attached  # holds the HTTP response, whose collection would close it
        self._socket = getattr(attached, "_sock", attached)
        self._socket.settimeout(None)
        self._on_event = on_event
        self._numbers = itertools.count(1)
        self._pending: dict[int, futures.Future[Message]] = {}
        self._sending = threading.Lock()
        self._unread = bytearray()
        self._complaints = b""
        self._gone = False
        threading.Thread(target=self._listen, name=f"slurmfault {name}", daemon=True).start()

    def ask(self, do: str, /, **arguments: Any) -> "futures.Future[Message]":
        """Send a request without waiting. Pass the future to `result`."""
        number = next(self._numbers)
        reply: futures.Future[Message] = futures.Future()
        self._pending[number] = reply
        self.tell(do, id=number, **arguments)
        if self._gone:
            self._fail_pending()
        return reply

    def tell(self, do: str, /, **arguments: Any) -> None:
        data = arguments.pop("data", None)
        if data is not None:
            arguments["payload"] = len(data)
        # The listener notices a lost connection, and fails whatever waits on it.
        with self._sending, contextlib.suppress(OSError):
            self._socket.sendall(json.dumps({"do": do, **arguments}).encode() + b"\n")
            if data:
                self._socket.sendall(data)

    def result(self, reply: "futures.Future[Message]", extra_seconds: float = 0) -> Message:
        seconds = Deadline(2 * PATIENCE).seconds + extra_seconds
        try:
            return reply.result(seconds)
        except futures.TimeoutError:
            raise AgentError(self.name, f"its agent did not answer in {seconds:g} s") from None

    def call(self, do: str, /, **arguments: Any) -> Message:
        return self.result(self.ask(do, **arguments), arguments.get("timeout", 0))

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
        reply = self.call(
            "run", argv=list(argv), user=user, env=dict(env or {}), login=login, timeout=timeout
        )
        data, split = reply["data"], reply["split"]
        return Finished(
            reply["returncode"],
            data[:split].decode(errors="replace"),
            data[split:].decode(errors="replace"),
        )

    def disconnect(self) -> None:
        engine.hang_up(self._attached)

    def _receive(self, size: int) -> bytes:
        received = bytearray()
        while len(received) < size:
            chunk = self._socket.recv(size - len(received))
            if not chunk:
                raise EOFError
            received += chunk
        return bytes(received)

    def _read_frame(self) -> None:
        """The engine interleaves the container's two output streams in frames."""
        stream, size = struct.unpack(">BxxxL", self._receive(8))
        if stream == _STDERR:
            self._complaints = (self._complaints + self._receive(size))[-4000:]
        else:
            self._unread += self._receive(size)

    def _take(self, size: int) -> bytes:
        while len(self._unread) < size:
            self._read_frame()
        taken = bytes(self._unread[:size])
        del self._unread[:size]
        return taken

    def _listen(self) -> None:
        try:
            while True:
                while (end := self._unread.find(b"\n")) < 0:
                    self._read_frame()
                message = json.loads(self._take(end + 1))
                if "payload" in message:
                    message["data"] = self._take(message.pop("payload"))
                if "event" in message:
                    self._on_event(self.name, message)
                elif "error" in message:
                    error = AgentError(self.name, message["error"], message["errno"])
                    self._pending.pop(message["reply"]).set_exception(error)
                else:
                    self._pending.pop(message["reply"]).set_result(message)
        except (EOFError, OSError):
            pass
        finally:
            self._gone = True
            self._fail_pending()

    def _fail_pending(self) -> None:
        reason = f"its container has stopped. {self._complaints.decode(errors='replace')}".strip()
        for number in list(self._pending):
            if reply := self._pending.pop(number, None):
                reply.set_exception(AgentError(self.name, reason))
