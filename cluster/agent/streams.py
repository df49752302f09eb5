"""Carry the test process's TCP connections to this host's own ports."""

from __future__ import annotations

import contextlib
import errno
import os
import socket
import threading

from agent import waiting
from slurmfault._protocol.requests import Dial, HangUp, Receive, Send

_lock = threading.Lock()
_streams: dict[str, socket.socket] = {}
_cut_off = threading.Event()


def set_cut_off(is_cut_off: bool) -> None:
    """While the host is cut off, its connections are broken and no new one is made."""
    with _lock:
        (_cut_off.set if is_cut_off else _cut_off.clear)()
        broken = list(_streams) if is_cut_off else []
    for key in broken:
        hang_up(HangUp(key))


def _stream(key: str) -> socket.socket:
    if stream := _streams.get(key):
        return stream
    raise ConnectionResetError(errno.ECONNRESET, os.strerror(errno.ECONNRESET))


@Dial.handler
def dial(request: Dial) -> None:
    stream = socket.create_connection(("127.0.0.1", request.port), waiting.PATIENCE)
    stream.settimeout(None)  # from here on it is the test's own connection
    stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with _lock:
        if _cut_off.is_set():
            stream.close()
            raise OSError(errno.EHOSTUNREACH, os.strerror(errno.EHOSTUNREACH))
        _streams[request.key] = stream


@Send.handler
def send(request: Send) -> None:
    if request.data:
        _stream(request.key).sendall(request.data)
    else:
        _stream(request.key).shutdown(socket.SHUT_WR)


@Receive.handler
def receive(request: Receive) -> bytes:
    data = _stream(request.key).recv(1 << 18)
    _stream(request.key)  # it may have been broken meanwhile, which is no orderly end
    return data


@HangUp.handler
def hang_up(request: HangUp) -> None:
    if stream := _streams.pop(request.key, None):
        with stream, contextlib.suppress(OSError):
            stream.shutdown(socket.SHUT_RDWR)  # wakes whoever waits to receive
