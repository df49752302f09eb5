"""Run the user's job on a cluster that is as good as new."""

import contextlib
import json
import shlex
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import DeadlineExceeded, SlurmfaultError, UsageError
from slurmfault._check import results, sbatch
from slurmfault._check.fit import DEFAULT_TIME_LIMIT, Fit
from slurmfault._check.request import Request
from slurmfault._check.run import Chain, JobRun, Lane, Run, Strike, chains
from slurmfault._check.trace import Recorder
from slurmfault._cluster import evidence
from slurmfault._cluster.cluster import Cluster, cluster_of
from slurmfault._cluster.instance import Instance
from slurmfault._protocol.paths import USER, WORK
from slurmfault._protocol.requests import DropCaches
from slurmfault._protocol.requests import Run as RunProgram
from slurmfault._script import sbatch as sbatch_options
from slurmfault._site.description import LOGIN
from slurmfault._slurm.job import Job
from slurmfault._slurm.records import Record
from slurmfault._slurm.shell import Result
from slurmfault._timeline.injection import Injection
from slurmfault._timeline.session import Session
from slurmfault._timeline.timeline import Timeline

# With nothing running, a job that waits for one of these reasons will wait for ever.
_HOPELESS = ("JobHeld", "job requeued in held state", "launch failed", "BadConstraints")


@dataclass
class Setting:
    """What a trial has at hand to arm its fault, before the job is submitted."""

    cluster: Cluster
    timeline: Timeline
    recorder: Recorder
    env: dict[str, str]
    injections: list[Injection] = field(default_factory=list)
    timers: list[threading.Timer] = field(default_factory=list)
    _lanes: dict[int, Lane] = field(default_factory=dict)

    @property
    def session(self) -> Session:
        return self.timeline.session

    def lane_of(self, number: int) -> Lane | None:
        """For a trigger that has `needs_job_ids`."""
        tracker = self.session.tracker
        if number not in self._lanes and (name := tracker.id_of(number)):
            submission = tracker.job_ids().index(tracker.records(name)[0].submission)
            self._lanes[number] = Lane(submission, name.partition("_")[2])
        return self._lanes.get(number)


Arm = Callable[[Setting], object]


