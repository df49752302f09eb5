"""What to try on two hosts. `other(function, *arguments)` makes a call on the other one."""

import errno
import fcntl
import functools
import mmap
import os
import shutil
import signal
import sqlite3
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

OBSERVATIONS = {}
FILE = Path("file")


def observation(function):
    OBSERVATIONS[function.__name__] = function
    return function


def on_removal(function):
    """Observe twice: the other host unlinks FILE, or it renames another file over it."""

    def observe(how, other):
        FILE.write_bytes(b"old" * 100_000)
        return function(os.open(FILE, os.O_RDWR), lambda: other(how, FILE))

    for how in (os.unlink, replace):
        OBSERVATIONS[f"{function.__name__}-{how.__name__}"] = functools.partial(observe, how)
    return function


def replace(path):
    Path("new").write_text("new")
    os.rename("new", path)


def outcome(function, *arguments):
    try:
        function(*arguments)
    except OSError as failure:
        return errno.errorcode[failure.errno]
    return "ok"


def changes(look):
    """Return what `look` gives at first, and the next different thing that it gives."""
    first = look()
    deadline = time.monotonic() + 15
    while (later := look()) == first and time.monotonic() < deadline:
        time.sleep(0.05)
    return [first, later]


def outcomes(function, *arguments):
    return changes(lambda: outcome(function, *arguments))


@on_removal
def fstat(fd, remove):
    remove()
    return outcomes(os.fstat, fd)


@on_removal
def futimens_then_fstat(fd, remove):
    remove()
    return [outcome(os.utime, fd), *outcomes(os.fstat, fd)]


@on_removal
def cached_read(fd, remove):
    os.pread(fd, 3, 0)
    remove()
    return outcomes(os.pread, fd, 3, 0)


@on_removal
def uncached_read_write_ftruncate(fd, remove):
    remove()
    return [outcome(os.read, fd, 3), outcome(os.write, fd, b"x"), outcome(os.ftruncate, fd, 1)]


@on_removal
def clean_close(fd, remove):
    remove()
    return outcome(os.close, fd)


@on_removal
def dirty_close(fd, remove):
    os.write(fd, b"unflushed")
    remove()
    return outcome(os.close, fd)


@on_removal
def page_fault(fd, remove):
    mapping = mmap.mmap(fd, 0)
    remove()
    child = os.fork()
    if not child:
        os._exit(mapping[200_000])
    return signal.Signals(os.WTERMSIG(os.waitpid(child, 0)[1])).name


@on_removal
def stat_by_path(fd, remove):
    os.close(fd)
    remove()
    return FILE.stat().st_size


@on_removal
def reopen(fd, remove):
    remove()
    return FILE.read_text() if (result := outcome(open, FILE)) == "ok" else result


@observation
def futimens_after_rename(other):
    fd = os.open(FILE, os.O_RDWR | os.O_CREAT)
    other(os.rename, FILE, "elsewhere")
    return outcome(os.utime, fd)


@observation
def removed_cwd(other):
    os.mkdir("cwd")
    os.chdir("cwd")
    other(os.rmdir, "cwd")
    return [outcome(FILE.touch), outcome(os.listdir), outcomes(os.stat, ".")[-1]]


@observation
def getcwd_when_removed(other):
    os.mkdir("cwd")
    os.chdir("cwd")
    path = os.getcwd()
    other(os.rmdir, "cwd")
    return [outcome(os.getcwd), *outcomes(os.stat, path), outcome(os.getcwd)]


@observation
def create_after_failed_lookup(other):
    start = time.monotonic()
    FILE.exists()
    other(FILE.touch)
    return [*outcomes(FILE.stat), time.monotonic() - start >= 3]


@observation
def create_then_listdir_or_local_create(other):
    seen = []
    for name, refresh in [("one", os.listdir), ("two", FILE.touch)]:
        os.path.exists(name)
        other(Path(name).touch)
        seen.append(outcome(os.stat, name))
        refresh()
        seen.append(outcome(os.stat, name))
    return seen


@observation
def create_never_looked_up(other):
    other(FILE.touch)
    return outcome(FILE.stat)


@observation
def rewrite(other):
    FILE.write_text("old")
    FILE.read_text()
    other(FILE.write_text, "longer")
    return [FILE.stat().st_size, FILE.read_text()]


@observation
def unflushed_write(other):
    fd = os.open(FILE, os.O_RDWR | os.O_CREAT)
    os.write(fd, b"data")
    here = [os.fstat(fd).st_size, os.pread(fd, 9, 0).decode()]
    return [*here, *changes(lambda: other(FILE.read_text))]


