"""Run the user's job on a cluster that is as good as new."""

import contextlib
import copy
import functools
import inspect
import os
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping
from operator import sub

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import DeadlineExceeded
from slurmfault._check import gpus, submission
from slurmfault._check.context import Arm, TrialContext
from slurmfault._check.long_jobs import stopping
from slurmfault._check.long_jobs.clock import Jumps
from slurmfault._check.long_jobs.stopping import Stopper
from slurmfault._cluster import archives
from slurmfault._cluster.cluster import cluster_of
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
from slurmfault._slurm.shell import Result
from slurmfault._trials import results
from slurmfault._trials.pool import ClusterPool
from slurmfault._trials.recorder import Recorder
from slurmfault._trials.request import Request
from slurmfault._trials.run import Run
from slurmfault._trials.trace import saves_in

_MOST_ARGUMENTS = 1000
_WRAPPER = "/usr/local/bin/sbatch"
_CLEAN_RESULTS = "/tmp/clean-results"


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
        self.until = request.until
        self.jumps: Jumps | None = None

    def of(self, archive: bytes) -> "Runner":
        """This runner, for another copy of the folder."""
        other = copy.copy(self)
        other._archive = archive  # noqa: SLF001
        return other

    def run(
        self,
        fit: FittedSite,
        seconds: float,
        arm: Arm | None = None,
        jobs: int = 0,
        has_failed: Callable[[Run], object] | None = None,
    ) -> Run:
        """Until `jobs` jobs or array tasks have ended, each that ends earns `seconds` anew.

        A run that `has_failed` is submitted again, once its faults are over.
        """
        fit = self.jumps.suited(fit) if self.jumps else fit
        with self._clusters.borrowed(fit.site, fit) as cluster:
            run = Run(setup_problems=self._install_job_files(cluster, fit))
            env = {**fit.stand_ins.variables, **self._request.env}
            env |= stopping.LINE_BY_LINE if self.until else {}
            trial = TrialContext(
                cluster_of(cluster), cluster.timeline, Recorder(cluster.timeline), dict(env)
            )
            cluster.timeline.note_saves()
            stopper = Stopper(trial, self.until) if self.until else None
            if self.jumps:
                self.jumps.arm(trial)
            if arm:
                arm(trial)

            def submit(run: Run, first_call: int = 0) -> None:
                words = [*(stopping.LAUNCHER if stopper else ()), *self._request.command]
                with _timed(trial, run):
                    submission.submit_and_wait(trial, run, shlex.join(words), seconds, jobs)
                if stopper:
                    stopper.await_end()
                submission.describe(trial, run, first_call, stopper.killed if stopper else ())
                if not run.hang and (self.old_outputs or self._request.verify or run.unfinished):
                    _heal(trial)

            def read(run: Run, *, may_go_on: bool) -> None:
                if not run.hang:
                    if not may_go_on:
                        self._remove_old_outputs(cluster, {s.path for s in saves_in(run.events)})
                    self._read_results(cluster, run, env, is_clean=not arm)
                    run.stop = stopper.stop_of(run) if stopper else None
                if fit.site.simulate_gpus:
                    run.unsimulated = gpus.take_refusals(cluster.session.hosts, run)

            submit(run)
            read(run, may_go_on=bool(has_failed and run.unfinished))
            if has_failed and has_failed(run):
                _heal(trial)
                trial.env = dict(env)
                run.resubmission = Run(first_submission=len(trial.cluster.jobs()))
                submit(run.resubmission, len(run.submitted))
                read(run.resubmission, may_go_on=False)
            elif has_failed and run.unfinished and self.old_outputs:
                read(run, may_go_on=False)
            return run

    def _read_results(
        self, cluster: Instance, run: Run, env: Mapping[str, str], *, is_clean: bool
    ) -> None:
        hosts = cluster.session.hosts
        run.results, run.missing = results.collect(hosts[LOGIN], self._request.results)
        if is_clean:
            run.own_logs = results.own_logs(hosts[LOGIN], run) | results.unopened_logs(hosts, run)
        if self._request.verify:
            if is_clean and not self.clean_results:
                self.clean_results = results.pack(hosts[LOGIN], run.results)
            run.verification = self._verify(cluster, self._request.verify, env)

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
        submission.require(hosts.controller, f"rm -rf {records} && mkdir -m 1777 {records}")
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

    def _verify(self, cluster: Instance, command: str, env: Mapping[str, str]) -> Result:
        if self.clean_results:
            cluster.session.hosts[LOGIN].call(Unpack(_CLEAN_RESULTS, self.clean_results, USER))
            env = {**env, "SLURMFAULT_CLEAN_RESULTS": _CLEAN_RESULTS}
        try:
            return cluster_of(cluster).run(command, env=env, timeout=self._request.timeout)
        except DeadlineExceeded:
            return cluster.session.results[-1]


def _heal(trial: TrialContext) -> None:
    """End what could still strike. A lost node stays lost, as there is a spare one."""
    for injection in trial.injections:
        if trial.timeline.lifecycle_of(injection).takes_calls or not injection.fired:
            injection.heal()


@contextlib.contextmanager
def _timed(trial: TrialContext, run: Run) -> Iterator[None]:
    controller, now = trial.session.hosts.controller, trial.session.journal.now
    ticks, began = _processor_ticks(controller), now()
    yield
    run.ended = now()
    run.seconds = run.ended - began
    busy, idle = map(sub, _processor_ticks(controller), ticks)
    run.busy_share = busy / max(1, busy + idle)


def _processor_ticks(host: Host) -> tuple[int, int]:
    """The busy and the idle time of the engine's whole machine."""
    ticks = [int(word) for word in submission.require(host, "head -n 1 /proc/stat").split()[1:9]]
    return sum(ticks) - ticks[3], ticks[3]


@functools.cache
def _wrapper_archive() -> bytes:
    sources = {
        _WRAPPER[1:]: sbatch_wrapper,
        f"{sbatch_wrapper.LIBRARY[1:]}/slurmfault/_script/sbatch.py": sbatch_options,
    }
    return archives.of_texts({path: inspect.getsource(each) for path, each in sources.items()})
