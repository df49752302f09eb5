"""What can be asked of a GPU, and of a process on it."""

from __future__ import annotations

import math
import os
import re
import time
from typing import Callable, NamedTuple

from slurmfault_gpus.record import CAPABILITY, DRIVER, MEBIBYTE, Card, Record, bus_id

NOT_KNOWN = "[N/A]"
# Fields that real GPUs have, and of which ours know nothing.
_UNKNOWN = re.compile(
    r"(clocks|pcie?|power|temperature|utilization|fan|mig|inforom|encoder|gom|accounting)[._].+"
    r"|(retired_pages|remapped_rows|driver_model|memory|reset_status|c2c|fabric)\..+"
    r"|(gpu_)?serial|vbios(_version)?|display_(mode|active)"
)
_ECC_COUNT = re.compile(r"ecc\.errors\.(un)?corrected\.(volatile|aggregate)\.(\w+)")


class Gpu(NamedTuple):
    record: Record
    number: int
    """As the caller sees it."""
    of_node: int

    @property
    def card(self) -> Card:
        return self.record.cards[self.of_node]

    @property
    def holders(self) -> dict[int, int]:
        return self.record.holders(self.of_node)

    @property
    def total(self) -> int:
        return int(self.card.total // MEBIBYTE)

    @property
    def free(self) -> int:
        self.card.felt_taken += bool(self.card.taken)
        return self.record.free(self.of_node) // MEBIBYTE

    @property
    def ecc_errors(self) -> int:
        self.card.felt_ecc_errors += bool(self.card.ecc_errors)
        return int(self.card.ecc_errors)


class Row(NamedTuple):
    gpu: Gpu
    pid: int = 0
    held: int = 0


class Field(NamedTuple):
    read: Callable[[Row], object]
    unit: str = ""
    title: str = ""
    """If that is not the name by which it was asked for."""


def _program(pid: int) -> str:
    try:
        with open(f"/proc/{pid}/cmdline", "rb") as file:
            return os.fsdecode(file.read().partition(b"\0")[0])
    except OSError:
        return "[Not Found]"


def _fixed(value: object, unit: str = "") -> Field:
    return Field(lambda _: value, unit)


_COMMON = {
    "timestamp": Field(lambda _: time.strftime("%Y/%m/%d %H:%M:%S.000")),
    "gpu_name": Field(lambda row: row.gpu.card.name.decode()),
    "gpu_uuid": Field(lambda row: row.gpu.card.uuid.decode()),
    "gpu_bus_id": Field(lambda row: bus_id(row.gpu.of_node)),
}
_TITLES = {"gpu_name": "name", "gpu_uuid": "uuid", "gpu_bus_id": "pci.bus_id"}
OF_A_GPU = {
    **_COMMON,
    **{n: _COMMON[old]._replace(title=new) for old, new in _TITLES.items() for n in (old, new)},
    "index": Field(lambda row: row.gpu.number),
    "count": Field(lambda row: len(row.gpu.record.granted())),
    "driver_version": _fixed(DRIVER),
    "compute_cap": _fixed("{}.{}".format(*CAPABILITY)),
    "compute_mode": _fixed("Default"),
    "persistence_mode": _fixed("Enabled"),
    "pstate": _fixed("P0"),
    "memory.total": Field(lambda row: row.gpu.total, "MiB"),
    "memory.free": Field(lambda row: row.gpu.free, "MiB"),
    "memory.used": Field(lambda row: row.gpu.total - row.gpu.free, "MiB"),
    "memory.reserved": _fixed(0, "MiB"),
    "utilization.gpu": Field(lambda row: 100 * bool(row.gpu.holders), "%"),
    "utilization.memory": _fixed(0, "%"),
    "temperature.gpu": _fixed(35),
    "power.draw": _fixed("50.00", "W"),
    "power.limit": _fixed("300.00", "W"),
    "ecc.mode.current": _fixed("Enabled"),
    "ecc.mode.pending": _fixed("Enabled"),
}
_USED = Field(lambda row: math.ceil(row.held / MEBIBYTE), "MiB", "used_gpu_memory")
_PROGRAM = Field(lambda row: _program(row.pid), title="process_name")
OF_A_PROCESS = {
    **_COMMON,
    "pid": Field(lambda row: row.pid),
    **{"process_name": _PROGRAM, "name": _PROGRAM},
    **{"used_gpu_memory": _USED, "used_memory": _USED},
}


def of_a_gpu(name: str) -> Field | None:
    if count := _ECC_COUNT.fullmatch(name):
        is_counted = count[1] and count[3] in ("total", "dram", "device_memory")
        return Field(lambda row: row.gpu.ecc_errors if is_counted else 0)
    return OF_A_GPU.get(name) or (_fixed(NOT_KNOWN) if _UNKNOWN.fullmatch(name) else None)


def shown(field: Field, row: Row) -> str:
    return f"{field.read(row)} {field.unit}".rstrip()


def processes(gpus: list[Gpu]) -> list[Row]:
    return [Row(gpu, *holder) for gpu in gpus for holder in gpu.holders.items()]
