"""The process that `up` leaves to keep its cluster, and how other commands reach it.

Triggers and faults live in the process that started a cluster. It listens on a socket that only its
user can open. A request is a line of JSON, and so is each answer.
"""

import contextlib
import json
import os
import socket
import socketserver
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from select import select
from typing import Any

from slurmfault._base import errors, settings
from slurmfault._base.errors import SlurmfaultError, UsageError
from slurmfault._base.validate import require_one_of
from slurmfault._cli import _literals
from slurmfault._cluster.cluster import Cluster
from slurmfault._hosts import engine, inventory
from slurmfault._timeline.injection import lifecycle_of
from slurmfault._timeline.lifecycle import State

_LOOK = 0.1


def _folder() -> Path:
    folder = settings.cache_directory() / "up"
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


@contextlib.contextmanager
def _in_the_folder() -> Iterator[None]:
    """A socket's whole path may be too long to name."""
    before = os.open(os.curdir, os.O_RDONLY)
    os.chdir(_folder())
    try:
        yield
    finally:
        os.chdir(before)
        os.close(before)


@contextlib.contextmanager
def serving(name: str, cluster: Cluster) -> Iterator[None]:
    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            with contextlib.suppress(OSError):  # the command has gone
                for answer in _answers(cluster, json.loads(self.rfile.readline()), self.request):
                    self.wfile.write(json.dumps(answer).encode() + b"\n")

    with _in_the_folder():
        server = socketserver.ThreadingUnixStreamServer(name, Handler)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield
    finally:
        (_folder() / name).unlink(missing_ok=True)


def _answers(cluster: Cluster, asked: dict[str, Any], line: socket.socket) -> Iterator[object]:
    try:
        if "fault" in asked:
            yield from ({"say": text} for text in _injecting(cluster, asked, line))
        elif "put" in asked:
            cluster.upload(*asked["put"])
        else:
            yield {"say": str(cluster.download(asked["get"], asked["folder"]))}
    except SlurmfaultError as error:
        yield {"error": str(error), "status": errors.exit_status(error)}
    except OSError as error:
        yield {"error": f"{error.filename}: {error.strerror}.", "status": 2}
    else:
        yield {"status": 0}


def _injecting(cluster: Cluster, asked: dict[str, Any], line: socket.socket) -> Iterator[str]:
    """Until the command says no more, however it ends."""
    fault = _literals.fault(asked["fault"])
    when, until = _literals.trigger(asked["when"]), _literals.trigger(asked["until"])
    job = None
    if asked["job"]:
        jobs = {each.id: each for top in cluster.jobs() for each in (top, *top.tasks)}
        require_one_of("job", asked["job"], jobs)
        job = jobs[asked["job"]]
    injection = cluster.inject(fault, when, until=until, job=job, required=False)
    course = lifecycle_of(injection)
    try:
        if when:
            yield f"{fault!r} waits for {when!r}."
        stages = {
            "fired": f"{fault!r} is applied. Ctrl-C heals it.",
            "hits": "It has had an effect.",
        }
        while not select([line], [], [], _LOOK)[0] and course.state is not State.HEALED:
            for stage in [stage for stage in stages if getattr(injection, stage)]:
                yield stages.pop(stage)
    finally:
        injection.heal()
    if not injection.hits:
        raise errors.FaultNeverFired(course.why_no_hit().splitlines()[0])
    yield f"{fault!r} is healed. Hits: {injection.hits}."


def ask(cluster_name: str | None, **request: object) -> int:
    """Print the keeper's answers, and return the status. Ctrl-C ends the request in good order."""
    found = inventory.detached(engine.connect(), cluster_name)
    if not found:
        raise UsageError("No cluster is up. Start one with `slurmfault up`.")
    with socket.socket(socket.AF_UNIX) as line, line.makefile() as answers:
        try:
            with _in_the_folder():
                line.connect(found[-1].name)
        except OSError:
            raise UsageError(
                f"{found[-1].name} was not started by your `slurmfault up` on this machine, or the "
                "process that kept it has ended. Run `slurmfault down`, and then `up`."
            ) from None
        line.sendall(json.dumps(request).encode() + b"\n")
        try:
            return _relay(answers)
        except KeyboardInterrupt:
            line.shutdown(socket.SHUT_WR)
            return _relay(answers)


def _relay(answers: Iterator[str]) -> int:
    for answer in map(json.loads, answers):
        if "say" in answer:
            print(answer["say"], flush=True)
        if "error" in answer:
            print(f"slurmfault: {answer['error']}", file=sys.stderr)
        if "status" in answer:
            return int(answer["status"])
    raise UsageError("The cluster has been removed.")
