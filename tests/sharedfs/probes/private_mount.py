"""A daemon of the probe's own, driven through the control protocol. It needs root."""

import contextlib
import json
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path

PATIENCE = 20


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting for {condition}"
        time.sleep(0.01)


def command(root, name, capacity=1 << 30):
    places = [str(root / "backing"), str(root / name), name, str(root / "state")]
    program = f"from agent.sharedfs.daemon import serve; serve(*{places!r}, {capacity}, 3)"
    return [sys.executable, "-c", program]


class Mount:
    """Events wait in `next_event`, or get the answer that `answer_with` gives and go to `seen`."""

    def __init__(self, root, name, capacity=1 << 30):
        self.path = Path(root, name)
        self.backing = Path(root, "backing")
        self.path.mkdir()
        self.backing.mkdir(exist_ok=True)
        self.seen = []
        self.answer_with = None
        self.daemon = subprocess.Popen(
            command(root, name, capacity), stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        self._events = queue.Queue()
        self._replies = queue.Queue()
        threading.Thread(target=self._listen, daemon=True).start()
        assert self.next_event() == {"event": "ready"}

    def __truediv__(self, name):
        return self.path / name

    def ask(self, do, **fields):
        self._send({"id": 1, "do": do, **fields})
        return self._replies.get(timeout=PATIENCE)

    def do(self, do, **fields):
        reply = self.ask(do, **fields)
        assert reply == {"reply": 1}, reply

    def watch(self, *watches, answer_with=None):
        self.seen, self.answer_with = [], answer_with
        self.do("watch", watches=watches)

    def next_event(self):
        return self._events.get(timeout=PATIENCE)

    def has_event(self):
        return not self._events.empty()

    def stop(self):
        self.daemon.stdin.close()
        return self.daemon.wait(PATIENCE)

    def _send(self, message):
        with contextlib.suppress(ValueError):  # stopped
            self.daemon.stdin.write(json.dumps(message).encode() + b"\n")

    def _listen(self):
        for line in open(self.daemon.stdout.fileno(), closefd=False):  # noqa: SIM115
            message = json.loads(line)
            if "reply" in message:
                if message["reply"] != 0:
                    self._replies.put(message)
            elif self.answer_with and message["event"] == "file":
                self.seen.append(message)
                answer = self.answer_with(message)
                self._send({"id": 0, "do": "answer", "call": message["call"], **answer})
            else:
                self._events.put(message)
