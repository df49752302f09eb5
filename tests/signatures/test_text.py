"""Escape codes, and text that is safe to show."""

from hypothesis import given
from hypothesis import strategies as st

from slurmfault._base.text import blank_escapes, for_terminal, printable, without_escapes

COLOURED = "\x1b]0;title\x07\x1b[1;31merror\x1b[0m\x1b[K: d\u00e9j\u00e0 \udcff"


def test_escape_codes_are_removed_from_text_and_from_bytes():
    assert without_escapes(COLOURED) == "error: d\u00e9j\u00e0 \udcff"
    assert without_escapes(b"\x1b[2J\x1b[32mok\x1b[0m\xff") == b"ok\xff"


@given(st.lists(st.sampled_from([b"\x1b[0m", b"\x1b[1;32m", b"\x1b[K", b"\n", b"ok"]), max_size=60))
def test_blanking_hides_the_same_codes_as_removing(pieces):
    text = b"".join(pieces)

    assert blank_escapes(text).replace(b"\0", b"") == without_escapes(text)


def test_output_keeps_its_lines_and_tabs_but_no_control_character():
    shown = for_terminal("\x1b[31ma\tb\r\n1%\r2%\x08\x9b\u202e\n")
    assert shown == "a\tb\n1% 2%\ufffd\ufffd\ufffd\n"


def test_a_name_stays_on_one_line():
    assert printable("a\nb\x1b[2J") == "a b\ufffd[2J"
