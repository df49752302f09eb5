"""A node's one record of its GPUs: who holds how much memory, and what is broken.

It is a file that every process maps, in the layout of native/record.h. A process has a slot for
as long as it holds that slot's lock, so the kernel frees its memory however it ends.
"""

from __future__ import annotations

import ctypes
import fcntl
import mmap
import os
import resource
import struct
import uuid
from collections.abc import Sequence
from ctypes import c_char, c_uint64

PATH = "/run/slurmfault/gpus/record"
#: A line for each thing that a program has asked for, and that cannot be simulated.
REFUSALS = "/run/slurmfault/gpus/refusals"
SLOTS = 64
MEBIBYTE = 1 << 20
DRIVER, CUDA, CAPABILITY = "570.0", "12.8", (8, 0)

# Not every build of Python has these names.
_RLIMIT_LOCKS, _F_OFD_GETLK, _F_OFD_SETLK = 10, 36, 37
_FLOCK = struct.Struct("hhqqi4x")


class Card(ctypes.Structure):
    """Each `felt_` counts how often a program has met that fault."""

    _fields_ = (
        ("name", c_char * 96),
        ("uuid", c_char * 48),
        ("total", c_uint64),
        ("taken", c_uint64),  # by none of the holders
        ("lost", c_uint64),
        ("ecc_errors", c_uint64),
        ("felt_taken", c_uint64),
        ("felt_lost", c_uint64),
        ("felt_ecc_errors", c_uint64),
        ("pids", c_uint64 * SLOTS),
        ("held", c_uint64 * SLOTS),
    )


def create(path: str, node: str, types: Sequence[str], total: int) -> None:
    cards = (
        Card(
            name=f"Simulated {kind or 'GPU'}".encode(),
            uuid=f"GPU-{uuid.uuid5(uuid.NAMESPACE_DNS, f'{index}.{node}')}".encode(),
            total=total,
        )
        for index, kind in enumerate(types)
    )
    with open(path, "wb") as file:
        file.writelines(map(bytes, cards))
    os.chmod(path, 0o666)


def note_refusal(what: str) -> str:
    """Returns the sentence for the user."""
    with open(REFUSALS, "a") as file:
        print(what, file=file)
    return f"slurmfault's simulated GPUs cannot run {what}."


def bus_id(index: int) -> str:
    return f"00000000:{index + 1:02X}:00.0"


def _lock(descriptor: int, command: int, index: int, slot: int) -> int:
    wish = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, index * SLOTS + slot, 1, 0)
    return int(_FLOCK.unpack(fcntl.fcntl(descriptor, command, wish))[0])


class Record:
    def __init__(self, path: str = PATH) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_RDWR)
        memory = mmap.mmap(self._descriptor, 0)
        starts = range(0, len(memory), ctypes.sizeof(Card))
        self.cards = [Card.from_buffer(memory, start) for start in starts]

    def granted(self) -> list[int]:
        """The GPUs that Slurm gave this process, as native/spank_gpus.c noted them, or all."""
        bits = resource.getrlimit(_RLIMIT_LOCKS)[0]
        return [index for index in range(len(self.cards)) if bits >> index & 1]

    def holders(self, index: int) -> dict[int, int]:
        """The bytes of each process that has that GPU open."""
        card, found = self.cards[index], dict[int, int]()
        for slot, pid in enumerate(card.pids):
            if pid and _lock(self._descriptor, _F_OFD_GETLK, index, slot) != fcntl.F_UNLCK:
                found[pid] = found.get(pid, 0) + card.held[slot]
        return found

    def free(self, index: int) -> int:
        card = self.cards[index]
        return max(0, int(card.total - card.taken - sum(self.holders(index).values())))

    def claim(self, index: int) -> Slot | None:
        """None if too many processes have that GPU open."""
        descriptor = os.open(self.path, os.O_RDWR)
        for number in range(SLOTS):
            try:
                _lock(descriptor, _F_OFD_SETLK, index, number)
            except BlockingIOError:
                continue
            return Slot(self, index, number, descriptor)
        os.close(descriptor)
        return None


class Slot:
    """One process's memory on one GPU."""

    def __init__(self, record: Record, index: int, number: int, descriptor: int) -> None:
        self.card = record.cards[index]
        self.held = 0
        self._record, self._index = record, index
        self._number, self._descriptor = number, descriptor
        self._all = memoryview(self.card.held).cast("B").cast("Q")
        self._all[number], self.card.pids[number] = 0, os.getpid()

    def grow(self, size: int) -> bool:
        """It writes before it looks, so two processes never both get the last bytes."""
        self.held += size
        self._all[self._number] = self.held
        room = self.card.total - self.card.taken
        # The quick sum includes processes that have ended.
        if sum(self._all) <= room or sum(self._record.holders(self._index).values()) <= room:
            return True
        self.shrink(size)
        self.card.felt_taken += bool(self.card.taken)
        return False

    def shrink(self, size: int) -> None:
        self.held -= size
        self._all[self._number] = self.held

    def disown(self) -> None:
        """In a forked child, whose copies of the tensors are not the parent's memory."""
        os.close(self._descriptor)
        self._all = memoryview(bytearray(self._all)).cast("Q")
