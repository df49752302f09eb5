"""An audit's runs: two clean ones, and then one for each fault. Each has a new cluster."""

import contextlib
import dataclasses
import threading
from collections.abc import Iterator
from concurrent.futures import Executor

from slurmfault._audit.baseline import Baseline
from slurmfault._audit.history import ClientRun
from slurmfault._audit.kinds import KINDS
from slurmfault._audit.supervisor import Supervisor
from slurmfault._audit.verdicts import Trial, judge
from slurmfault._base.errors import SlurmfaultError, UsageError
from slurmfault._base.futures import as_done
from slurmfault._base.settings import slowdown
from slurmfault._base.validate import require_one_of, require_seconds
from slurmfault._cluster.instance import Instance
from slurmfault._hosts import images
from slurmfault._protocol.paths import WORK
from slurmfault._site import defaults, releases
from slurmfault._site.keys import Settings
from slurmfault._site.site import Site
from slurmfault._slurm.job import last_lines
from slurmfault._trials.comparison import Leeway
from slurmfault._trials.fitting.stand_ins import shown
from slurmfault._trials.folder import Folder
from slurmfault._trials.request import Request

PATIENCE = 60


class Auditor:
    """Several threads may run trials at once."""

    def __init__(self, request: Request, patience: float, slurm: str | None) -> None:
        require_seconds("patience", patience)
        self.request = request
        self.patience = patience
        self.slurm = releases.choose(slurm)
        site = defaults.site()
        self._site = dataclasses.replace(
            site, pip=[*site.pip, *request.pip], conda=[*site.conda, *request.conda]
        )
        self.folder = Folder(request)
        self._baseline: Baseline | None = None
        self._lock = threading.Lock()
        self._clusters: set[Instance] = set()
        self._is_closed = False

    @property
    def baseline(self) -> Baseline:
        if self._baseline is None or self._is_closed:
            raise UsageError("This audit is not running. Use it inside its `with` block.")
        return self._baseline

    def run_cleanly(self, pool: Executor, times: int = 2) -> Baseline:
        """Raises `UsageError` for a client that does not work even so.

        One run is enough only for a client whose results and jobs are known never to vary.
        """
        self._is_closed = False
        self.slurm = images.slurm_of(self._site, self.slurm)
        runs = list(as_done([pool.submit(self._clean_run) for _ in range(times)]))
        self._baseline = Baseline(
            runs[0], runs[-1], Leeway(self.request.tolerance, self.request.ignore)
        )
        return self._baseline

    def trial(self, fault: str) -> Trial:
        require_one_of("fault", fault, KINDS)
        kind, baseline = KINDS[fault], self.baseline
        if obstacle := kind.obstacle(baseline, self._site):
            return Trial(fault=fault, verdict="not-tested", reason=obstacle)
        config = dict(Settings(self._site.config.items()) | kind.config)
        try:
            site = dataclasses.replace(self._site, config=config, **kind.site)
            with self._cluster(site) as cluster:
                supervisor = Supervisor(cluster.timeline, self.request, baseline, self.patience)
                run = supervisor.supervise(kind.script)
        except UsageError as error:  # the user's site does not allow this fault
            if self._is_closed:
                raise
            return Trial(fault=fault, verdict="not-tested", reason=str(error))
        verdict, reason = judge(run, baseline, slowdown())
        return Trial(fault=fault, verdict=verdict, reason=reason, run=run)

    def notes(self, baseline: Baseline) -> list[str]:
        """What limits the verdicts."""
        notes = []
        if not self.request.results:
            notes.append(
                "Without --result, only Slurm's record of the jobs says whether the work was done."
            )
        if unstable := baseline.expected.unstable:
            notes.append(
                f"Two clean runs gave a different {shown(unstable[0])}, so it counts only whether "
                "that file is there. --ignore and --tolerance narrow the comparison."
            )
        if baseline.leaves_jobs:
            notes.append("A clean run leaves a job alive, so no trial is judged an orphan-job.")
        return notes

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            clusters = list(self._clusters)
        for cluster in clusters:
            _stop(cluster)

    def _clean_run(self) -> ClientRun:
        with self._cluster(self._site) as cluster:
            run = Supervisor(cluster.timeline, self.request, None, 0).supervise(Supervisor.start)
        if problem := _problem(run):
            raise UsageError(
                f"The client cannot be audited, as it fails without any fault. {problem}\n"
                f"  The end of its output:{last_lines(run.output, 15)}"
            )
        return run

    @contextlib.contextmanager
    def _cluster(self, site: Site) -> Iterator[Instance]:
        cluster = Instance(site, self.slurm)
        cluster.start()
        try:
            with self._lock:
                if self._is_closed:
                    raise UsageError("This audit has ended.")
                self._clusters.add(cluster)
            cluster.unpack(WORK, self.folder.archive)
            yield cluster
        finally:
            with self._lock:
                self._clusters.discard(cluster)
            _stop(cluster)


def _problem(run: ClientRun) -> str:
    if run.miss:
        return run.miss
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


def _stop(cluster: Instance) -> None:
    with contextlib.suppress(SlurmfaultError):  # another thread may have stopped it
        cluster.stop()
