"""Text that other programs wrote: its encoding, its escape codes, and how to show it safely."""

import re
from collections import Counter
from typing import AnyStr

# A code that was cut short has no final letter, and must not take the next word's first.
_ESCAPE = re.compile(
    rb"\x1b(?:\[[0-9;?]*(?:[mK]|[A-Zhl](?![a-z]))?|\][^\x07\x1b\r\n]*(?:\x07|\x1b\\)|\(B)"
)
# Codes come in runs, such as the reset that ends a line and the colour that starts the next.
_COLOURS = re.compile(rb"(?:\x1b\[[0-9;]*m\n?)+")
_BLANK = bytes(byte if byte == ord("\n") else 0 for byte in range(256))
_SAMPLED_FOR_COLOURS = 2048
_FEW_COLOURS = 8
# In order of preference. Given more to choose from, the library takes colourful ASCII for them.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def encoding_of(content: bytes) -> str:
    """Return the name of the codec for a file's content, or for its first whole characters."""
    from charset_normalizer import from_bytes

    fitting = from_bytes(content, cp_isolation=_ENCODINGS, preemptive_behaviour=False)
    return min((match.encoding for match in fitting), key=_ENCODINGS.index, default="utf_8")


def decode(content: bytes) -> str:
    """Return a file's content as text, without a byte-order mark."""
    return content.decode(encoding_of(content), "replace").removeprefix("\ufeff")


def without_escapes(text: AnyStr) -> AnyStr:
    """Remove the terminal's escape codes for colours, cursor movement and window titles."""
    if isinstance(text, str):
        return without_escapes(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")
    return _ESCAPE.sub(b"", text)


def blank_escapes(text: bytes) -> bytes:
    """Remove escape codes, or overwrite them with NULs where that is much quicker."""
    if b"\x1b" not in text:
        return text
    sample = Counter(_COLOURS.findall(text, 0, _SAMPLED_FOR_COLOURS))
    repeated = sorted((run for run, count in sample.items() if count > 1), key=len, reverse=True)
    if len(repeated) > _FEW_COLOURS:
        return without_escapes(text)
    blanked = text
    for run in repeated:  # a log repeats a few codes, and replace beats the pattern
        blanked = blanked.replace(run, run.translate(_BLANK))
    for _ in range(_FEW_COLOURS):  # such as the first and the last of the text
        start = blanked.find(b"\x1b")
        if start < 0:
            return blanked
        if not (code := _COLOURS.match(blanked, start)):
            break
        blanked = blanked[:start] + code[0].translate(_BLANK) + blanked[code.end() :]
    return without_escapes(text)


def printable(text: str, *, keep: str = "") -> str:
    """Replace whatever a terminal would obey, or could not encode, by a visible mark.

    Use this for one line, such as a file's name. White space becomes a space, except for the
    characters in `keep`.
    """
    if text.isprintable():
        return text
    return "".join(
        each if each.isprintable() or each in keep else " " if each.isspace() else "\ufffd"
        for each in text
    )


def for_terminal(text: str) -> str:
    """Return a program's output without escape codes and `printable`, with its lines and tabs."""
    return printable(without_escapes(text).replace("\r\n", "\n"), keep="\n\t")
