"""Undo what terminals, launchers, viewers and mail programs do to a line of a log."""

import re

_LOWER_CASE = bytes(range(256)).lower()
_NOISE = bytes(code for code in range(256) if not bytes([code]).isalnum())
_NOISE_WITHIN_ROWS = _NOISE.replace(b"\n", b"")

_SPELT_ESCAPE = r"\^\[|\\0?33|\\x1[bB]|\\u001[bB]|\\e|#033|<0x1b>|ESC|[\u241b\ufffd\u2190?]"
_BROKEN_COLOUR = re.compile(rf"(?:{_SPELT_ESCAPE})\[[0-9;]*[mK]|\[[0-9][0-9;]*m(?!\]|s\]|in\])")
# Some forums print the escape as a plain "e". Elsewhere, an "e" before a code ends a word.
_ESCAPE_IS_E = re.compile(r"(?<![A-Za-z])e\[[0-9;]+m")
_E_COLOUR = re.compile(r"e\[[0-9;]*m")

_PREFIX = re.compile(
    r"""(?:\s*(?:
        [>|\u2502\u2503]                                 # mail quoting, a viewer's gutter
      | \d{1,9}(?:\s*[|\u2502]|:(?=\s|$)|\t|\ \ )        # a line number, srun --label
      | (?<=\s)\d{1,9}[ ]
      | \[(?:rank|default)\ ?\d+\]:? | \[\d+,\d+\]<std\w+>:
      | \((?:raylet|[\w.:]*\ ?pid=\d+)[^()]{0,80}\)      # Ray
    ))*\s*""",
    re.VERBOSE,
)

_AS_ASCII = str.maketrans("\u2018\u2019\u201c\u201d\u00a0\u2013", "''\"\" -", "\u200b\ufeff")


def normalize(text: bytes) -> bytes:
    """Keep only ASCII letters, in lower case, and digits."""
    return text.translate(_LOWER_CASE, _NOISE)


def normalize_rows(text: bytes) -> bytes:
    """Return each row normalized, with the line feeds between them."""
    return text.translate(_LOWER_CASE, _NOISE_WITHIN_ROWS)


def decode_row(row: bytes) -> str:
    """Decode a row, and drop blanked and broken colour codes."""
    text = row.replace(b"\0", b"").decode(errors="replace")
    if "[" in text:
        if _ESCAPE_IS_E.search(text):
            text = _E_COLOUR.sub("", text)
        text = _BROKEN_COLOUR.sub("", text)
    return text


def message_of(row: bytes) -> str:
    """Return what the program itself printed: `decode_row`, without prefixes or curly quotes."""
    text = decode_row(row)
    if not text.isascii():
        text = text.translate(_AS_ASCII)
    return _PREFIX.sub("", text, count=1).rstrip(" \t|\u2502")
