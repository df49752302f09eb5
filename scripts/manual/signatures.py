"""The catalog of signatures, as a page."""

import re

from slurmfault._signatures.catalog import ANY, TOPICS, Advice, Signature, built_in, topic

_HEADINGS = {
    "scheduler": "Slurm ended the job, or never started it",
    "submission": "Slurm refused the job",
    "nodes": "A node was at fault",
    "resources": "The job ran out of something",
    "crashes": "A process crashed or was killed",
    "filesystem": "A filesystem failed",
    "batch": "The batch script could not do its work",
    "software": "A program could not start",
    "network": "Processes could not connect",
    "parallel": "The ranks of a parallel program failed",
    "script": "Mistakes that `--script` finds",
}
_WORDINGS_SHOWN = 3
_INTRODUCTION = """\
# Signatures

<!-- `make docs` writes this page from the catalog. -->

These are the ids that [`slurmfault diagnose`](diagnose.md) and `job.signatures` report. An id is
never renamed, but a release may make it match more.

Of the {total} log signatures, {proved} are **proved**: a [scenario](../scenarios/README.md)
makes Slurm or a real program print the message on the cluster, and tests a fix. The rest are
**seen in logs only**, since they need GPUs or a license server. A scenario with
[simulated GPUs](gpus.md) tests a fix, but its message is an imitation and proves nothing. Advice
that no scenario tests comes from public threads and Slurm's documentation.
"Unconfirmed" marks a fix that threads suggest and nobody there reported on.
"""


def page() -> str:
    entries = built_in().values()
    lines = [_INTRODUCTION.format(total=len(entries), proved=sum(e.proved for e in entries))]
    lines += ["| Signature | Symptom | Status |", "|---|---|---|"]
    lines += [f"| [{e.id}](#{e.id}) | {_escaped(e.symptom)} | {_status(e)} |" for e in entries]
    for name in (*TOPICS, "script"):
        lines += ["", f"## {_HEADINGS[name]}"]
        for entry in topic(name).values():
            lines += ["", f"### {entry.id}", "", *_section(entry)]
    return "\n".join(lines) + "\n"


def _advice(source: Signature | Advice, indent: str = "") -> list[str]:
    lines = []
    for label, items in (
        ("Likely causes", source.causes),
        ("Check", source.checks),
        ("Fixes", source.fixes),
        ("Does not help", source.non_fixes),
    ):
        if items:
            lines += [f"- **{label}**", *(f"  - {_escaped(item)}" for item in items)]
    if source.scenario:
        lines.append(f"- **Reproduce** `slurmfault reproduce {source.scenario}`")
    return [indent + line for line in lines]


def _section(entry: Signature) -> list[str]:
    lines = [f"{_escaped(entry.symptom)}.", "", *_advice(entry)]
    if entry.rules:
        phrases = entry.rules[0].phrases[:_WORDINGS_SHOWN]
        lines.append(f"- **Key words include** {', '.join(f'`{each}`' for each in phrases)}")
    if entry.follows:
        causes = "any earlier cause" if ANY in entry.follows else ", ".join(entry.follows)
        lines.append(f"- **Shown as a consequence of** {causes}")
    for advice in entry.advice:
        heading = _escaped(advice.symptom or entry.symptom)
        lines += [f"- **Special case: {heading}**", *_advice(advice, "  ")]
    return lines


def _status(entry: Signature) -> str:
    return "proved" if entry.proved else "seen in logs only"


def _escaped(text: str) -> str:
    return re.sub(r"[\\*<>|$~]|\[(?=\^)", r"\\\g<0>", text)
