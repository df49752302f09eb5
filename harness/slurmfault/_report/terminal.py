"""A test's evidence as plain text."""

import re

from slurmfault._base.text import for_terminal
from slurmfault._cluster.evidence import Evidence
from slurmfault._slurm.job import last_lines
from slurmfault._slurm.journal import Entry

_MOST_JOBS = 6
_MOST_COMMANDS = 4
_MOST_ENTRIES = 60
_MOST_SHORTCUTS = 10


def jobs(evidence: Evidence, *, lines: int = 20) -> str:
    """Each job's state and the end of each attempt's log, then what commands printed."""
    parts = []
    for job in evidence["jobs"][:_MOST_JOBS]:
        details = [job["state"], job["reason"]]
        if job["exit_code"] is not None:
            details.append(f"exit code {job['exit_code']}")
        parts.append(f"job {job['id']} ({job['name']}): {', '.join(filter(None, details))}")
        for number, attempt in enumerate(job["attempts"], 1):
            found = f" [{', '.join(attempt['signatures'])}]" if attempt["signatures"] else ""
            heading = f"  attempt {number} on {','.join(attempt['nodes'])}: {attempt['state']}"
            parts.append(heading + found + last_lines(attempt["output"], lines))
    if more := len(evidence["jobs"][_MOST_JOBS:]) + evidence["jobs_left_out"]:
        parts.append(f"and {more} more jobs")
    for result in evidence["commands"][-_MOST_COMMANDS:]:
        printed = result["stdout"] + result["stderr"]
        if result["returncode"] or not re.fullmatch(r"(Submitted batch job \d+\n)?", printed):
            status = "did not end" if result["returncode"] == -1 else f"exit {result['returncode']}"
            parts.append(f"$ {result['command'][:200]}  ({status}){last_lines(printed, lines)}")
    return for_terminal("\n".join(parts)) or "no job was submitted"


def timeline(evidence: Evidence) -> str:
    lines = [str(Entry(**entry)) for entry in evidence["timeline"]]
    if (excess := len(lines) - _MOST_ENTRIES) > 0:
        lines[_MOST_ENTRIES // 2 : -_MOST_ENTRIES // 2] = [f"({excess} entries left out)"]
    timers = (
        f"{t['name']}={t['seconds']} (stock {t['stock']})" for t in evidence["shortened_timers"]
    )
    lines.append(f"Slurm {evidence['slurm']}, with shortened timers: {', '.join(timers) or 'none'}")
    lines += (f"Shortcut: {text}" for text in evidence.get("shortcuts", ())[:_MOST_SHORTCUTS])
    return for_terminal("\n".join(lines))
