"""An audit's runs: two clean ones, and then one for each fault. Each has a new cluster."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from slurmfault._audit import judge
from slurmfault._audit.baseline import Baseline
from slurmfault._audit.history import ClientRun
from slurmfault._audit.kinds import KINDS
from slurmfault._audit.observer import Observer
from slurmfault._audit.supervisor import Supervisor
from slurmfault._base.errors import UsageError
from slurmfault._base.futures import as_done
from slurmfault._base.settings import slowdown
from slurmfault._base.validate import require_one_of, require_seconds
from slurmfault._hosts import images
from slurmfault._protocol.paths import WORK
from slurmfault._site.site import Site, with_config
from slurmfault._slurm.job import last_lines
from slurmfault._timeline.timeline import Timeline
from slurmfault._trials.folder import Folder
from slurmfault._trials.request import Request
from slurmfault._trials.subject import CannotRun, CleanRunFailed, Subject
from slurmfault._trials.verdicts import Trial, Verdict

PATIENCE = 60
# The clean runs' jobs have different ids, which shows the results that depend on those.
_FIRST_JOB_IDS: Sequence[Mapping[str, int]] = ({}, {"FirstJobId": 1001})


class ClientFailed(CleanRunFailed, UsageError):
    _exit_status = 2


class Auditor(Subject):
    NOUN = "client"
    FAULTS = KINDS

    def __init__(
        self,
        request: Request,
        slurm: str | None,
        site: Site | None = None,
        patience: float = PATIENCE,
    ) -> None:
        require_seconds("patience", patience)
        super().__init__(request, slurm)
        self.patience = patience
        self._site = request.software_on(site)
        self._folder = Folder(request)
        self._archive = self._folder.packed()
        self._baseline: Baseline | None = None

    @property
    def baseline(self) -> Baseline:
        if self._baseline is None:
            raise UsageError("This audit is not running. Use it inside its `with` block.")
        return self._baseline

    @property
    def clean(self) -> ClientRun:
        return self.baseline.runs[0]

    @property
    def adaptations(self) -> Sequence[str]:
        return self._folder.adaptations

    def trials_at_once(self) -> int:
        """They mostly wait, so they may outnumber the cores."""
        return min(2 * (os.cpu_count() or 1), 7)

    def trial(self, fault: str) -> Trial:
        require_one_of("fault", fault, KINDS)
        kind, baseline = KINDS[fault], self.baseline
        if obstacle := kind.obstacle(baseline, self._site):
            return Trial(fault=fault, verdict=Verdict.NOT_TESTED, reason=obstacle)
        try:
            with self._cluster(replace(self._site, **kind.site), kind.config) as timeline:
                supervisor = Supervisor(timeline, self.request, baseline, self.patience)
                run = supervisor.supervise(kind.script)
        except UsageError as error:  # the user's site does not allow this fault
            self.clusters.require_open()
            return Trial(fault=fault, verdict=Verdict.NOT_TESTED, reason=str(error))
        verdict, reason = judge.verdict(judge.Facts(run, baseline, slowdown()))
        return Trial(fault=fault, verdict=verdict, reason=reason, aim=kind.summary, run=run)

    def _run_cleanly(self) -> None:
        self.slurm = images.slurm_of(self._site, self.slurm)
        pool = ThreadPoolExecutor(2)
        futures = [pool.submit(self._clean_run, config) for config in _FIRST_JOB_IDS]
        pool.shutdown(wait=False)
        list(as_done(futures))
        first, second = (future.result() for future in futures)
        self._baseline = baseline = Baseline(first, second, self.request.allowed)
        self.notes = [note for note in [baseline.expected.doubt()] if note]
        if not self.request.results:
            self.notes.append(
                "Without --result, only Slurm's record of the jobs says whether the work was done."
            )
        if baseline.leaves_jobs and not baseline.is_detached:
            self.notes.append("A clean run leaves a job alive, so no trial is an orphan-job.")

    def _clean_run(self, config: Mapping[str, str | int]) -> ClientRun:
        with self._cluster(self._site, config) as timeline:
            run = Observer(timeline, self.request).observe()
        if run.incident:
            raise CannotRun(run.incident, run.incident, run)
        if problem := _problem(run):
            message = (
                f"The client cannot be audited, as it fails without any fault. {problem}\n"
                f"  The end of its output:{last_lines(run.output, 15)}"
            )
            raise ClientFailed(message, problem, run)
        return run

    @contextlib.contextmanager
    def _cluster(self, site: Site, config: Mapping[str, str | int]) -> Iterator[Timeline]:
        """A new one, so that the client's jobs get the same ids in each trial."""
        site = with_config(site, config)
        with self.clusters.borrowed(site) as cluster:
            cluster.unpack(WORK, [self._archive])
            yield cluster.timeline


def _problem(run: ClientRun) -> str:
    if run.hang:
        return f"{run.hang} Give it less work, or a longer --timeout."
    if run.returncode == 127:
        return "It exited with 127, as when a program is missing. --pip and --conda install one."
    if run.returncode:
        return f"It exited with {run.returncode}."
    if not run.tasks:
        return (
            "It submitted no job. Make it use Slurm, and leave its old output out with --exclude."
        )
    if run.missing:
        return f"No file matches --result {run.missing[0]}."
    return ""
