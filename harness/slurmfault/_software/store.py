"""The cache directory: keys, locks and scratch space."""

import contextlib
import hashlib
import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from slurmfault._base import settings
from slurmfault._hosts import locks

# Raise this when the same inputs must give a different tree, volume or record.
_FORMAT = 3


def key(*inputs: object) -> str:
    """A short name for JSON-like inputs."""
    return hashlib.sha256(json.dumps([_FORMAT, *inputs], sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def rewrite(files: Iterable[Path], change: Callable[[str], str]) -> None:
    for path in files:
        text = path.read_text(encoding="utf-8")
        if (changed := change(text)) != text:
            path.unlink()  # it may be a hard link into an installer's cache
            path.write_text(changed, encoding="utf-8")


@contextlib.contextmanager
def entry(kind: str, name: str) -> Iterator[Path]:
    """Give a cache entry's directory, which no other process uses meanwhile."""
    directory = settings.cache_directory() / "software" / f"v{_FORMAT}" / kind / name
    directory.mkdir(parents=True, exist_ok=True)
    with locks.exclusively(directory / "lock", "preparing the same software"):
        yield directory


@contextlib.contextmanager
def scratch(locked: Path) -> Iterator[Path]:
    """Give an empty directory inside an entry, in place of whatever a killed run left there."""
    directory = locked / "scratch"
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(mode=0o700)  # it gets requirements, whose URLs may hold passwords
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)
