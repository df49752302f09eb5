"""What a test leaves to be read: its jobs, its commands, its timeline and the daemons' logs."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from slurmfault._protocol.requests import ReadDaemonLogs
from slurmfault._signatures import site_signatures_in
from slurmfault._slurm.job import all_jobs
from slurmfault._timeline.session import Session

Evidence = dict[str, Any]

_MOST_TASKS = 50
_KEPT_OF_EACH_END = 100_000


def _abridged(text: str) -> str:
    excess = len(text) - 2 * _KEPT_OF_EACH_END
    if excess <= 0:
        return text
    gap = f"\n[slurmfault: {excess} characters left out]\n"
    return text[:_KEPT_OF_EACH_END] + gap + text[-_KEPT_OF_EACH_END:]


def collect(session: Session) -> Evidence:
    """Plain data of bounded size. docs/writing-a-test.md describes it, as evidence.json."""
    jobs = [task for job in all_jobs(session.tracker) for task in job.tasks or [job]]
    tracker = session.tracker
    if len(jobs) > _MOST_TASKS:
        jobs.sort(key=lambda job: tracker.records(job.id)[0].state == "COMPLETED")
    return {
        "schema": 1,
        "slurm": session.description.release.name,
        "fidelity": "simulated" if session.description.site.simulate_gpus else None,
        "shortened_timers": [timer._asdict() for timer in session.description.shortened_timers],
        "shortcuts": [e.text for e in session.journal.entries() if e.kind == "shortcut"],
        "jobs": [
            {
                "id": job.id,
                "number": tracker.records(job.id)[0].number,
                "name": job.name,
                "state": job.state,
                "reason": job.reason,
                "exit_code": job.exit_code,
                "attempts": [
                    {
                        "state": attempt.state,
                        "nodes": list(attempt.nodes),
                        "signatures": list(attempt.signatures),
                        "output": _abridged(attempt.output),
                    }
                    for attempt in job.attempts
                ],
            }
            for job in jobs[:_MOST_TASKS]
        ],
        "jobs_left_out": max(0, len(jobs) - _MOST_TASKS),
        "commands": [dataclasses.asdict(result) for result in session.all_results()],
        "timeline": [dataclasses.asdict(entry) for entry in session.journal.entries()],
    }


def signatures_printed(session: Session) -> set[str]:
    """From output alone, unlike `Attempt.signatures`."""
    outputs = [f"{result.stdout}\n{result.stderr}" for result in session.all_results()]
    outputs += [attempt.output for job in all_jobs(session.tracker) for attempt in job.attempts]
    return {name for output in outputs for name in site_signatures_in(output)}


def save(session: Session, evidence: Evidence, folder: Path) -> None:
    """No name here comes from inside the cluster unchecked, so no job can steer a write."""
    hosts = session.hosts
    files = {
        "evidence.json": json.dumps(evidence, indent=1),
        "timeline.txt": "".join(f"{entry}\n" for entry in session.journal.entries()),
    }
    for job in all_jobs(session.tracker):
        for task in (job.tasks or [job])[:_MOST_TASKS]:
            for number, attempt in enumerate(task.attempts, 1):
                files[f"job-{task.id}-attempt-{number}.log"] = attempt.output
    daemons = set[str]()
    for host, reply in hosts.call(hosts.names, ReadDaemonLogs()).items():
        files |= {f"{host}-{name}.log": text for name, text in reply.logs.items() if text}
        daemons.update(reply.logs)
    folder.mkdir(parents=True, exist_ok=True)
    for earlier in folder.glob("*.log"):
        if earlier.match("job-*-attempt-*.log") or earlier.stem.partition("-")[2] in daemons:
            earlier.unlink()
    for name, text in files.items():
        (folder / Path(name).name).write_text(text, encoding="utf-8", errors="replace")
