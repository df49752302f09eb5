"""The GPUs as this process has them: which it sees, its memory on each, and their faults."""

from __future__ import annotations

import functools
import os
import threading
import warnings
from typing import Any

import torch

from slurmfault_gpus import driver
from slurmfault_gpus.pytorch import errors
from slurmfault_gpus.record import SLOTS, Card, Record

# PyTorch's allocator rounds every block up to this.
_BLOCK = 512

record = Record()
_opened: dict[int, Gpu] = {}
_opening = threading.Lock()
_is_bad_fork = False


class _Thread(threading.local):
    ordinal = 0


_current = _Thread()


class Gpu:
    """One that this process has opened. CUDA calls that a context."""

    def __init__(self, ordinal: int) -> None:
        self.ordinal, self.index = ordinal, _visible()[ordinal]
        if not (slot := record.claim(self.index)):
            raise errors.NotSimulated(f"more than {SLOTS} processes on one GPU")
        self.slot, self.card = slot, slot.card
        self.device = torch.device("cuda", ordinal)
        self.allowed = self.card.total
        self.peak = self.ever_allocated = self.refusals = 0
        self._broken = ""

    def check(self) -> None:
        """Once it has met a fault, a process can never use the GPU again."""
        card = self.card
        if card.lost:
            card.felt_lost += 1
            self._broken = self._broken or errors.LOST
        elif card.ecc_errors:
            card.felt_ecc_errors += 1
            self._broken = self._broken or errors.ECC
        if _is_bad_fork:
            raise errors.cuda("initialization error")
        if self._broken:
            raise errors.cuda(self._broken)

    def take(self, size: int) -> None:
        slot = self.slot
        if slot.held + size > self.allowed or not slot.grow(size):
            raise self.out_of_memory(size)
        self.ever_allocated += size
        if slot.held > self.peak:
            self.peak = slot.held

    def require_room(self, size: int) -> None:
        """Before the CPU is made to fill more than the GPU could hold."""
        if not self.slot.grow(size):
            raise self.out_of_memory(size)
        self.slot.shrink(size)

    def out_of_memory(self, wanted: int) -> RuntimeError:
        self.refusals += 1
        others = {pid: n for pid, n in record.holders(self.index).items() if pid != os.getpid()}
        total, free, own = self.card.total, record.free(self.index), self.slot.held
        return errors.out_of_memory(
            self.ordinal, wanted, total=total, free=free, own=own, others=others
        )


class Block:
    """The mark on a storage. It counts against its GPU for as long as that storage lives."""

    __slots__ = ("gpu", "size")

    def __init__(self, gpu: Gpu, size: int) -> None:
        self.gpu, self.size = gpu, 0
        size += -size % _BLOCK
        if size:
            gpu.take(size)
        self.size = size

    def fits(self, size: int) -> bool:
        return 0 <= self.size - size < _BLOCK

    def __del__(self) -> None:
        self.gpu.slot.shrink(self.size)


@functools.cache
def _visible() -> list[int]:
    """CUDA reads its variable once, at the first question."""
    return driver.visible()


@functools.cache
def _can_start() -> bool:
    lost = [card for index in _visible() if (card := record.cards[index]).lost]
    for card in lost:
        card.felt_lost += 1
    return not lost


@functools.cache
def count() -> int:
    if not _can_start():
        warnings.warn(f"CUDA initialization: {errors.CANNOT_START}", stacklevel=2)
        return 0
    return len(_visible())


def start() -> None:
    if not _can_start():
        raise RuntimeError(errors.CANNOT_START)
    if not _visible():
        raise RuntimeError(errors.NO_GPUS)
    os.register_at_fork(after_in_child=_after_fork)


def _after_fork() -> None:
    global _is_bad_fork
    if not _is_bad_fork:
        _is_bad_fork = True
        for gpu in _opened.values():
            gpu.slot.disown()


def is_bad_fork() -> bool:
    return _is_bad_fork


def card_of(ordinal: int) -> Card:
    torch.cuda._lazy_init()
    if not 0 <= ordinal < count():
        raise errors.cuda(errors.BAD_ORDINAL)
    return record.cards[_visible()[ordinal]]


def opened(ordinal: int | None = None) -> Gpu:
    """By default the thread's current one."""
    ordinal = _current.ordinal if ordinal is None else ordinal
    if ordinal not in _opened or _is_bad_fork:
        card_of(ordinal)
        with _opening:
            _opened[ordinal] = _opened.get(ordinal) or Gpu(ordinal)
    return _opened[ordinal]


def if_opened(ordinal: int) -> Gpu | None:
    return _opened.get(ordinal)


def current() -> int:
    return _current.ordinal


def exchange(ordinal: int) -> int:
    """Make that the thread's current GPU, unless it is negative. Returns the one before."""
    if ordinal < 0:
        return -1
    card_of(ordinal)
    before, _current.ordinal = _current.ordinal, ordinal
    return before


def as_device(given: Any) -> Any:
    """A bare number means a GPU, of which a build for the CPU knows nothing."""
    return torch.device("cuda", given) if type(given) is int else torch.device(given)
