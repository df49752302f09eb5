"""Make the same random calls in two directories, and stop at the first that ends differently.

Usage: like_a_disk.py DIRECTORY DIRECTORY. Open files are never unlinked, since NFS differs there.
"""

import ctypes
import os
import random
import stat
import sys

libc = ctypes.CDLL(None, use_errno=True)
NAMES = ["a", "b", "é \n", "d", "d/a", "d/b", "d/d", "d/d/a", "d/../b"]


def rename(old, new, flags):
    if libc.renameat2(-100, os.fsencode(old), -100, os.fsencode(new), flags):
        raise OSError(ctypes.get_errno(), "rename")


def describe(path):
    status = os.lstat(path)
    if stat.S_ISDIR(status.st_mode):
        return status.st_mode, status.st_uid, sorted(os.listdir(path))
    return status.st_mode, status.st_uid, status.st_nlink, status.st_size


def edit(path, dice):
    """Write, read and truncate through two handles, and return all that was read."""
    flags = os.O_CREAT | os.O_NONBLOCK | dice.choice([0, 0, os.O_TRUNC, os.O_APPEND, os.O_EXCL])
    writer = os.open(path, flags | dice.choice([os.O_WRONLY, os.O_RDWR]), 0o644)
    reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    seen = []
    try:
        for _ in range(dice.randrange(8)):
            offset, size = (dice.randrange(dice.choice([9, 9_000, 900_000])) for _ in range(2))
            step = dice.randrange(4)
            if step == 0:
                os.ftruncate(writer, size)
            elif step == 1:
                os.write(writer, dice.randbytes(size % 60_000))
            else:
                os.pwrite(writer, dice.randbytes(size), offset)
            seen += [os.fstat(reader).st_size, hash(os.pread(reader, 20_000, max(0, offset - 99)))]
        return seen, hash(os.read(reader, 1 << 22))
    finally:
        os.close(reader)
        os.close(writer)


def set_times(path, dice):
    os.utime(path, ns=(dice.randrange(10**18), dice.randrange(10**18)), follow_symlinks=False)
    return os.lstat(path).st_mtime_ns


def step(root, seed):
    dice = random.Random(seed)
    one, two = (os.path.join(root, name) for name in dice.choices(NAMES, k=2))
    calls = [
        *[lambda: edit(one, dice)] * 3,
        *[lambda: os.unlink(one)] * 3,
        lambda: os.mkdir(one),
        lambda: os.rmdir(one),
        lambda: os.mkfifo(one),
        lambda: os.symlink(dice.choice("ab"), one),
        lambda: os.readlink(one),
        lambda: os.link(one, two, follow_symlinks=False),
        lambda: rename(one, two, dice.randrange(3)),
        lambda: os.chmod(one, dice.choice([0o700, 0o755, 0o555])),
        lambda: set_times(one, dice),
    ]
    try:
        return dice.choice(calls)(), describe(one), describe(root)
    except OSError as failure:
        return os.strerror(failure.errno)


if __name__ == "__main__":
    for seed in range(4000):
        roots = [os.path.join(top, str(seed // 100)) for top in sys.argv[1:]]
        for root in roots:
            os.makedirs(root, exist_ok=True)
        results = [step(root, seed) for root in roots]
        assert results[0] == results[1], (seed, results)
    print("the same")
