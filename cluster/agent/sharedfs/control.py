"""The agent's side channel: one JSON object a line, on standard input and output."""

from __future__ import annotations

import json
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent import futures
from typing import Any, Optional

from agent import waiting

from .files import Files
from .host import Host
from .watches import Watches

Message = dict[str, Any]
_Work = Optional[list["futures.Future[None]"]]  # what must finish before the reply

_MAX_ERRNO = 511  # the kernel refuses a reply with a larger one
_output = threading.Lock()


def emit(message: Message) -> None:
    with _output:
        sys.stdout.write(json.dumps(message) + "\n")
        sys.stdout.flush()


def _whole_number(message: Message, key: str, default: int | None = None) -> int:
    value = default if message.get(key) is None else message[key]
    if not isinstance(value, int) or value < 0:
        raise ValueError(f"{key} must be a whole number, not {value!r}")
    return value


class Control:
    def __init__(self, host: Host, files: Files) -> None:
        self._host = host
        self._files = files
        self._commands: dict[str, Callable[[Message], _Work]] = {
            "watch": self._watch,
            "answer": self._answer,
            "prefix": self._prefix,
            "hold_fast": lambda message: host.holds.hold_fast(_whole_number(message, "call")),
            "lose": self._lose,
            "release": self._release,
            "send_notes": lambda _: host.holds.notes.send(),
            "store_waiting": lambda _: host.writeback.flush_all(),
            "drop_caches": self._drop_caches,
            "keep_caches": self._keep_caches,
            "crash": self._crash,
        }

    def run(self) -> None:
        """Obey requests until standard input ends."""
        for line in sys.stdin.buffer:
            reply: Message = {"reply": None}
            try:
                message = json.loads(line)
                reply["reply"] = message.get("id")
                if message.get("do") == "count_hidden":
                    reply["value"] = self._count_hidden(message)
                elif message.get("do") == "count_refused":
                    reply["value"] = self._host.refused
                else:
                    self._obey(message)
            except (ValueError, TypeError, AttributeError, OSError) as failure:
                reply["error"] = str(failure)
            emit(reply)

    def _obey(self, message: Message) -> None:
        command = self._commands.get(message.get("do", ""))
        if command is None:
            raise ValueError(f"cannot do {message.get('do')!r}; only {', '.join(self._commands)}")
        with self._host.lock:
            work = command(message)
        # Work that is stuck behind a held call finishes when that call does. Until then, the
        # kernel keeps everyone else away from that directory or page too.
        deadline = time.monotonic() + waiting.PATIENCE
        while work and futures.wait(work, timeout=0.1).not_done and not self._host.holds.held:
            if time.monotonic() > deadline:
                raise waiting.overdue("the kernel to drop its caches")

    def _watch(self, message: Message) -> None:
        self._host.holds.watch(Watches(message.get("watches", ()), message.get("passes")))
        self._host.caches.expose_to_watches()

    def _answer(self, message: Message) -> None:
        number = _whole_number(message, "errno", 0)
        if number > _MAX_ERRNO:
            raise ValueError(f"errno must be at most {_MAX_ERRNO}, not {number}")
        log = message.get("log")
        if log is not None and not os.path.isabs(log):
            raise ValueError(f"log must be an absolute path, not {log!r}")
        self._host.holds.answer(_whole_number(message, "call"), number, log)

    def _prefix(self, message: Message) -> None:
        self._host.holds.prefix(_whole_number(message, "call"), _whole_number(message, "bytes"))

    def _lose(self, message: Message) -> _Work:
        work = self._host.caches.drop_all()
        self._host.is_lost = bool(message["is_lost"])
        return work

    def _release(self, message: Message) -> None:
        self._host.holds.release()

    def _drop_caches(self, message: Message) -> _Work:
        if message.get("recount"):
            self._host.capacity.recount()
        return self._host.caches.drop_all()

    def _keep_caches(self, message: Message) -> None:
        self._host.stale.set(message["patterns"])
        self._host.caches.expose_to_watches()

    def _count_hidden(self, message: Message) -> int:
        with self._host.lock:
            return self._host.stale.count_hidden(message["pattern"])

    def _crash(self, message: Message) -> _Work:
        self._files.crash()
        self._host.holds.let_die()
        return self._host.caches.drop_all()
