"""Serve the programs of this host over a Unix socket."""

from __future__ import annotations

import contextlib
import socket
import struct
import threading
from pathlib import Path
from typing import Callable


def serve(path: Path, mode: int, handle: Callable[[socket.socket, int], None]) -> None:
    """Call `handle`, in a thread of its own, with each connection and its process's id."""
    server = socket.socket(socket.AF_UNIX)
    server.bind(str(path))
    path.chmod(mode)
    server.listen(128)

    def serve_one(client: socket.socket) -> None:
        (pid,) = struct.unpack("i", client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4))
        with client, contextlib.suppress(ConnectionError):
            handle(client, pid)

    def accept() -> None:
        while True:
            threading.Thread(target=serve_one, args=(server.accept()[0],), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
