"""Run the user's job on a cluster that is as good as new."""

import functools
import inspect
import json
import os
import shlex
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from operator import sub

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import DeadlineExceeded, SlurmfaultError
from slurmfault._cluster import archives, evidence
from slurmfault._cluster.cluster import Cluster, cluster_of
from slurmfault._cluster.instance import Instance
from slurmfault._fitting import sbatch_wrapper
from slurmfault._fitting.site_inference import DEFAULT_TIME_LIMIT, FittedSite
from slurmfault._hosts.host import Finished, Host
from slurmfault._protocol.paths import USER, WORK
from slurmfault._protocol.requests import DropCaches, Unpack
from slurmfault._protocol.requests import Run as RunProgram
from slurmfault._script import sbatch as sbatch_options
from slurmfault._site.description import LOGIN
from slurmfault._site.keys import Tables
from slurmfault._site.site_files import SiteFiles
from slurmfault._slurm.job import Job
from slurmfault._slurm.records import Record
from slurmfault._slurm.shell import Result, Shell
from slurmfault._timeline.injection import Injection
from slurmfault._timeline.session import Session
from slurmfault._timeline.timeline import Timeline
from slurmfault._trials import results
from slurmfault._trials.pool import ClusterPool
from slurmfault._trials.recorder import Recorder
from slurmfault._trials.request import Request
from slurmfault._trials.run import WAITS_FOR_EVER, Chain, JobKey, JobRun, Run, Strike, chains
from slurmfault._trials.trace import saves_in

_MOST_ARGUMENTS = 1000
_WRAPPER = "/usr/local/bin/sbatch"
_CLEAN_RESULTS = "/tmp/clean-results"


@dataclass
class TrialContext:
    """What a trial has at hand to arm its fault, before the job is submitted."""

    cluster: Cluster
    timeline: Timeline
    recorder: Recorder
    env: dict[str, str]
    injections: list[Injection] = field(default_factory=list)
    _keys: dict[int, JobKey] = field(default_factory=dict)

    @property
    def session(self) -> Session:
        return self.timeline.session

    def key_of(self, number: int) -> JobKey | None:
        """For a trigger that has `needs_job_ids`."""
        tracker = self.session.tracker
        if number not in self._keys and (name := tracker.id_of(number)):
            submission = tracker.job_ids().index(tracker.records(name)[0].submission)
            self._keys[number] = JobKey(submission, name.partition("_")[2])
        return self._keys.get(number)


Arm = Callable[[TrialContext], object]


class _RenewedDeadline(Deadline):
    """A long array has not hung while its tasks keep ending, even on a busy machine."""

    def __init__(self, seconds: float, jobs: int) -> None:
        super().__init__(seconds)
        self._jobs, self._ended = jobs, 0

    def note_ended(self, ended: int) -> None:
        if self._ended < ended < self._jobs:
            self._ended, self._end = ended, time.monotonic() + self.seconds


