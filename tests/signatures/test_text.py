"""Escape codes, and text that is safe to show."""

from slurmfault._base.text import for_terminal, printable, without_escapes

COLOURED = "\x1b]0;title\x07\x1b[1;31merror\x1b[0m\x1b[K: d\u00e9j\u00e0 \udcff"


def test_escape_codes_are_removed_from_text_and_from_bytes():
    assert without_escapes(COLOURED) == "error: d\u00e9j\u00e0 \udcff"
    assert without_escapes(b"\x1b[2J\x1b[32mok\x1b[0m\xff") == b"ok\xff"


def test_output_keeps_its_lines_and_tabs_but_no_control_character():
    shown = for_terminal("\x1b[31ma\tb\r\n1%\r2%\x08\x9b\u202e\n")
    assert shown == "a\tb\n1% 2%\ufffd\ufffd\ufffd\n"


def test_a_name_stays_on_one_line():
    assert printable("a\nb\x1b[2J") == "a b\ufffd[2J"
