"""A client's Slurm commands and Slurm's answers, beside what happened to the jobs meanwhile."""

import itertools
from collections.abc import Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from markupsafe import Markup

from slurmfault._report.markup import tag

_SHOWN_KINDS = ("log", "fault", "signal", "heal", "end", "exit")
_ROWS_AT_EACH_END = 100
_LONGEST_COMMAND = 600


class Command(NamedTuple):
    seconds: float
    text: str
    returncode: int | None
    answer: str


def repeats(commands: Sequence[Command]) -> list[tuple[Command, int]]:
    """Each command, with how often in a row it got the same answer."""
    groups = (list(group) for _, group in itertools.groupby(commands, key=lambda each: each[1:]))
    return [(group[0], len(group)) for group in groups]


def table(commands: Sequence[Command], timeline: Sequence[dict[str, Any]]) -> Markup:
    began = min((entry["seconds"] for entry in timeline if entry["kind"] == "command"), default=0)
    events = [entry for entry in timeline if entry["kind"] in _SHOWN_KINDS]
    merged: list[Any] = [*commands, *events]
    merged.sort(key=lambda each: each.seconds if isinstance(each, Command) else each["seconds"])
    rows: list[Markup] = []
    for is_command, group in itertools.groupby(merged, key=lambda each: isinstance(each, Command)):
        if is_command:
            rows += (_row(c.seconds - began, _call(c, n), None) for c, n in repeats(list(group)))
        else:
            # Slurm opens a log once for each stream.
            alike = itertools.groupby(group, itemgetter("kind", "text"))
            entries = (next(same) for _, same in alike)
            rows += (_row(entry["seconds"] - began, None, _event(entry)) for entry in entries)
    if (excess := len(rows) - 2 * _ROWS_AT_EACH_END) > 0:
        gap = tag("tr", tag("td", f"{excess} rows are left out.", colspan=3))
        rows[_ROWS_AT_EACH_END:-_ROWS_AT_EACH_END] = [gap]
    heads = ("Time", "The client's commands, and Slurm's answers", "Jobs and faults")
    return tag("table", tag("tr", (tag("th", head) for head in heads)), rows, class_="calls")


def _row(seconds: float, call: Markup | None, event: Markup | None) -> Markup:
    return tag("tr", tag("td", f"{max(0, seconds):.1f} s"), tag("td", call), tag("td", event))


def _call(command: Command, times: int) -> Markup:
    status = f"exit {command.returncode}" if command.returncode else None
    return tag(
        "div",
        tag("code", command.text[:_LONGEST_COMMAND]),
        " ",
        tag("span", status, class_="badge bad") if status else None,
        tag("span", f"{times} times", class_="badge") if times > 1 else None,
        tag("pre", command.answer.rstrip()) if command.answer.strip() else None,
    )


def _event(entry: dict[str, Any]) -> Markup:
    text = {"heal": "healed: {}", "signal": f"job {entry['job']} gets {{}}"}.get(
        entry["kind"], "{}"
    )
    is_fault = entry["kind"] in ("fault", "heal")
    return tag("span", text.format(entry["text"]), class_="cut" if is_fault else None)