class Runner:
    """Several threads may run at once."""

    def __init__(self, request: Request, archive: bytes, clusters: ClusterPool) -> None:
        self._request = request
        self._archive = archive
        self._clusters = clusters
        self.old_outputs: Collection[str] = ()
        """Files of the folder that a clean run writes. An old copy must not pass for a result."""
        self.clean_results: bytes | None = None
        """As an archive, for --verify."""

    def of(self, archive: bytes) -> "Runner":
        """This runner, for another copy of the folder."""
        other = Runner(self._request, archive, self._clusters)
        other.old_outputs, other.clean_results = self.old_outputs, self.clean_results
        return other

    def run(self, fit: FittedSite, seconds: float, arm: Arm | None = None, jobs: int = 0) -> Run:
        """Until `jobs` jobs or array tasks have ended, each that ends earns `seconds` anew."""
        with self._clusters.borrowed(fit.site, fit) as cluster:
            problems = self._install_job_files(cluster, fit)
            env = {**fit.stand_ins.variables, **self._request.env}
            trial = TrialContext(
                cluster_of(cluster), cluster.timeline, Recorder(cluster.timeline), dict(env)
            )
            cluster.timeline.note_saves()
            if arm:
                arm(trial)
            ticks = _processor_ticks(cluster.session.hosts.controller)
            began, run = cluster.session.journal.now(), Run(setup_problems=problems)
            self._submit_and_wait(trial, run, _RenewedDeadline(seconds, jobs))
            run.seconds = cluster.session.journal.now() - began
            busy, idle = map(sub, _processor_ticks(cluster.session.hosts.controller), ticks)
            run.busy_share = busy / max(1, busy + idle)
            _describe(trial, run)
            if not run.hang:
                if self.old_outputs or self._request.verify:
                    _heal(trial)
                self._remove_old_outputs(cluster, {save.path for save in saves_in(run.events)})
                run.results, run.missing = results.collect(
                    cluster.session.hosts[LOGIN], self._request.results
                )
                if not arm:
                    run.own_logs = {
                        **results.own_logs(cluster.session.hosts[LOGIN], run),
                        **results.unopened_logs(cluster.session.hosts, run),
                    }
                if self._request.verify:
                    if not (arm or self.clean_results):
                        self.clean_results = results.pack(cluster.session.hosts[LOGIN], run.results)
                    run.verification = self._verify(cluster, self._request.verify, env)
            return run

    def verifies_without_the_job(self, fit: FittedSite) -> bool:
        if not self._request.verify:
            return False
        with self._clusters.borrowed(fit.site, fit) as cluster:
            self._install_job_files(cluster, fit)
            self._remove_old_outputs(cluster, ())
            env = {**fit.stand_ins.variables, **self._request.env}
            return self._verify(cluster, self._request.verify, env).returncode == 0

    def _remove_old_outputs(self, cluster: Instance, rewritten: Collection[str]) -> None:
        old = sorted(path for path in self.old_outputs if path not in rewritten)
        for first in range(0, len(old), _MOST_ARGUMENTS):
            paths = old[first : first + _MOST_ARGUMENTS]
            cluster.session.hosts[LOGIN].run(["rm", "-f", *paths], user=USER)

    def _install_job_files(self, cluster: Instance, fit: FittedSite) -> list[str]:
        """Copy the folder, and make the stand-ins. Returns why any of those could not be made."""
        hosts, stand_ins = cluster.session.hosts, fit.stand_ins
        for name, table in Tables.of(fit.site.partitions).items():
            if "MaxTime" in table or "DefaultTime" in table:
                continue
            limit = (f"PartitionName={name}", f"DefaultTime={DEFAULT_TIME_LIMIT}")
            cluster.session.control.run("scontrol", "update", *limit)
        records = sbatch_wrapper.RECORDS
        _require(hosts.controller, f"rm -rf {records} && mkdir -m 1777 {records}")
        cluster.unpack(WORK, [self._archive])
        if own_wrapper := SiteFiles(fit.site.files).read().get(_WRAPPER):
            kept = {sbatch_wrapper.SITE_WRAPPER[1:]: os.fsdecode(own_wrapper.content)}
            hosts.call(hosts.names[1:], Unpack("/", archives.of_texts(kept), "root"))
        hosts.call(hosts.names[1:], Unpack("/", _wrapper_archive(), "root"))
        tops = (target for link, target in stand_ins.links.items() if target.endswith(link))
        shared = f"mkdir -p {shlex.join([WORK, *tops])}\n{stand_ins.script(shared=True)}"
        own = RunProgram(["sh", "-c", stand_ins.script(shared=False)], Deadline().seconds)
        printed = [Finished.of(each).stderr for each in hosts.call(hosts.names[1:], own).values()]
        printed.append(hosts.controller.run(["sh", "-c", shared], user=USER).stderr)
        hosts.call(hosts.names, DropCaches())
        complaints = dict.fromkeys("".join(printed).splitlines())
        return [f"A stand-in for the site could not be made: {line}" for line in complaints]

    def _submit_and_wait(self, trial: TrialContext, run: Run, deadline: _RenewedDeadline) -> None:
        tracker = trial.session.tracker
        shell = Shell(command=shlex.join(self._request.command), env=trial.env, user=USER)
        try:
            run.submit = trial.session.run(shell, LOGIN, deadline)
        except DeadlineExceeded:
            run.submit = trial.session.results[-1]
            run.hang = f"The submit command had not ended after {deadline.seconds:.0f} s."
            return
        quiet: list[Record] | None = None
        for _ in tracker.watch(deadline):
            records = [record for job in tracker.job_ids() for record in tracker.records(job)]
            live = [record for record in records if not tracker.is_final(record)]
            tracker.on_wait(not live)
            deadline.note_ended(len(records) - len(live))
            # Seen twice: a job's last act may have been to submit or to release another.
            if (
                all(record.reason.startswith(WAITS_FOR_EVER) for record in live)
                and records == quiet
            ):
                break
            quiet = records
            tracker.take_shortcuts(live, deadline)
        if live:
            reason = f" ({live[0].reason})" if live[0].reason else ""
            when = (
                f"after {deadline.seconds:.0f} s" if deadline.passed else "with nothing to end it"
            )
            run.hang = f"Job {live[0].id} was still {live[0].state}{reason}, {when}."

    def _verify(self, cluster: Instance, command: str, env: Mapping[str, str]) -> Result:
        if self.clean_results:
            cluster.session.hosts[LOGIN].call(Unpack(_CLEAN_RESULTS, self.clean_results, USER))
            env = {**env, "SLURMFAULT_CLEAN_RESULTS": _CLEAN_RESULTS}
        try:
            return cluster_of(cluster).run(command, env=env, timeout=self._request.timeout)
        except DeadlineExceeded:
            return cluster.session.results[-1]


