"""The outage of `connection-loss` lasts for a count of failed connections, and not of packets."""

import shlex

from slurmfault._audit.gray_faults import _LostConnections
from slurmfault._site.services import REST_PORT

CONNECTS = f"""
import os, signal, socket
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
server = socket.create_server(("127.0.0.1", {REST_PORT}))
clients = [socket.create_connection(server.getsockname()) for _ in range(10)]
open("connected", "w").close()
signal.sigwait([signal.SIGINT])
for client in clients:
    client.send(b"poll")
for _ in range(3):
    print(os.strerror(socket.socket().connect_ex(server.getsockname())))
"""


def test_the_connections_that_were_open_count_as_one(fault_cluster):
    process = fault_cluster.start(f"exec python3 -c {shlex.quote(CONNECTS)}")
    fault_cluster.run("until [ -e connected ]; do sleep 0.05; done")
    lost = fault_cluster.inject(_LostConnections())

    process.kill("INT")

    assert process.wait().output == "Connection refused\n" * 3
    assert lost.hits == 3 + 1
