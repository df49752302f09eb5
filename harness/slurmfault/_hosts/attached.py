"""A container's standard streams, as the connection to its agent."""

import io
import math
import socket
import struct
from typing import Any

from slurmfault._base.deadline import PATIENCE, Deadline
from slurmfault._hosts import engine

_HEADER = struct.Struct(">BxxxL")
_TIMEVAL = struct.Struct("ll")
_STDERR = 2
_KEPT_OF_ERRORS = 4000


class Attached(io.RawIOBase):
    """Reading gives the standard output. The engine interleaves both outputs, in frames."""

    def __init__(self, client: engine.Client, container: str) -> None:
        streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
        self._attached: Any = client.api.attach_socket(container, params=streams)
        self._socket = getattr(self._attached, "_sock", self._attached)
        self._socket.settimeout(None)
        # An agent may be silent for as long as it likes, but it must take what is sent.
        self._patience = math.ceil(Deadline(2 * PATIENCE).seconds)
        self._socket.setsockopt(
            socket.SOL_SOCKET, socket.SO_SNDTIMEO, _TIMEVAL.pack(self._patience, 0)
        )
        self._left_in_frame = 0
        self.incoming = io.BufferedReader(self, 1 << 16)
        self.errors = ""

    def send(self, data: bytes) -> None:
        try:
            self._socket.sendall(data)
        except BlockingIOError:
            self.errors += f"It took no request for {self._patience} s."
            self._socket.shutdown(socket.SHUT_RDWR)  # half a message cannot be taken back

    def close(self) -> None:
        # The garbage collector calls this again, and from Python 3.13 prints any error.
        if attached := self._attached:
            self._attached = None
            engine.hang_up(attached)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._left_in_frame:
            stream, size = _HEADER.unpack(self._receive(_HEADER.size))
            if stream == _STDERR:
                printed = self._receive(size).decode(errors="replace")
                self.errors = (self.errors + printed)[-_KEPT_OF_ERRORS:]
            else:
                self._left_in_frame = size
        data = self._receive(min(len(buffer), self._left_in_frame))
        buffer[: len(data)] = data
        self._left_in_frame -= len(data)
        return len(data)

    def _receive(self, size: int) -> bytearray:
        received = bytearray()
        while len(received) < size:
            chunk = self._socket.recv(size - len(received))
            if not chunk:
                raise EOFError
            received += chunk
        return received
