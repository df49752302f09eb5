"""Run generated jobs and clients on the cluster, and print the table of truth against verdict."""

import argparse
import contextlib
import json
import sys
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from slurmfault import Audit
from slurmfault._audit.auditor import PATIENCE
from slurmfault._check.checker import Checker
from slurmfault._site import releases
from slurmfault._trials.pool import ClusterPool
from slurmfault._trials.request import Request
from slurmfault._trials.verdicts import Grade, Trial, Verdict

from . import clients, jobs

TRUTH = "/srv/cluster/truth"
MOST_UNDECIDED = 0.1


class Outcome(NamedTuple):
    subject: object
    truth: str
    trial: Trial
    kept: float | None = None

    @property
    def is_undecided(self):
        return self.trial.verdict.grade is Grade.UNKNOWN

    @property
    def is_false(self):
        return not self.is_undecided and self.trial.verdict != self.truth


class NotingPool(ClusterPool):
    """Reads what the job has noted of itself, before its cluster is used again."""

    latest = threading.local()

    @contextlib.contextmanager
    def borrowed(self, site, fit=None):
        with super().borrowed(site, fit) as cluster:
            host = cluster.session.hosts.controller
            host.run(["sh", "-c", f"rm -rf {TRUTH} && mkdir -m 1777 {TRUTH}"])
            yield cluster
            notes = host.run(["cat", f"{TRUTH}/notes"]).stdout
            self.latest.notes = [json.loads(line) for line in notes.splitlines()]


class NotingChecker(Checker):
    def run(self, *arguments):
        run = super().run(*arguments)
        run.notes = (run.resubmission or run).notes = self.clusters.latest.notes
        return run


def new_pool():
    return NotingPool(Request(command=["sbatch"], folder=Path()), releases.choose(None))


def outcome_of_job(job, pool=None):
    """`check` is given only --result."""
    with tempfile.TemporaryDirectory() as folder:
        job.write(Path(folder))
        request = Request(
            command=["sbatch", "job.sbatch"], folder=Path(folder), results=["answer*.txt"]
        )
        with NotingChecker(request, None, clusters=pool or new_pool()) as check:
            trial = check.trial(job.fault)
    if job.no_requeue and trial.verdict.grade is not Grade.UNKNOWN:
        if trial.verdict != "failed":
            return Outcome(job, "failed", trial)
        trial = trial.resubmitted
    if not (trial.run and trial.run.target_job):
        return Outcome(job, jobs.HABITS[job.habit], trial)
    truth, kept = job.truth(trial.run.notes, trial.run.target_job.key.task or "0")
    return Outcome(job, truth, trial, kept)


def outcome_of_client(client):
    # Only a hang has to wait it out. A client that acts on a hung job must not race against that.
    is_passive = client.fault == "hang" and not client.habit.endswith("Stragglers")
    patience = 4 if client.truth == "hung" else 15 if is_passive else PATIENCE
    options = {"folder": clients.PROGRAMS, "results": clients.RESULTS, "patience": patience}
    with Audit(client.command, site=client.site, **options) as audit:
        return Outcome(client, client.truth, audit.trial(client.fault))


def table(outcomes):
    counts = Counter((each.truth, each.trial.verdict) for each in outcomes)
    truths, verdicts = ([v for v in Verdict if v in side] for side in zip(*counts, strict=True))
    rows = [["truth", *verdicts], ["---"] * (len(verdicts) + 1)]
    rows += [[truth, *(str(counts[truth, v] or "") for v in verdicts)] for truth in truths]
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    false, undecided = (sum(getattr(o, n) for o in outcomes) for n in ("is_false", "is_undecided"))
    lines.append(f"\nOf {len(outcomes)}: {false} false, {undecided} undecided.")
    if errors := sorted(abs(o.trial.kept - o.kept) for o in outcomes if o.kept and o.trial.kept):
        median, worst = errors[len(errors) // 2], errors[-1]
        lines.append(f"`kept` is off by {median:.2f} in the median, and by {worst:.2f} at most.")
    return "\n".join(lines)


def measure(draw, outcome_of, seeds, at_once):
    """Whether the target is met."""

    def shown(seed):
        outcome = outcome_of(draw(seed))
        mark = "FALSE" if outcome.is_false else "UNDECIDED" if outcome.is_undecided else "right"
        trial, more = outcome.trial, "" if mark == "right" else f" {outcome}"
        print(f"{seed} {mark} {trial.verdict}: {trial.reason}{more}", file=sys.stderr, flush=True)
        return outcome

    with ThreadPoolExecutor(at_once) as threads:
        outcomes = list(threads.map(shown, seeds))
    print(table(outcomes), end="\n\n", flush=True)
    undecided = sum(each.is_undecided for each in outcomes)
    return not any(each.is_false for each in outcomes) and undecided < MOST_UNDECIDED * len(seeds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--gray-jobs", type=int, default=60)
    parser.add_argument("--clients", type=int, default=2 * len(clients.TRUTHS))
    parser.add_argument("--seed", type=int, default=0, help="the first one")
    parser.add_argument("--at-once", type=int, default=5)
    args = parser.parse_args()
    is_met = True
    with new_pool() as pool:
        for count, draw, outcome_of in (
            (args.jobs, jobs.draw, lambda job: outcome_of_job(job, pool)),
            (args.gray_jobs, jobs.draw_gray, lambda job: outcome_of_job(job, pool)),
            (args.clients, clients.draw, outcome_of_client),
        ):
            if seeds := range(args.seed, args.seed + count):
                is_met &= measure(draw, outcome_of, seeds, args.at_once)
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