class Bench:
    """Lends a cluster to each run. Several threads may run at once."""

    def __init__(self, request: Request, archive: bytes, slurm: str) -> None:
        self._request = request
        self._archive = archive
        self._slurm = slurm
        self._lock = threading.Lock()
        self._idle: list[tuple[Instance, Fit]] = []
        self._busy: set[Instance] = set()
        self._is_closed = False

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            clusters = [*self._busy, *(cluster for cluster, _ in self._idle)]
            self._idle, self._busy = [], set()
        for cluster in clusters:
            _stop(cluster)

    def run(self, fit: Fit, seconds: float, arm: Arm | None = None) -> Run:
        with self._borrowed(fit) as cluster:
            self._furnish(cluster, fit)
            env = {**fit.surroundings.variables, **self._request.env}
            setting = Setting(
                cluster_of(cluster), cluster.timeline, Recorder(cluster.timeline), dict(env)
            )
            cluster.timeline.note_saves()
            if arm:
                arm(setting)
            began, run = cluster.session.journal.now(), Run()
            try:
                self._see_through(setting, run, Deadline(seconds))
            finally:
                for timer in setting.timers:
                    timer.cancel()
                    timer.join()
            run.seconds = cluster.session.journal.now() - began
            _describe(setting, run)
            if not run.hang:
                run.results, run.missing = results.collect(
                    cluster.session.hosts[LOGIN], self._request.results
                )
                if self._request.verify:
                    run.verification = self._verify(setting, self._request.verify, env)
            return run

    @contextlib.contextmanager
    def _borrowed(self, fit: Fit) -> Iterator[Instance]:
        with self._lock:
            cluster, fitted = self._idle.pop() if self._idle else (None, None)
        if cluster and fitted != fit:
            _stop(cluster)
        if not cluster or fitted != fit or not cluster.reset():
            cluster = Instance(fit.site, self._slurm)
            cluster.start()
        try:
            with self._lock:
                if self._is_closed:
                    raise UsageError("This check has ended. Use it inside its `with` block.")
                self._busy.add(cluster)
            yield cluster
        except BaseException:
            _stop(cluster)
            raise
        finally:
            with self._lock:
                self._busy.discard(cluster)
        with self._lock:
            if is_kept := not (cluster.session.needs_rebuild or self._is_closed):
                self._idle.append((cluster, fit))
        if not is_kept:
            _stop(cluster)

    def _furnish(self, cluster: Instance, fit: Fit) -> None:
        session, around = cluster.session, fit.surroundings
        program = shlex.quote(Path(sbatch.__file__).read_text(encoding="utf-8"))
        library = shlex.quote(Path(sbatch_options.__file__).read_text(encoding="utf-8"))
        own = f"{around.script(shared=False)}\nput /usr/local/bin/sbatch {program}"
        own += f"\nput {sbatch.LIBRARY}/slurmfault/_script/sbatch.py {library}"
        session.hosts.call(
            session.hosts.names[1:], RunProgram(["sh", "-c", own], Deadline().seconds)
        )
        limits = (
            f"scontrol update PartitionName={name} DefaultTime={DEFAULT_TIME_LIMIT}"
            for name in fit.site.partitions
        )
        records = f"rm -rf {sbatch.RECORDS}; mkdir -m 1777 {sbatch.RECORDS}"
        session.hosts.controller.run(["sh", "-c", "\n".join([records, *limits])])
        cluster.unpack(WORK, self._archive)
        tops = (target for link, target in around.links.items() if target.endswith(link))
        shared = f"{around.script(shared=True)}\nmkdir -p {shlex.join([WORK, *tops])}"
        session.hosts.controller.run(["sh", "-c", shared], user=USER)
        session.hosts.call(session.hosts.names, DropCaches())

    def _see_through(self, setting: Setting, run: Run, deadline: Deadline) -> None:
        cluster, tracker = setting.cluster, setting.session.tracker
        command = shlex.join(self._request.command)
        try:
            run.submit = cluster.run(command, env=setting.env, timeout=deadline.remaining)
        except DeadlineExceeded:
            run.submit = setting.session.results[-1]
            run.hang = f"The submit command had not ended after {deadline.seconds:.0f} s."
            return
        quiet: list[Record] | None = None
        for _ in tracker.watch(deadline):
            records = [record for job in tracker.job_ids() for record in tracker.records(job)]
            live = [record for record in records if not tracker.is_final(record)]
            tracker.on_wait(not live)
            # Seen twice: a job's last act may have been to submit or to release another.
            if all(record.reason.startswith(_HOPELESS) for record in live) and records == quiet:
                break
            quiet = records
        if live:
            reason = f" ({live[0].reason})" if live[0].reason else ""
            when = (
                f"after {deadline.seconds:.0f} s" if deadline.passed else "with nothing to end it"
            )
            run.hang = f"Job {live[0].id} was still {live[0].state}{reason}, {when}."

    def _verify(self, setting: Setting, command: str, env: Mapping[str, str]) -> Result:
        for injection in setting.injections:
            if setting.timeline.lifecycle_of(injection).takes_calls:
                injection.heal()
        try:
            return setting.cluster.run(command, env=env, timeout=self._request.timeout)
        except DeadlineExceeded:
            return setting.session.results[-1]


def _stop(cluster: Instance) -> None:
    with contextlib.suppress(SlurmfaultError):  # another thread may have stopped it
        cluster.stop()


def _describe(setting: Setting, run: Run) -> None:
    cluster, session = setting.cluster, setting.session
    run.events = list(setting.recorder.events)
    run.evidence = evidence.collect(session)
    listing = session.hosts.controller.run(["sh", "-c", f"cat {sbatch.RECORDS}/*"]).stdout
    submissions = [json.loads(line) for line in listing.splitlines()]
    run.submitted = [submission["words"] for submission in submissions]
    jobs = cluster.jobs()
    chain_of = chains({job.id: job.name for job in jobs}, submissions)
    run.jobs = [
        described
        for index, job in enumerate(jobs)
        for task in job.tasks or [job]
        if (described := _job_run(session, task, index, chain_of[job.id]))
    ]
    for entry in session.journal.entries():
        if entry.kind in ("trigger", "fault") and entry.job and not run.strike:
            run.strike = Strike(entry.seconds, entry.job)
    run.unfired = [repr(each) for each in setting.injections if not each.hits]
    if sbatch.EXPORT_ONLY in setting.env:
        if not any(submission["stripped"] for submission in submissions):
            run.miss = "The command did not find sbatch through PATH, so its options stayed."
    elif not any(injection.hits for injection in setting.injections):
        lifecycles = map(setting.timeline.lifecycle_of, setting.injections)
        misses = (str(each.miss) for each in lifecycles if each.miss)
        run.miss = next(misses, "The job ended without coming to the fault's moment.")


def _job_run(session: Session, job: Job, submission: int, chain: Chain) -> JobRun | None:
    attempts = job.attempts
    if not attempts:
        return None
    return JobRun(
        id=job.id,
        number=session.tracker.records(job.id)[0].number,
        lane=Lane(submission, job.id.partition("_")[2]),
        chain=chain,
        state=job.state,
        exit_code=job.exit_code,
        outputs=[attempt.output for attempt in attempts],
    )
