"""The reports for people. Scripts cut them up, so the labels and columns are the usual ones."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator

from slurmfault_gpus.record import CUDA, DRIVER, bus_id
from slurmfault_gpus.smi.fields import OF_A_GPU, OF_A_PROCESS, Gpu, Row, processes, shown

_WIDTHS = (41, 24, 22)
_RULE = f"+{'-' * 89}+"


def _of(gpu: Gpu, name: str) -> str:
    return shown(OF_A_GPU[name], Row(gpu))


def _cells(*texts: str) -> str:
    cells = (text[: width - 2].rjust(width - 2) for text, width in zip(texts, _WIDTHS))
    return f"| {' | '.join(cells)} |"


def listing(gpus: list[Gpu]) -> Iterator[str]:
    for gpu in gpus:
        yield f"GPU {gpu.number}: {_of(gpu, 'name')} (UUID: {_of(gpu, 'uuid')})"


def table(gpus: list[Gpu]) -> Iterator[str]:
    versions = (
        f"NVIDIA-SMI {DRIVER} (simulated)     Driver Version: {DRIVER}     CUDA Version: {CUDA}"
    )
    yield from (time.asctime(), _RULE, f"| {versions:87} |", _RULE)
    yield _cells(f"GPU  {'Name':21}Persistence-M", "Bus-Id          Disp.A", "Volatile Uncorr. ECC")
    yield _cells(f"Fan  Temp   Perf{'Pwr:Usage/Cap':>23}", "Memory-Usage", "GPU-Util  Compute M.")
    yield f"|{'+'.join('=' * width for width in _WIDTHS)}|"
    for gpu in gpus:
        name = f"{gpu.number:3}  {_of(gpu, 'name'):31.31} On"
        yield _cells(name, f"{bus_id(gpu.of_node)} Off", str(gpu.ecc_errors))
        memory = f"{gpu.total - gpu.free}MiB / {gpu.total:6}MiB"
        busy = _of(gpu, "utilization.gpu").replace(" ", "")
        yield _cells(f"N/A   35C    P0{'50W /  300W':>24}", memory, f"{busy}      Default")
        yield _RULE
    lines = [
        f"{row.gpu.number:4}   N/A  N/A {row.pid:15}      C   "
        f"{shown(OF_A_PROCESS['name'], row)[-36:]:36}{OF_A_PROCESS['used_memory'].read(row):7}MiB"
        for row in processes(gpus)
    ]
    heads = f" GPU   GI   CI{'PID':>17}   Type   {'Process name':36}GPU Memory"
    yield from ("", _RULE, f"| {'Processes:':87} |", f"| {heads:87} |", f"|{'=' * 89}|")
    yield from (f"| {line:87} |" for line in lines or [" No running processes found"])
    yield _RULE


def _entry(depth: int, label: str, value: object = None) -> str:
    start = "    " * depth + label
    return start if value is None else f"{start:42}: {value}"


def details(gpus: list[Gpu], sections: Collection[str]) -> Iterator[str]:
    """Without `sections`, all of them."""

    def wants(name: str) -> bool:
        return name in sections or not sections

    yield from ("", "==============NVSMI LOG==============", "")
    yield _entry(0, "Timestamp", time.asctime())
    yield from (_entry(0, "Driver Version", DRIVER), _entry(0, "CUDA Version", CUDA), "")
    yield _entry(0, "Attached GPUs", len(gpus))
    for gpu in gpus:
        yield f"GPU {bus_id(gpu.of_node)}"
        if not sections:
            yield _entry(1, "Product Name", _of(gpu, "name"))
            yield _entry(1, "GPU UUID", _of(gpu, "uuid"))
            yield _entry(1, "Minor Number", gpu.of_node)
        if wants("MEMORY"):
            yield _entry(1, "FB Memory Usage")
            for part in ("Total", "Reserved", "Used", "Free"):
                yield _entry(2, part, _of(gpu, f"memory.{part.lower()}"))
        if wants("UTILIZATION"):
            yield from (_entry(1, "Utilization"), _entry(2, "Gpu", _of(gpu, "utilization.gpu")))
        if wants("ECC"):
            yield _entry(1, "ECC Errors")
            for counter in ("Volatile", "Aggregate"):
                yield from (_entry(2, counter), _entry(3, "DRAM Correctable", 0))
                yield _entry(3, "DRAM Uncorrectable", gpu.ecc_errors)
        if wants("PIDS"):
            yield _entry(1, "Processes", None if gpu.holders else "None")
            for row in processes([gpu]):
                yield _entry(2, "Process ID", row.pid)
                yield _entry(3, "Name", shown(OF_A_PROCESS["name"], row))
                yield _entry(3, "Used GPU Memory", shown(OF_A_PROCESS["used_memory"], row))
        yield ""


def topology(gpus: list[Gpu]) -> Iterator[str]:
    yield "".join(f"\tGPU{gpu.number}" for gpu in gpus)
    for gpu in gpus:
        yield "\t".join([f"GPU{gpu.number}", *(" X " if gpu == each else "PHB" for each in gpus)])
