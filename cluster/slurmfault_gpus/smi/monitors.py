"""`pmon` and `dmon`: two lines of heads, and a line for each process or GPU."""

from __future__ import annotations

import os

from slurmfault_gpus.smi.fields import OF_A_GPU, OF_A_PROCESS, Gpu, Row, processes

# A column is its name, its unit, and the field that fills it or a fixed text.
_USE = (("sm", "%", "utilization.gpu"), ("mem", "%", "0"), ("enc", "%", "0"), ("dec", "%", "0"))
_OF_A_PROCESS = {"u": _USE, "m": (("fb", "MB", "used_memory"),)}
_OF_A_GPU = {
    "p": (("pwr", "W", "50"), ("gtemp", "C", "temperature.gpu"), ("mtemp", "C", "-")),
    "u": _USE,
    "c": (("mclk", "MHz", "-"), ("pclk", "MHz", "-")),
    "m": (("fb", "MB", "memory.used"), ("bar1", "MB", "0")),
}


def _value(name: str, row: Row) -> object:
    field = OF_A_GPU.get(name) or OF_A_PROCESS.get(name)
    return field.read(row) if field else name


def _lines(columns: list[tuple[str, str, str]], rows: list[list[object]]) -> list[str]:
    heads = [["# gpu", *(each[0] for each in columns)], ["# Idx", *(each[1] for each in columns)]]
    return [" ".join([f"{row[0]:>5}", *(f"{cell:>7}" for cell in row[1:])]) for row in heads + rows]


def _of_processes(gpus: list[Gpu], selected: str) -> list[str]:
    chosen = [column for letter in selected or "u" for column in _OF_A_PROCESS.get(letter, ())]
    columns = [("pid", "#", "pid"), ("type", "C/G", "C"), *chosen, ("command", "name", "")]
    rows: list[list[object]] = []
    for gpu in gpus:
        for row in processes([gpu]):
            program = os.path.basename(str(_value("process_name", row)))
            rows.append([gpu.number, *(_value(each[2], row) for each in columns[:-1]), program])
        if not gpu.holders:
            rows.append([gpu.number, *"-" * len(columns)])
    return _lines(columns, rows)


def _of_gpus(gpus: list[Gpu], selected: str) -> list[str]:
    columns = [column for letter in selected or "puc" for column in _OF_A_GPU.get(letter, ())]
    rows = [[gpu.number, *(_value(each[2], Row(gpu)) for each in columns)] for gpu in gpus]
    return _lines(columns, rows)


BY_NAME = {"pmon": _of_processes, "dmon": _of_gpus}
