"""A listener on this machine's loopback, whose connections reach one port of one host."""

import contextlib
import secrets
import socket
import struct
import threading

from slurmfault._hosts.host import AgentError, Host
from slurmfault._protocol.requests import Dial, HangUp, Receive, Send

_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class Tunnel:
    def __init__(self, host: Host, port: int) -> None:
        self._host = host
        self._target = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, name="slurmfault tunnel", daemon=True).start()

    def close(self) -> None:
        """Stop listening. The open connections end with the host."""
        with self._listener, contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._carry, args=(client,), daemon=True).start()

    def _carry(self, client: socket.socket) -> None:
        key = secrets.token_hex(8)
        sender = threading.Thread(target=self._send_all, args=(client, key), daemon=True)
        with client:
            try:
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._host.call(Dial(key, self._target))
                sender.start()
                while data := self._host.ask(Receive(key)).reply.result():
                    client.sendall(data)
                client.shutdown(socket.SHUT_WR)
                sender.join()
            except (AgentError, OSError):
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
                with contextlib.suppress(OSError):
                    client.shutdown(
                        socket.SHUT_RD
                    )  # wakes the sender, and tells the client nothing
            finally:
                self._host.ask(HangUp(key))

    def _send_all(self, client: socket.socket, key: str) -> None:
        try:
            while True:
                data = client.recv(1 << 18)
                # The agent serves requests in threads, so each must be done before the next.
                self._host.ask(Send(key, data)).reply.result()
                if not data:
                    return
        except (AgentError, OSError):
            self._host.ask(HangUp(key))
