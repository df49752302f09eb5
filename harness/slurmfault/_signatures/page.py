"""The catalog as a page: `python -m slurmfault._signatures.page > docs/signatures.md`."""

import re

from slurmfault._signatures.catalog import ANY, TOPICS, Signature, built_in, topic

_HEADINGS = {
    "scheduler": "Slurm ended the job, or never started it",
    "submission": "Slurm refused the job",
    "resources": "The job ran out of something",
    "filesystem": "A filesystem failed",
    "software": "A program could not start",
    "network": "Processes could not connect",
    "script": "Mistakes that `--script` finds",
}
_WORDINGS_SHOWN = 3
_INTRODUCTION = """\
# Signatures

<!-- Generated from the catalog: python -m slurmfault._signatures.page > docs/signatures.md -->

These are the ids that [`slurmfault diagnose`](diagnose.md) and `job.signatures` report. An id is
never renamed, but a release may make it match more.

Of the {total} log signatures, {proved} are **proved**: a test makes Slurm or a real program print
the message on the cluster. The rest are **seen in logs only**. The mark is about the message,
not the advice. Advice comes from public threads and Slurm's documentation, and only a scenario
tests it. "Unconfirmed" marks a fix that threads suggest and nobody there reported on.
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


def _section(entry: Signature) -> list[str]:
    lines = [f"{_escaped(entry.symptom)}.", ""]
    for label, items in (
        ("Likely causes", entry.causes),
        ("Check", entry.checks),
        ("Fixes", entry.fixes),
        ("Does not help", entry.non_fixes),
    ):
        if items:
            lines += [f"- **{label}**", *(f"  - {_escaped(item)}" for item in items)]
    if entry.rules:
        phrases = entry.rules[0].phrases[:_WORDINGS_SHOWN]
        lines.append(f"- **Key words include** {', '.join(f'`{each}`' for each in phrases)}")
    if entry.follows:
        causes = "any earlier cause" if ANY in entry.follows else ", ".join(entry.follows)
        lines.append(f"- **Shown as a consequence of** {causes}")
    if entry.scenario:
        lines.append(f"- **Reproduce** `slurmfault reproduce {entry.scenario}`")
    return lines


def _status(entry: Signature) -> str:
    return "proved" if entry.proved else "seen in logs only"


def _escaped(text: str) -> str:
    return re.sub(r"[\\*<>|$~]", r"\\\g<0>", text)


if __name__ == "__main__":
    print(page(), end="")
