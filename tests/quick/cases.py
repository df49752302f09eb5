"""File code that runs unchanged on both tiers. `python3 cases.py NAME` prints what happened."""

import contextlib
import errno
import fcntl
import json
import os
import pickle
import sys
import traceback
from pathlib import Path

from slurmfault.mitigations import atomic_save, stale_read

OLD = "old contents"


def pickle_three_times():
    for step in range(3):
        with open(f"model{step}.dat", "wb") as file:
            pickle.dump(step, file, protocol=0)


def write_in_pieces():
    with open("model.dat", "wb", buffering=4096) as file:
        for letter in "abcdefgh":
            file.write(letter.encode() * 3000)


def append_and_sync_twice():
    with open("model.dat", "a") as file:
        for text in (" one", " two"):
            file.write(text)
            file.flush()
            os.fsync(file.fileno())


def write_by_descriptor():
    descriptor = os.open("model.dat", os.O_WRONLY | os.O_TRUNC)
    try:
        os.write(descriptor, b"one")
        os.write(descriptor, b"two")
    finally:
        os.close(descriptor)


def read_twice():
    return [Path("model.dat").read_text(), Path("model.dat").read_text()]


def check_existence():
    return os.path.exists("model.dat")


def tidy_up():
    Path("folder.dat").mkdir()
    os.listdir("folder.dat")
    Path("folder.dat").rmdir()
    Path("model.dat").stat()
    Path("model.dat").chmod(0o600)
    os.utime("model.dat", (1, 1))
    os.truncate("model.dat", 3)
    os.link("model.dat", "hard.dat")
    os.symlink("model.dat", "soft.dat")
    Path("hard.dat").replace("moved.dat")
    Path("moved.dat").unlink()


def lock():
    with open("model.dat", "a") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)


def save_atomically():
    atomic_save.save("model.dat", "new contents", attempts=3, delay=0)


def read_with_retries():
    return stale_read.read("model.dat", attempts=3, delay=0).decode()


def attempt(name):
    """Run a case, and describe its end: the value, or the error and the line that it blames."""
    try:
        return {"value": globals()[name]()}
    except OSError as error:
        frames = traceback.walk_tb(error.__traceback__)
        return {
            "errno": errno.errorcode[error.errno],
            "names a file": error.filename is not None,
            "line": [line for frame, line in frames if frame.f_code.co_name == name],
        }


def files_left():
    left = {}
    for name in sorted(os.listdir()):
        with contextlib.suppress(IsADirectoryError):
            if ".dat" in name:
                left[name] = None
                left[name] = Path(name).read_text()
    return left


if __name__ == "__main__":
    print(json.dumps(attempt(sys.argv[1]) if sys.argv[1:] else files_left()))