def _heal(trial: TrialContext) -> None:
    for injection in trial.injections:
        if trial.timeline.lifecycle_of(injection).takes_calls:
            injection.heal()


def _processor_ticks(host: Host) -> tuple[int, int]:
    """The busy and the idle time of the engine's whole machine."""
    ticks = [int(word) for word in _require(host, "head -n 1 /proc/stat").split()[1:9]]
    return sum(ticks) - ticks[3], ticks[3]


def _require(host: Host, command: str) -> str:
    """The output of a command of the engine's own, which must not fail."""
    done = host.run(["sh", "-c", command])
    if done.returncode != 0:
        raise SlurmfaultError(f"`{command}` failed on {host.name}: {done.stderr.strip()}")
    return done.stdout


@functools.cache
def _wrapper_archive() -> bytes:
    sources = {
        _WRAPPER[1:]: sbatch_wrapper,
        f"{sbatch_wrapper.LIBRARY[1:]}/slurmfault/_script/sbatch.py": sbatch_options,
    }
    return archives.of_texts({path: inspect.getsource(each) for path, each in sources.items()})


def _describe(trial: TrialContext, run: Run) -> None:
    cluster, session = trial.cluster, trial.session
    run.events, run.spent = trial.recorder.all_events(), list(trial.recorder.spent)
    run.evidence = evidence.collect(session)
    listing = _require(
        session.hosts.controller, f"find {sbatch_wrapper.RECORDS} -type f | sort | xargs -r cat"
    )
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
        if entry.job and (
            entry.kind == "trigger" or (entry.kind == "fault" and not run.last_fault)
        ):
            run.last_fault = Strike(entry.seconds, entry.job)
            run.first_fault = run.first_fault or run.last_fault
    run.unfired = [repr(each) for each in trial.injections if not each.hits]
    run.fired = len(trial.injections) - len(run.unfired)
    if sbatch_wrapper.EXPORT_ONLY in trial.env:
        if not any(submission["stripped"] for submission in submissions):
            run.miss = "The command did not find sbatch through PATH, so its options stayed."
    elif not any(injection.hits for injection in trial.injections):
        lifecycles = map(trial.timeline.lifecycle_of, trial.injections)
        misses = (str(each.miss) for each in lifecycles if each.miss)
        run.miss = next(misses, "The job ended without coming to the fault's moment.")


def _job_run(session: Session, job: Job, submission: int, chain: Chain) -> JobRun | None:
    attempts = job.attempts
    if not attempts:
        return None
    return JobRun(
        id=job.id,
        number=session.tracker.records(job.id)[0].number,
        key=JobKey(submission, job.id.partition("_")[2]),
        chain=chain,
        state=job.state,
        exit_code=job.exit_code,
        outputs=[attempt.output for attempt in attempts],
    )
