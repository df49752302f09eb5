"""Messages as bytes: one line of JSON, followed by the raw bytes that the line refers to."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    from typing_extensions import Self

ReplyT = TypeVar("ReplyT")

# The key that names an object's type. No variable or file can have this name.
_TYPE = "\0"
_types: dict[str, type[Message]] = {}

#: Filled in the agent, by `Request.handler`.
handlers: dict[type, Callable[[Any], object]] = {}


class Message:
    """A dataclass that can be sent. Its fields hold JSON's values, bytes and other messages."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        _types[cls.__name__] = cls


class Request(Message, Generic[ReplyT]):
    """Something for an agent to do. `ReplyT` is what comes back."""

    @classmethod
    def handler(cls, function: Callable[[Self], ReplyT]) -> Callable[[Self], ReplyT]:
        """Decorate the agent's function for this request, so that mypy checks its types."""
        handlers[cls] = function
        return function


@dataclass
class Asked(Message):
    number: int
    """0 wants no reply. The agent serves such a request at once, so it must not wait."""
    request: Request[Any]


@dataclass
class Replied(Message):
    number: int
    value: Any


@dataclass
class Failed(Message):
    number: int
    reason: str
    errno: int | None
    traceback: str


def encode(message: Message) -> list[bytes]:
    """The pieces to send, in order."""
    attached: list[bytes] = []

    def plain(value: object) -> dict[str, object]:
        if isinstance(value, bytes):
            attached.append(value)
            return {_TYPE: "bytes", "size": len(value)}
        if isinstance(value, Message):
            return {_TYPE: type(value).__name__, **vars(value)}
        raise TypeError(f"A message cannot hold {value!r}.")

    return [json.dumps(message, default=plain).encode() + b"\n", *attached]


def decode(stream: IO[bytes]) -> Iterator[Message]:
    """Yield each whole message, until the other side goes away."""

    def typed(fields: dict[str, Any]) -> object:
        name = fields.pop(_TYPE, None)
        if name != "bytes":
            return _types[name](**fields) if name else fields
        data = stream.read(fields["size"])
        if len(data) < fields["size"]:
            raise EOFError
        return data

    decoder = json.JSONDecoder(object_hook=typed)
    try:
        while (line := stream.readline()).endswith(b"\n"):
            yield decoder.decode(line.decode())
    except EOFError:
        return
