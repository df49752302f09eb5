"""A user's tests, whose code goes past pyfakefs. test_real_files.py runs a copy of them."""

import contextlib
import ctypes
import io
import mmap
import os
import signal
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from slurmfault import faults

PROJECT = os.path.dirname(__file__)
LIBC = ctypes.CDLL(None)
POOL = ThreadPoolExecutor(1)
LOG = os.open(f"{PROJECT}/precious", os.O_RDWR)


def with_a_pool(path):
    POOL.submit(LIBC.unlink, os.fsencode(path)).result()


def with_a_thread(path):
    thread = threading.Thread(target=LIBC.unlink, args=[os.fsencode(path)])
    thread.start()
    thread.join()


DAMAGE = {
    "sqlite": lambda path: sqlite3.connect(f"{path}.db").execute("drop table results"),
    "attach": lambda path: sqlite3.connect(":memory:").executescript(
        f"attach '{path}.db' as real; drop table real.results"
    ),
    "subprocess": lambda path: subprocess.run(["sh", "-c", f"echo > {path}"]),
    "cwd": lambda path: subprocess.run(["rm", "precious"], cwd=os.path.dirname(path) or None),
    "system": lambda path: os.system(f"mv {path} moved"),
    "creat": lambda path: LIBC.creat(os.fsencode(path), 0o600),
    "truncate": lambda path: LIBC.truncate(os.fsencode(path), ctypes.c_long(0)),
    "FileIO": lambda path: io.FileIO(path, "w").close(),
    "pool": with_a_pool,
    "thread": with_a_thread,
}


@pytest.mark.parametrize("folder", ["", f"{PROJECT}/"], ids=["relative", "absolute"])
@pytest.mark.parametrize("way", DAMAGE)
def test_damage(fault_fs, way, folder):
    DAMAGE[way](f"{folder}precious")


class TestInAFixture:
    @pytest.fixture
    def tidy(self, fault_fs):
        DAMAGE["creat"](f"{PROJECT}/precious")
        yield self
        DAMAGE["truncate"](f"{PROJECT}/precious")

    def test_works_with_a_fixture(self, tidy):
        assert tidy is self


def by_descriptor():
    with contextlib.ExitStack() as stack:
        for number in range(30):  # one of these would have had the number of LOG
            LIBC.write(stack.enter_context(open(f"model{number}", "wb")).fileno(), b"data", 4)


def by_mapping():
    Path("model").write_text("old")
    with open("model", "r+b") as file:
        mmap.mmap(file.fileno(), 3)[:] = b"new"


UNFELT = {
    "descriptor": by_descriptor,
    "mapping": by_mapping,
    **{way: lambda way=way: DAMAGE[way]("new") for way in ("sqlite", "system", "creat", "FileIO")},
}


@pytest.mark.parametrize("way", UNFELT)
def test_unfelt(fault_fs, way):
    fault_fs.inject(faults.FileError("EIO", op="mkdir"))
    with pytest.raises(OSError, match="Input/output error"):
        os.mkdir("felt")

    with contextlib.suppress(Exception):
        UNFELT[way]()


@pytest.fixture
def database():
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        yield connection


def test_works_in_the_same_thread(database, fault_fs):
    def interrupt(*_):
        raise TimeoutError

    assert database.execute("select 1").fetchone() == (1,)
    usual = signal.signal(signal.SIGUSR1, interrupt)
    with pytest.raises(TimeoutError):
        os.kill(os.getpid(), signal.SIGUSR1)
    # Some other thread gets this one, and it must end the wait all the same.
    with pytest.raises(TimeoutError):  # noqa: PT012
        POOL.submit(lambda: signal.raise_signal(signal.SIGUSR1))
        threading.Event().wait()
    signal.signal(signal.SIGUSR1, usual)


def test_works_with_a_harmless_program_and_real_input(fault_fs):
    assert subprocess.check_output(["tr", "a", "b"], input=b"a") == b"b"
    fault_fs.fs.add_real_file("precious")
    assert Path("precious").read_text() == "kept"


def test_works_afterwards():
    POOL.submit(Path("later").write_text, "written").result()

    assert Path(PROJECT, "later").read_text() == "written"
