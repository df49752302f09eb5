"""Slow work shows a bar on a terminal, and plain lines anywhere else."""

import fcntl
import os
import pty
import struct
import subprocess
import sys
import termios

from slurmfault._base import progress

WORKS_UNTIL_TOLD = """
import multiprocessing
from slurmfault._base import progress
progress._SECONDS_BETWEEN_LINES = 0.05
with progress.task("testing", total=4) as task:
    task.advance("\\x1b[2Jfirst")
    input()
assert multiprocessing.get_start_method(allow_none=True) is None
"""


def shown_until(text, reading, writing):
    command = [sys.executable, "-c", WORKS_UNTIL_TOLD]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=writing) as worker:
        os.close(writing)
        shown = b""
        while text not in shown:
            more = os.read(reading, 4096)
            assert more, shown
            shown += more
        worker.communicate(b"\n")
    os.close(reading)
    assert worker.returncode == 0
    return shown.decode(errors="replace")


def test_a_terminal_gets_a_bar():
    reading, writing = pty.openpty()
    fcntl.ioctl(writing, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))

    shown = shown_until(b"first", reading, writing)

    assert shown.startswith("slurmfault: testing\r\n")
    assert "\r   25% |" in shown
    assert "\x1b[2J" not in shown


def test_a_log_gets_whole_lines():
    shown = shown_until(b"first\n", *os.pipe())

    assert shown.startswith("slurmfault: testing\nslurmfault: testing: 00:0")
    assert ", 25%, " in shown
    assert not {"\r", "\x1b"} & set(shown)


def test_a_programs_lines_are_followed_and_logged(caplog):
    task = progress.Task()
    caplog.set_level("DEBUG", "slurmfault")

    status, lines = task.run(
        ["sh", "-c", "cat; echo >&2; exit 3"], stdin="\x1b[1msolving\n[3/9] zlib\n"
    )

    assert status == 3
    assert lines == caplog.messages == ["solving", "[3/9] zlib", ""]
    assert (task.detail, task.done, task.total) == ("zlib", 3, 9)
