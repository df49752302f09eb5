"""A run's timeline: one row for each job, with its attempts, faults, signals and saves."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from markupsafe import Markup

from slurmfault._cluster.evidence import Evidence
from slurmfault._report.markup import tag

Entry = dict[str, Any]

_MARKS = {"save": "save", "hit": "failed call", "signal": "signal", "fault": "fault"}
_MOST_MARKS = 300
_MOST_TICKS = 10


def chart(evidence: Evidence) -> Markup | None:
    entries = evidence["timeline"]
    if not entries:
        return None
    began = min((e["seconds"] for e in entries if e["kind"] != "armed"), default=0)
    entries = [{**entry, "seconds": entry["seconds"] - began} for entry in entries]
    _date_faults(entries)
    span = max(*(entry["seconds"] for entry in entries), 0.1) * 1.02
    numbers = {job["number"] for job in evidence["jobs"]}
    rows = []
    for job in evidence["jobs"]:
        own = [entry for entry in entries if entry["job"] == job["number"]]
        rows.append(_row(f"job {job['id']}", [*_bars(job, own, span), *_marks(own, span)]))
    if elsewhere := _marks([entry for entry in entries if entry["job"] not in numbers], span):
        rows.append(_row("cluster", elsewhere))
    legend = (tag("span", tag("i", class_=f"mark {kind}"), name) for kind, name in _MARKS.items())
    return tag("figure", rows, _axis(span), tag("figcaption", legend), class_="chart")


def _date_faults(entries: Sequence[Entry]) -> None:
    """Show a fault at its trigger. Its job is paused from then until the fault is in force."""
    triggered = {}
    for entry in entries:
        if entry["kind"] == "trigger":
            triggered[entry["job"]] = entry["seconds"]
        elif entry["kind"] == "fault":
            entry["seconds"] = triggered.pop(entry["job"], entry["seconds"])
        elif entry["kind"] == "heal":
            triggered.clear()


def _row(label: str, content: Sequence[Markup], kind: str = "track") -> Markup:
    return tag("div", tag("span", label), tag("div", content, class_=kind), class_="row")


def _bars(job: dict[str, Any], entries: Sequence[Entry], span: float) -> Iterator[Markup]:
    """An attempt lasts from Slurm's opening of its log to Slurm's record of its end."""
    ends = [entry["seconds"] for entry in entries if entry["kind"] == "end"]
    opens = [entry["seconds"] for entry in entries if entry["kind"] == "log"]
    earliest = 0.0
    for index, attempt in enumerate(job["attempts"]):
        end = ends[index] if index < len(ends) else span
        start = next((seconds for seconds in opens if earliest <= seconds <= end), earliest)
        label = f"{','.join(attempt['nodes'])} {attempt['state']}"
        yield tag(
            "div",
            label,
            class_="attempt " + ("good" if attempt["state"] == "COMPLETED" else "cut"),
            style=f"left:{start / span:.2%};width:{(end - start) / span:.2%}",
            title=f"attempt {index + 1} on {label}, from {start:.1f} s to {end:.1f} s",
        )
        earliest = end


def _marks(entries: Sequence[Entry], span: float) -> list[Markup]:
    marks = []
    for kind in _MARKS:
        chosen = [entry for entry in entries if entry["kind"] == kind]
        for entry in chosen[:: len(chosen) // _MOST_MARKS + 1]:
            marks.append(
                tag(
                    "i",
                    tag("b", entry["text"]) if kind == "signal" else None,
                    class_=f"mark {kind}",
                    style=f"left:{entry['seconds'] / span:.2%}",
                    title=f"{entry['seconds']:.2f} s: {entry['text']}",
                )
            )
    return marks


def _axis(span: float) -> Markup:
    steps = (base * 10.0**power for power in itertools.count(-2) for base in (1, 2, 5))
    step = next(step for step in steps if span / step <= _MOST_TICKS)
    ticks = [
        tag("span", f"{index * step:g} s", style=f"left:{index * step / span:.2%}")
        for index in range(int(0.95 * span / step) + 1)  # a label at the edge would overflow
    ]
    return _row("", ticks, "axis")
