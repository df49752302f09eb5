"""The evidence page: one file, with no script and nothing to fetch."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from markupsafe import Markup

from slurmfault._base.files import OwnKind
from slurmfault._cluster.evidence import Evidence
from slurmfault._report import commands
from slurmfault._report.chart import chart
from slurmfault._report.markup import tag
from slurmfault._signatures import findings_in
from slurmfault._signatures.findings import Finding
from slurmfault._slurm.journal import Entry

FILE = OwnKind(
    "page", rb'(?s)<!doctype html>.*\n<meta name="generator" content="slurmfault evidence,'
)

_HEAD = """<meta charset="utf-8">
<meta name="generator" content="slurmfault evidence, schema 1">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
"""
_TONES = {"failed": "bad", "error": "bad", "passed": "good"}
_LINES_AT_EACH_END = 150
_LINES_AROUND_A_MATCH = 10
_LONGEST_LINE = 2000
_MOST_ENTRIES = 400
_MOST_COMMANDS = 20


@dataclass(frozen=True)
class Case:
    """One trial, or one test."""

    name: str
    outcome: str
    summary: str
    evidence: Evidence | None = None
    details: Mapping[str, str] = field(default_factory=dict)
    calls: Sequence[commands.Command] = ()
    tone: str = ""
    """Of a trial: good, unknown or bad."""


@dataclass(frozen=True, kw_only=True)
class Page:
    title: str
    columns: tuple[str, str, str]
    cases: Sequence[Case]
    notes: Sequence[str] = ()
    adaptations: Sequence[str] = ()


def write(page: Page, path: Path) -> None:
    FILE.write(path, render(page).encode(errors="replace"))


def render(page: Page) -> str:
    style = Markup(Path(__file__).with_name("page.css").read_text(encoding="utf-8"))
    head = tag("head", Markup(_HEAD), tag("title", page.title), tag("style", style))
    counts = Counter(case.outcome for case in page.cases)
    examples = {case.outcome: case for case in page.cases}
    rows = (
        tag(
            "tr",
            tag("td", tag("a", case.name, href=f"#case-{number}")),
            tag("td", _badge(case)),
            tag("td", case.summary),
        )
        for number, case in enumerate(page.cases, 1)
    )
    body = tag(
        "body",
        tag("h1", page.title),
        tag("p", (_badge(examples[name], f"{n} {name}") for name, n in counts.items())),
        (tag("p", note, class_="note") for note in page.notes),
        tag("table", tag("tr", (tag("th", name) for name in page.columns)), rows),
        _folded("How the site was made to fit", page.adaptations),
        (_section(number, case) for number, case in enumerate(page.cases, 1)),
    )
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"


def _tone(case: Case) -> str:
    return case.tone or _TONES.get(case.outcome, "neutral")


def _badge(case: Case, text: str | None = None) -> Markup:
    return tag("span", text or case.outcome, class_=f"badge {_tone(case)}")


def _folded(summary: str, lines: Sequence[str]) -> Markup | None:
    return tag("details", tag("summary", summary), tag("pre", "\n".join(lines))) if lines else None


def _section(number: int, case: Case) -> Markup:
    details = [(tag("dt", label), tag("dd", text)) for label, text in case.details.items()]
    return tag(
        "section",
        tag("h2", case.name, " ", _badge(case)),
        tag("p", case.summary),
        tag("dl", details) if details else None,
        _evidence(case.evidence, case) if case.evidence else None,
        id=f"case-{number}",
    )


def _evidence(evidence: Evidence, case: Case) -> Iterator[Markup | None]:
    is_bad = _tone(case) == "bad"
    if evidence.get("fidelity") == "simulated":
        yield tag("p", "Fidelity: simulated. The GPUs and their messages are imitations.")
    yield chart(evidence)
    if case.calls:
        table = commands.table(case.calls, evidence["timeline"])
        yield tag("details", tag("summary", "Slurm commands"), table, open="" if is_bad else None)
    for job in evidence["jobs"]:
        for number, attempt in enumerate(job["attempts"], 1):
            where = f"job {job['id']} ({job['name']}), attempt {number}"
            heading = f"{where} on {','.join(attempt['nodes'])}: {attempt['state']}"
            yield _log(heading, attempt["output"], is_open=is_bad and len(evidence["jobs"]) < 4)
    if evidence["jobs_left_out"]:
        yield tag("p", f"{evidence['jobs_left_out']} more jobs are left out.")
    for result in evidence["commands"][-_MOST_COMMANDS:]:
        heading = f"$ {result['command'][:200]} (exit {result['returncode']})"
        is_open = is_bad and bool(result["returncode"])
        yield _log(heading, result["stdout"] + result["stderr"], is_open=is_open)
    entries = [entry for entry in evidence["timeline"] if entry["kind"] != "save"]
    lines = [str(Entry(**entry)) for entry in entries[:_MOST_ENTRIES]]
    timers = (f"{t['name']}={t['seconds']} ({t['stock']})" for t in evidence["shortened_timers"])
    lines.append(f"Slurm {evidence['slurm']}. Shortened timers (stock): {', '.join(timers)}")
    yield _folded("Shortcuts past Slurm's timers", evidence.get("shortcuts", ())[:_MOST_ENTRIES])
    yield _folded("Every event", lines)


def _log(heading: str, text: str, *, is_open: bool) -> Markup:
    causes = findings_in(text)
    findings = [finding for cause in causes for finding in (cause, *cause.consequences)]
    names = [tag("code", finding.signature) for finding in findings]
    advice = (tag("li", tag("code", c.signature), f" {c.symptom}.") for c in causes)
    return tag(
        "details",
        tag("summary", heading, names),
        tag("pre", _lines(text, findings), class_="log") if text else tag("p", "(nothing)"),
        tag("ul", advice) if causes else None,
        open="" if is_open else None,
    )


def _lines(text: str, findings: Sequence[Finding]) -> Iterator[Markup]:
    lines = re.split(r"\r?\n" if "\n" in text else r"\r", text.removesuffix("\n"))
    matched = {finding.line: finding.signature for finding in findings}
    excerpts = {finding.excerpt: finding.signature for finding in findings}
    is_skipping = False
    for number, line in enumerate(lines, 1):
        is_near_an_end = min(number, len(lines) - number) <= _LINES_AT_EACH_END
        if is_near_an_end or any(abs(number - n) <= _LINES_AROUND_A_MATCH for n in matched):
            signature = matched.get(number) or excerpts.get(line.strip())
            shown = line.replace("\r", "\n")[-_LONGEST_LINE:]
            name = "mark" if signature else "span"
            yield tag(name, shown, "\n", title=signature, **{"data-line": number})
            is_skipping = False
        elif not is_skipping:
            yield tag("em", "lines left out\n")
            is_skipping = True
