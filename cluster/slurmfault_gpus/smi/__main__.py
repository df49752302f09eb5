"""The command line, with the exit statuses that the real program's manual gives."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import re
import signal
import sys
import time
from collections.abc import Iterator
from typing import Callable

from slurmfault_gpus.record import Record, bus_id, note_refusal
from slurmfault_gpus.smi import fields, monitors, reports
from slurmfault_gpus.smi.fields import Field, Gpu, Row

_BAD_ARGUMENT, _NOT_AVAILABLE, _NOT_FOUND, _GPU_IS_LOST = 2, 3, 6, 15


def _parser() -> argparse.ArgumentParser:
    summary = "slurmfault's stand-in, for simulated GPUs"
    parser = argparse.ArgumentParser("nvidia-smi", description=summary, allow_abbrev=False)
    parser.add_argument("-L", "--list-gpus", action="store_true")
    parser.add_argument("-q", "--query", action="store_true")
    parser.add_argument("-d", "--display", default="")
    parser.add_argument("-i", "--id", default="")
    parser.add_argument("--query-gpu")
    parser.add_argument("--query-compute-apps")
    parser.add_argument("--format", default="csv")
    parser.add_argument("-f", "--filename")
    parser.add_argument("-l", "--loop", type=float, nargs="?", const=5, default=0)
    parser.add_argument("-lms", "--loop-ms", type=float, default=0)
    return parser


def _monitor_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("nvidia-smi", allow_abbrev=False)
    parser.add_argument("monitor", choices=monitors.BY_NAME)
    parser.add_argument("-i", "--id", default="")
    parser.add_argument("-c", "--count", type=int)
    parser.add_argument("-d", "--delay", type=float, default=1)
    parser.add_argument("-s", "--select", default="")
    parser.add_argument("-f", "--filename")
    return parser


def _words(text: str) -> list[str]:
    return re.findall(r"[^,\s]+", text)


def _csv(
    asked: str, find: Callable[[str], Field | None], rows: list[Row], options: list[str]
) -> Iterator[str]:
    columns = []
    for name in _words(asked):
        if not (field := find(name)):
            print(f'Field "{name}" is not a valid field to query.\n')
            sys.exit(_BAD_ARGUMENT)
        columns.append(field._replace(title=field.title or name))
    if "noheader" not in options:
        yield ", ".join(f"{c.title} [{c.unit}]" if c.unit else c.title for c in columns)
    for row in rows:
        if "nounits" in options:
            yield ", ".join(str(column.read(row)) for column in columns)
        else:
            yield ", ".join(fields.shown(column, row) for column in columns)


def _chosen(record: Record, asked: str) -> list[Gpu]:
    gpus = [Gpu(record, *numbers) for numbers in enumerate(record.granted())]
    by_name = {
        name: gpu
        for gpu in gpus
        for name in (str(gpu.number), gpu.card.uuid.decode(), bus_id(gpu.of_node))
    }
    if not gpus or set(_words(asked)) - by_name.keys():
        print("No devices were found")
        sys.exit(_NOT_FOUND)
    return [by_name[name] for name in _words(asked)] or gpus


def _reachable(gpus: list[Gpu]) -> list[Gpu]:
    for gpu in (gpu for gpu in gpus if gpu.card.lost):
        gpu.card.felt_lost += 1
        print(
            f"Unable to determine the device handle for GPU{bus_id(gpu.of_node)[4:]}: "
            "GPU is lost.  Reboot the system to recover this GPU"
        )
    return [gpu for gpu in gpus if not gpu.card.lost]


def _monitor(args: argparse.Namespace, gpus: list[Gpu]) -> int:
    for turn in itertools.islice(itertools.count(), args.count):
        time.sleep(args.delay if turn else 0)
        if _reachable(gpus) != gpus:
            return _GPU_IS_LOST
        lines = monitors.BY_NAME[args.monitor](gpus, args.select)
        print(*lines[2 if turn else 0 :], sep="\n", flush=True)
    return 0


def _show(args: argparse.Namespace, asked: list[Gpu], options: list[str], is_topology: bool) -> int:
    gpus = _reachable(asked)
    if args.query_gpu:
        lines = _csv(args.query_gpu, fields.of_a_gpu, [*map(Row, gpus)], options)
    elif args.query_compute_apps:
        rows = fields.processes(gpus)
        lines = _csv(args.query_compute_apps, fields.OF_A_PROCESS.get, rows, options)
    elif args.query:
        lines = reports.details(gpus, _words(args.display.upper()))
    elif is_topology:
        lines = reports.topology(gpus)
    else:
        lines = (reports.listing if args.list_gpus else reports.table)(gpus)
    for line in lines if gpus else ():
        print(line)
    sys.stdout.flush()
    return 0 if gpus == asked else _GPU_IS_LOST


def main() -> int:
    for number in (signal.SIGPIPE, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)
    is_monitor = bool(monitors.BY_NAME.keys() & sys.argv[1:2])
    args, others = (_monitor_parser if is_monitor else _parser)().parse_known_args()
    if others not in ([], ["topo", "-m"], ["topo", "--matrix"]):
        print(note_refusal(f"nvidia-smi {' '.join(others)}"), file=sys.stderr)
        return _NOT_AVAILABLE
    gpus = _chosen(Record(), args.id)
    with open(args.filename or 1, "w") as file, contextlib.redirect_stdout(file):
        if is_monitor:
            return _monitor(args, gpus)
        options = _words(args.format)
        status = _show(args, gpus, options, bool(others))
        while interval := args.loop or args.loop_ms / 1000:
            time.sleep(interval)
            _show(args, gpus, [*options, "noheader"], bool(others))
    return status


sys.exit(main())
