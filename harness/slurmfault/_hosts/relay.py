"""Give an engine that is reached over SSH or TLS a socket on this machine.

A host's stream is read by one thread while others write to it. A plain socket allows that. A TLS
socket does not, and the SDK's wrapper of `ssh` cannot even be shut down.
"""

import asyncio
import contextlib
import functools
import socket
import socketserver
import ssl
import subprocess
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

_CONNECT_SECONDS = 30
_TLS_PORT = 2376


@dataclass(frozen=True)
class Tls:
    folder: Path
    """It holds whichever are needed of ca.pem, cert.pem and key.pem."""
    verify: bool


class Relay(socketserver.ThreadingUnixStreamServer):
    """Listens in a private folder until this process ends."""

    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, carry: Callable[[socket.socket], None]) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="slurmfault-")
        self._carry = carry
        self.address = f"unix://{self._folder.name}/engine"
        self.last_error = ""
        super().__init__(f"{self._folder.name}/engine", socketserver.BaseRequestHandler)
        threading.Thread(target=self.serve_forever, name="slurmfault relay", daemon=True).start()

    def finish_request(self, request: object, client_address: object) -> None:
        assert isinstance(request, socket.socket)
        try:
            self._carry(request)
        except OSError as error:  # noted before the client sees its connection end
            self.last_error = str(error) or type(error).__name__


@functools.cache
def over_ssh(address: str) -> Relay:
    """Connect as the `docker` command does, so that the user's keys and ssh_config apply."""
    url = urlsplit(address)
    command = ["ssh", "-T", "-oBatchMode=yes", f"-oConnectTimeout={_CONNECT_SECONDS}"]
    command += ["-l", url.username] if url.username else []
    command += ["-p", str(url.port)] if url.port else []
    command += ["--", url.hostname or "", "docker system dial-stdio"]

    def carry(connection: socket.socket) -> None:
        # In a session of its own, it outlives Ctrl-C, after which the cluster must be removed.
        done = subprocess.run(
            command,
            stdin=connection.fileno(),
            stdout=connection.fileno(),
            stderr=subprocess.PIPE,
            errors="replace",
            start_new_session=True,
        )
        if done.returncode:
            raise ConnectionError(done.stderr.strip())

    return Relay(carry)


@functools.cache
def over_tls(address: str, tls: Tls) -> Relay:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not tls.verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif (tls.folder / "ca.pem").exists():
        context.load_verify_locations(tls.folder / "ca.pem")
    else:
        context.load_default_certs()
    if (tls.folder / "cert.pem").exists():
        context.load_cert_chain(tls.folder / "cert.pem", tls.folder / "key.pem")
    url = urlsplit(address)
    host, port = url.hostname, url.port or _TLS_PORT

    async def carry(connection: socket.socket) -> None:
        connecting = asyncio.open_connection(host, port, ssl=context)
        try:
            from_engine, to_engine = await asyncio.wait_for(connecting, _CONNECT_SECONDS)
        except asyncio.TimeoutError:
            raise TimeoutError(f"no answer in {_CONNECT_SECONDS} s") from None
        from_client, to_client = await asyncio.open_connection(sock=connection.dup())
        await asyncio.gather(_copy(from_client, to_engine), _copy(from_engine, to_client))

    return Relay(lambda connection: asyncio.run(carry(connection)))


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
    finally:
        writer.close()
        with contextlib.suppress(OSError):
            await writer.wait_closed()
