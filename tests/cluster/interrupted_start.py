"""Usage: interrupted_start.py STEP kill|ctrl-c|error

Start a cluster, print its name, and end in that way right after the step: a call to the engine, a
request to an agent, or the start of a daemon. In `late_start`, the engine hears that its client has
gone before it starts the container.
"""

import os
import signal
import socket
import sys
import threading

from docker import APIClient
from docker.errors import APIError

from slurmfault import Cluster
from slurmfault._hosts.containers import Containers
from slurmfault._hosts.host import Host

step, ending = sys.argv[1:]
once = threading.Lock()
# With no call in flight at the end, the test need not guess when the engine is done.
one_at_a_time = threading.RLock()


def reached(*names):
    if step in names and once.acquire(blocking=False):
        if ending == "error":
            raise APIError("refused", explanation="injected")
        os.kill(os.getpid(), signal.SIGKILL if ending == "kill" else signal.SIGINT)


def after(owner, method, react):
    real = getattr(owner, method)

    def wrapper(*arguments, **options):
        with one_at_a_time:
            result = real(*arguments, **options)
            react(*arguments, **options)
        return result

    setattr(owner, method, wrapper)


def step_of(request):
    return request.daemon.name if hasattr(request, "daemon") else type(request).__name__


for call in ("create_volume", "create_container", "attach_socket"):
    after(APIClient, call, lambda *_, call=call, **__: reached(call))
after(APIClient, "start", lambda *_: reached("start", "late_start"))
after(Host, "ask", lambda _, request: reached(step_of(request)))
after(Containers, "__init__", lambda containers, *_: print(containers.name, flush=True))
if step == "late_start":
    after(Host, "__init__", lambda host, *_: host._connection._socket.shutdown(socket.SHUT_RDWR))

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background run inherits it ignored
with Cluster():
    pass
