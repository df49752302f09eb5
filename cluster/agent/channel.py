"""The line to the harness, over the container's standard input and output.

A message is one line of JSON, followed by as many raw bytes as its "payload" key says.
"""

from __future__ import annotations

import json
import sys
import threading
from collections.abc import Iterator
from typing import Any

Message = dict[str, Any]

_sending = threading.Lock()


def send(message: Message) -> None:
    """Send a reply or an event. The value under "data", if any, is bytes."""
    data = message.pop("data", None)
    if data is not None:
        message["payload"] = len(data)
    with _sending:
        sys.stdout.buffer.write(json.dumps(message).encode() + b"\n")
        sys.stdout.buffer.write(data or b"")
        sys.stdout.buffer.flush()


def requests() -> Iterator[Message]:
    """Yield requests until the harness goes away."""
    for line in sys.stdin.buffer:
        if not line.endswith(b"\n"):
            return
        request = json.loads(line)
        if "payload" in request:
            request["data"] = sys.stdin.buffer.read(request.pop("payload"))
        yield request
