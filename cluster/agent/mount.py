"""Run this host's shared filesystem, and relay between it and the harness.

It is a process of its own because the agent's children use the mount while the agent waits
for them.
"""

from __future__ import annotations

import itertools
import json
import os
import queue
import sys
import threading
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar

from agent import channel, paths, processes, waiting
from slurmfault._protocol.events import HeldFileCall, NotedCalls, file_details
from slurmfault._protocol.requests import (
    AnswerFileCall,
    DropCaches,
    HoldFast,
    SendNotes,
    StorePrefix,
    StoreWaiting,
    WatchFiles,
)

_T = TypeVar("_T")

_numbers = itertools.count(1)
_replies: dict[int, queue.SimpleQueue[dict[str, Any]]] = {}
_started: queue.SimpleQueue[bool] = queue.SimpleQueue()
_writing = threading.Lock()
_LOG = paths.LOGS / "sharedfs.log"


class _Daemon(NamedTuple):
    pid: int
    stdin: BinaryIO
    stdout: BinaryIO


_daemon: _Daemon


def fork() -> None:
    """Call this while there is one thread. A new interpreter would take a tenth of a second."""
    global _daemon
    (its_stdin, stdin), (stdout, its_stdout) = os.pipe(), os.pipe()
    if pid := os.fork():
        os.close(its_stdin)
        os.close(its_stdout)
        _daemon = _Daemon(pid, os.fdopen(stdin, "wb"), os.fdopen(stdout, "rb"))
        return
    os.dup2(its_stdin, 0)
    os.dup2(its_stdout, 1)
    for descriptor in (its_stdin, stdin, stdout, its_stdout):
        os.close(descriptor)
    Path("/proc/self/comm").write_text("sharedfs")
    from agent.sharedfs.daemon import serve

    if not (settings := sys.stdin.buffer.readline()):
        sys.exit()
    with open(_LOG, "ab") as log:
        os.dup2(log.fileno(), 2)
    options = json.loads(settings)
    processes.jobs_have_cgroups = options.pop("jobs_have_cgroups")
    serve(**options)


def start(capacity: int, attribute_cache: float, jobs_have_cgroups: bool) -> None:
    state = paths.VOLUME / "filesystem"
    state.mkdir(exist_ok=True)
    _LOG.touch()
    _write(
        backing=str(paths.BACKING),
        mountpoint=str(paths.MOUNT),
        host=os.uname().nodename,
        state=str(state),
        capacity=capacity,
        attribute_cache=attribute_cache,
        jobs_have_cgroups=jobs_have_cgroups,
    )
    threading.Thread(target=_relay, daemon=True).start()


def await_ready() -> None:
    if not _take(_started, "the shared filesystem to start"):
        raise RuntimeError(_failure())


def _take(source: queue.SimpleQueue[_T], what: str) -> _T:
    try:
        return source.get(timeout=waiting.PATIENCE)
    except queue.Empty:
        raise waiting.overdue(what) from None


def pid() -> int:
    return _daemon.pid


def _failure() -> str:
    return f"the shared filesystem stopped: {_LOG.read_text()[-2000:]}"


def _relay() -> None:
    for line in _daemon.stdout:
        message = json.loads(line)
        if "reply" in message:
            if asker := _replies.pop(message["reply"], None):
                asker.put(message)
        elif message["event"] == "ready":
            _started.put(True)
        elif message["event"] == "file" and _is_unseen(message):
            answer(AnswerFileCall(message["call"]))
        elif message["event"] == "file":
            channel.send(_held_call(message))
        elif message["event"] == "noted":
            channel.send(NotedCalls(message["sent"], message["calls"]))
    _started.put(False)
    for asker in list(_replies.values()):
        asker.put({"error": _failure()})


def _is_unseen(event: dict[str, Any]) -> bool:
    """What a fault's own command does is not reported, but the space that it frees is."""
    return event["op"] != "free" and processes.is_unwatched(event["pid"])


def _held_call(event: dict[str, Any]) -> HeldFileCall:
    return HeldFileCall(
        number=event["call"],
        op=event["op"],
        is_done=event["phase"] == "after",
        job=processes.job_of(event["pid"]),
        path=event["path"] or "",
        thread=event["pid"],
        program=event["comm"],
        is_log=bool(event["log"]),
        at=event["at"],
        **file_details(event),
    )


def _write(**request: object) -> None:
    with _writing:
        _daemon.stdin.write(json.dumps(request).encode() + b"\n")
        _daemon.stdin.flush()


def _do(do: str, **arguments: object) -> Any:
    """Pass a request to sharedfs/control.py, and return once it has taken effect."""
    number = next(_numbers)
    asker = _replies[number] = queue.SimpleQueue()
    try:
        _write(id=number, do=do, **arguments)
    except BrokenPipeError:
        raise RuntimeError(_failure()) from None
    reply = _take(asker, f"the shared filesystem to do {do!r}")
    if "error" in reply:
        raise RuntimeError(reply["error"])
    return reply.get("value")


@AnswerFileCall.handler
def answer(request: AnswerFileCall) -> None:
    _write(id=0, do="answer", call=request.number, errno=request.errno, log=request.log)


@WatchFiles.handler
def watch_files(request: WatchFiles) -> None:
    _do("watch", watches=[vars(pattern) for pattern in request.patterns], passes=request.passes)


@SendNotes.handler
def send_notes(_: SendNotes) -> None:
    _do("send_notes")


@StoreWaiting.handler
def store_waiting(_: StoreWaiting) -> None:
    _do("store_waiting")


@StorePrefix.handler
def store_prefix(request: StorePrefix) -> None:
    _do("prefix", call=request.number, bytes=request.size)


@HoldFast.handler
def hold_fast(request: HoldFast) -> None:
    _do("hold_fast", call=request.number)


@DropCaches.handler
def drop_caches(request: DropCaches) -> None:
    _do("drop_caches", recount=request.recount)


def keep_caches(patterns: list[str]) -> None:
    _do("keep_caches", patterns=patterns)


def count_hidden(pattern: str) -> int:
    return int(_do("count_hidden", pattern=pattern))


def set_lost(is_lost: bool) -> None:
    _do("lose", is_lost=is_lost)


def count_refused() -> int:
    return int(_do("count_refused"))


def crash() -> None:
    _do("crash")


def release() -> None:
    _do("release")