@observation
def flushes(other):
    seen = []
    for flush in (os.fsync, lambda fd: fcntl.flock(fd, fcntl.LOCK_EX), os.close):
        fd = os.open(FILE, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.write(fd, b"x")
        flush(fd)
        seen.append(other(FILE.read_text))
    return seen


@observation
def append_from_both(other):
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
    here, there = os.open(FILE, flags), other(os.open, FILE, flags)
    os.write(here, b"one\n")
    other(os.write, there, b"two\n")
    os.close(here)
    other(os.close, there)
    return FILE.read_text()


def append(text):
    with open(os.open(FILE, os.O_WRONLY | os.O_CREAT | os.O_APPEND), "w") as file:
        os.write(file.fileno(), text.encode())


@observation
def append_in_turn(other):
    append("1")
    other(append, "2")
    append("3")
    return other(FILE.read_text)


def prefixes():
    return sorted(name[:4] for name in os.listdir())


@observation
def local_unlink(other):
    seen = []
    for remove in (os.unlink, replace):
        FILE.write_text("old")
        with open(FILE) as file:
            remove(FILE)
            seen += [other(prefixes), file.read()]
        seen.append(prefixes())
    return seen


@observation
def silly_file_is_busy(other):
    os.mkdir("parent")
    with open("parent/file", "w"):
        os.unlink("parent/file")
        (silly,) = Path("parent").iterdir()
        return [outcome(os.rmdir, "parent"), outcome(silly.unlink)]


@observation
def close_then_unlink(other):
    for _ in range(200):
        FILE.write_text("data")
        FILE.unlink()
        if os.listdir():
            break
    return os.listdir()


def claim(name):
    return outcome(lambda: os.close(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL)))


def claim_all():
    return [claim(str(number)) for number in range(200)]


def on_both(other, function):
    with ThreadPoolExecutor() as pool:
        there = pool.submit(other, function)
        return function(), there.result()


@observation
def contested_names(other):
    return sum(sorted(pair) == ["EEXIST", "ok"] for pair in zip(*on_both(other, claim_all)))


@observation
def create_despite_cached_missing(other):
    def size(name):
        with open(name, "a") as file:
            return file.tell()

    seen = []
    for name, create in [("one", claim), ("two", size)]:
        os.path.exists(name)
        other(Path(name).write_text, "data")
        seen.append(create(name))
    return seen


def open_on_both(other):
    return os.open(FILE, os.O_RDWR | os.O_CREAT), other(os.open, FILE, os.O_RDWR)


@observation
def locks(other):
    seen = []
    for lock in (fcntl.flock, fcntl.lockf):
        here, there = open_on_both(other)
        other(lock, there, fcntl.LOCK_SH)
        seen += [
            outcome(lock, here, mode | fcntl.LOCK_NB) for mode in (fcntl.LOCK_EX, fcntl.LOCK_SH)
        ]
        os.close(here)
        other(os.close, there)
    return seen


@observation
def byte_ranges(other):
    here, there = open_on_both(other)
    other(fcntl.lockf, there, fcntl.LOCK_EX, 10, 0)
    return [outcome(fcntl.lockf, here, fcntl.LOCK_EX | fcntl.LOCK_NB, 5, at) for at in (9, 10)]


def count_under_lock():
    with open(FILE, "r+b", buffering=0) as file:
        for _ in range(30):
            fcntl.flock(file, fcntl.LOCK_EX)
            os.pwrite(file.fileno(), b"%d" % (int(os.pread(file.fileno(), 9, 0)) + 1), 0)
            fcntl.flock(file, fcntl.LOCK_UN)


@observation
def blocking_lock(other):
    FILE.write_text("0")
    on_both(other, count_under_lock)
    return FILE.read_text()


@observation
def interrupted_lock(other):
    def give_up(*_):
        raise OSError(errno.EINTR, "the handler ran")

    def signal_when_blocked():
        system_call = Path(f"/proc/{os.getpid()}/syscall")
        while system_call.read_text().split()[1:3] != [hex(here), hex(fcntl.LOCK_EX)]:
            time.sleep(0.01)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    here, there = open_on_both(other)
    other(fcntl.flock, there, fcntl.LOCK_EX)
    signal.signal(signal.SIGUSR1, give_up)
    threading.Thread(target=signal_when_blocked, daemon=True).start()
    interrupted = outcome(fcntl.flock, here, fcntl.LOCK_EX)
    other(os.close, there)
    return [interrupted, outcome(fcntl.flock, here, fcntl.LOCK_EX)]


def sql(statement):
    database = sqlite3.connect("database", timeout=30, isolation_level=None)
    try:
        return database.execute(statement).fetchone()
    finally:
        database.close()


def insert_rows():
    for _ in range(60):
        sql("insert into rows values (1)")


@observation
def sqlite_journal(other):
    sql("create table rows (value)")
    on_both(other, insert_rows)
    return [*sql("select count(*) from rows"), *sql("pragma integrity_check")]


def insert_and_stay_open():
    global database
    database = sqlite3.connect("database", isolation_level=None)
    database.execute("insert into rows values (1)")


@observation
def sqlite_wal(other):
    sql("create table rows (value)")
    sql("pragma journal_mode=wal")
    insert_and_stay_open()
    other(insert_and_stay_open)
    return database.execute("select count(*) from rows").fetchone()[0]


@observation
def execute(other):
    other(shutil.copy, "/bin/bash", "program")
    return subprocess.check_output(["./program", "-c", "echo $((6 * 7))"], text=True)


@observation
def shared_mapping(other):
    FILE.write_text("before")
    with open(FILE, "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[:] = b"after!"
    return other(FILE.read_text)
