"""Turn a file of any size, packing or encoding into blocks of short rows.

A row ends in a line feed, which also ends a line, or in a carriage return, which does not.
"""

import codecs
import io
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, Any

from slurmfault._base.text import encoding_of

# Each chunk has a fixed cost, but the copies of a much larger one fall out of the CPU's cache.
CHUNK_SIZE = 192 * 1024
LONGEST_ROW = 4096

_SAMPLED = 16 * 1024
# A small file with carriage returns alone has them as line ends, not as a progress bar.
_LARGEST_WITHOUT_LINE_FEEDS = 1024 * 1024
_NOT_ASCII = bytes(range(128, 256))


class Source:
    """An open log. If it cannot be read to its end, `problem` says why afterwards."""

    def __init__(self, stream: IO[bytes], chunk_size: int = CHUNK_SIZE) -> None:
        self._stream = stream
        self._chunk_size = chunk_size
        self.problem: str | None = None

    def blocks(self) -> Iterator[bytes]:
        """Yield whole rows. Joined, they are the same whatever the chunk size."""
        return _blocks(_as_utf_8(self._chunks()))

    def _chunks(self) -> Iterator[bytes]:
        errors: tuple[type[Exception], ...] = (OSError, EOFError, zlib.error)
        try:
            magic = self._stream.read(10)
            stream: Any = io.BufferedReader(_Rewound(magic, self._stream))
            if magic.startswith(b"\x1f\x8b\x08"):
                import gzip

                stream = gzip.open(stream)  # noqa: SIM115
            elif magic.startswith(b"BZh") and magic.endswith(b"1AY&SY"):
                import bz2

                stream = bz2.open(stream)  # noqa: SIM115
            elif magic.startswith(b"\xfd7zXZ\0"):
                import lzma

                stream = lzma.open(stream)  # noqa: SIM115
                errors += (lzma.LZMAError,)
            elif magic.startswith((b"\x28\xb5\x2f\xfd", b"PK\x03\x04")):
                self.problem = "it is a zstd or zip archive; unpack it first"
                return
            # Unlike read, read1 hands over what precedes the damage in a truncated archive.
            while chunk := stream.read1(self._chunk_size):
                yield chunk
        except errors as error:
            self.problem = getattr(error, "strerror", None) or f"it is damaged ({error})"


class _Rewound(io.RawIOBase):
    """A stream with its first bytes put back. A pipe cannot seek."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head = io.BytesIO(head)
        self._rest: Any = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or int(self._rest.readinto(buffer))


def blocks_of_text(text: str) -> Iterator[bytes]:
    """Return what `Source.blocks` would for a log that is already decoded."""
    stream = io.BytesIO(text.encode(errors="replace"))
    return _blocks(iter(lambda: stream.read(CHUNK_SIZE), b""))


def _blocks(chunks: Iterator[bytes]) -> Iterator[bytes]:
    # NFS leaves runs of NULs in logs. Dropping them also reads UTF-16 that has no byte-order mark.
    return _whole_rows(_unix_line_ends(chunk.replace(b"\0", b"") for chunk in chunks))


def _as_utf_8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    head = b""
    while len(head) < _SAMPLED and (chunk := next(chunks, b"")):
        head += chunk
    # Where the sample is cut, it may have half of a character.
    encoding = encoding_of(head if len(head) < _SAMPLED else head[:_SAMPLED].rstrip(_NOT_ASCII))
    if encoding == "utf_8":
        return chain([head.removeprefix(codecs.BOM_UTF8)], chunks)
    return map(str.encode, codecs.iterdecode(chain([head], chunks), encoding, "replace"))


def _unix_line_ends(chunks: Iterator[bytes]) -> Iterator[bytes]:
    head = bytearray()
    for chunk in chunks:
        head += chunk
        if b"\n" in chunk or len(head) > _LARGEST_WITHOUT_LINE_FEEDS:
            break
    else:
        head = head.replace(b"\r", b"\n")

    held = b""
    for chunk in chain([bytes(head)], chunks):
        text = held + chunk
        held = b""
        if b"\r" in text:
            text = text.replace(b"\r\n", b"\n")
            if text.endswith(b"\r"):
                text, held = text[:-1], b"\r"
        yield text
    yield held


def _whole_rows(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Regroup chunks to end with a row, wrapping at `LONGEST_ROW` with a carriage return."""
    unfinished = b""
    for chunk in chunks:
        text = unfinished + chunk
        pieces = []
        piece_start = row_start = 0
        while row_start < len(text):
            limit = row_start + LONGEST_ROW
            end = text.rfind(b"\n", row_start, limit + 1)
            if end < 0:
                end = text.rfind(b"\r", row_start, limit + 1)
            if end >= 0:
                row_start = end + 1
            elif limit < len(text):
                pieces.append(text[piece_start:limit])
                piece_start = row_start = limit
            else:
                break
        pieces.append(text[piece_start:row_start])
        unfinished = text[row_start:]
        yield b"\r".join(pieces)
    if unfinished:
        yield unfinished + b"\n"
