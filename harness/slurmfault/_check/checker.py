"""A job on a site that is made to fit it, with its clean runs."""

import copy
import functools
import os
import shlex
import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from slurmfault._base import progress
from slurmfault._base.errors import UsageError
from slurmfault._base.settings import slowdown
from slurmfault._base.validate import require_one_of
from slurmfault._check import judge
from slurmfault._check.aiming.baseline import Baseline
from slurmfault._check.aiming.profile import Profile
from slurmfault._check.fixing import requeueing
from slurmfault._check.kinds import KINDS, interruption_for
from slurmfault._check.runner import Arm, Runner
from slurmfault._check.trials import Trials
from slurmfault._check.work.experiment import Laboratory
from slurmfault._check.work.sides import Use
from slurmfault._fitting import directives, remedies
from slurmfault._fitting.habits import STEP_TOO_LARGE
from slurmfault._fitting.site_inference import SiteInference
from slurmfault._hosts import images
from slurmfault._protocol.paths import WORK
from slurmfault._script import shell
from slurmfault._site.keys import Settings
from slurmfault._site.site import Site
from slurmfault._slurm.job import last_lines
from slurmfault._timeline import schedule as schedules
from slurmfault._timeline.schedule import Step
from slurmfault._trials.expectation import Expectation
from slurmfault._trials.folder import Folder
from slurmfault._trials.paths import shown
from slurmfault._trials.pool import ClusterPool
from slurmfault._trials.request import Request
from slurmfault._trials.run import Run
from slurmfault._trials.subject import CleanRunFailed, Subject
from slurmfault._trials.trace import LOAD, saves_in
from slurmfault._trials.verdicts import Trial

_MOST_AT_ONCE = 5
_MOST_FITTINGS = 6
# Slurm takes about 20 s to miss a node and to start its job again.
_RECOVERY_SECONDS = 60


class Checker(Subject):
    NOUN = "job"
    FAULTS = KINDS

    def __init__(
        self,
        request: Request,
        slurm: str | None,
        site: Site | None = None,
        edited: Mapping[str, str] | None = None,
        clusters: ClusterPool | None = None,
    ) -> None:
        """`edited` has other texts for some of the scripts."""
        super().__init__(request, slurm, clusters)
        self._site = site
        self.folder = Folder(request, offers_data=True).with_scripts(edited or {})
        self._inference = SiteInference(request, self.folder, site)
        self.fit = self._inference.fit()
        self._runner = Runner(request, directives.packed(self.folder), self.clusters)
        self._known: Trials | None = None
        self._original_results: bytes | None = None

    @property
    def trials(self) -> Trials:
        if self._known is None:
            raise UsageError("The check has no baseline. Use it inside `with Check(...) as c:`.")
        return replace(self._known, run=self.run)

    @property
    def baseline(self) -> Baseline:
        return self.trials.baseline

    @property
    def clean(self) -> Run:
        return self.baseline.run

    @property
    def adaptations(self) -> Sequence[str]:
        return self.fit.adaptations

    def trials_at_once(self) -> int:
        return trials_at_once(self.clean.busy_share)

    def trial(self, fault: str | Iterable[Step]) -> Trial:
        """Run the job under a fault that is named as for `--faults`, or under a schedule."""
        if isinstance(fault, str):
            require_one_of("fault", fault, KINDS)
            return self.trials.named(fault)
        if not (steps := schedules.checked(fault)):
            raise UsageError("A schedule needs at least one (fault, trigger) pair.")
        return self.trials.scheduled(steps)

    def run(self, arm: Arm, faults: int = 1) -> Run:
        """Run the job with time for that many faults, and do not judge it."""
        # The clean run's time was measured, so it needs no stretching for a slow machine.
        seconds = (2 + faults) * self.clean.seconds / slowdown() + faults * _RECOVERY_SECONDS
        return self._runner.run(self.fit, seconds, arm, len(self.clean.jobs))

    def rewritten(self, edited: Mapping[str, str]) -> "Checker":
        """A new check of other texts of some scripts, which --verify compares with this one."""
        other = Checker(self.request, self.slurm, self._site, edited, self.clusters)
        other._original_results = self._runner.clean_results
        return other

    def with_scripts(self, edited: Mapping[str, str]) -> "Checker":
        """This check, with its baseline and its clusters, for other texts of some scripts."""
        other = copy.copy(self)
        other.folder = self.folder.with_scripts(edited)
        other._runner = self._runner.of(directives.packed(other.folder))  # noqa: SLF001
        return other

    def with_settings(self, **settings: str) -> "Checker":
        """This check, with its baseline and its clusters, on a site with another slurm.conf."""
        other, site = copy.copy(self), self.fit.site
        config = dict(Settings(site.config.items()) | settings)
        other.fit = replace(self.fit, site=replace(site, config=config))
        return other

    def accepts(self, run: Run) -> bool:
        """Whether a run has the results of this job's clean runs."""
        return not self.trials.observe(run).wrong

    def _run_cleanly(self) -> None:
        first, second = self._two_clean_runs()
        copied = {f"{WORK}/{name}" for name in self.folder.names}
        first_saves, saves = ({save.path for save in saves_in(r.events)} for r in (first, second))
        self._runner.old_outputs = copied & first_saves & saves
        observe = functools.partial(
            judge.observe,
            expected=Expectation(first, second, self.request.allowed),
            trusts_verify=not self._runner.verifies_without_the_job(self.fit),
        )
        own_code = map(requeueing.without_library, self.folder.sources.values())
        source = shell.without_comment_lines("\n".join(own_code))
        profile, lock, seen = Profile(first, second), threading.Lock(), list[Use | None]()

        def restart() -> Use | None:
            with lock:
                seen[:] = seen or [self.trials.restart()]
                return seen[0]

        baseline = Baseline(second, profile, [*self.request.env], self.slurm, source, restart)
        laboratory = Laboratory(first, second, profile, self.request.progress)
        self._known = Trials(
            baseline, laboratory, observe, self.run, interruption_for(self.fit.site)
        )
        self.notes = [*second.setup_problems, *self._notes(second)]
        self.notes += _old_state(second, self._runner.old_outputs)

    def _two_clean_runs(self) -> tuple[Run, Run]:
        """The site is made to fit anew after each run that shows more of what the job needs."""
        for note in self._inference.size_notes():  # now, and not only after the long wait
            progress.say(note)
        self.slurm = images.slurm_of(self.fit.site, self.slurm)
        for _ in range(_MOST_FITTINGS):
            self._runner.clean_results = self._original_results
            first = self._runner.run(self.fit, self.request.timeout)
            log = "\n".join(first.logs().values())
            has_failed = (_problem_of(first) and not first.hang) or STEP_TOO_LARGE in log
            self._inference.learn(first.submitted, log if has_failed else "")
            before, self.fit = self.fit, self._inference.fit()
            if self.fit == before or first.hang:
                break
        second = first if _problem_of(first) else self._runner.run(self.fit, self.request.timeout)
        if problem := _problem_of(second):
            if second is not first:
                problem = f"It is flaky: it passed once, and then not again. {problem}"
            end = last_lines(telling_log(second), 15)
            raise CleanRunFailed(
                f"The job fails without any fault. {problem}{end}", problem, second
            )
        return first, second

    def _notes(self, clean: Run) -> list[str]:
        request, trials = self.request, self.trials
        notes = [
            f"The job passed, although the command {name} was not found. "
            + remedies.for_command(name)
            for name in remedies.missing_commands("\n".join(clean.logs().values()))[:5]
        ]
        if not request.results and not request.verify:
            notes.append(
                f"Without --result or --verify there is nothing to compare. {_written(clean)}"
            )
        elif doubt := trials.observe(clean).doubt:
            notes.append(doubt)
        if request.verify and not self._runner.clean_results:
            notes.append("The results exceed 256 MB, so --verify gets no copy of the clean ones.")
        work = trials.baseline.profile.job.work
        if request.progress and not trials.laboratory.gauge(work).has_progress:
            notes.append(f"No line of the job's logs matches {request.progress!r}.")
        return notes


def trials_at_once(busy_share: float) -> int:
    """One for each core, or as many as fit if the job mostly waits."""
    fitting = int(1 / max(busy_share, 1 / _MOST_AT_ONCE))
    return min(max(os.cpu_count() or 1, fitting), _MOST_AT_ONCE)


def telling_log(run: Run) -> str:
    """Of a clean run that failed."""
    logs = (log for log in run.logs().values() if log.strip())
    failed = [job.outputs[-1] for job in run.unfinished if job.outputs[-1].strip()]
    own = (f"{log.rstrip()}\n(from {name})" for name, log in run.own_logs.items())
    return "".join(failed[:1]) + next(own, "") or next(logs, "")


def _problem_of(run: Run) -> str:
    """What is wrong with a run that had no fault."""
    if run.hang:
        return f"{run.hang} Shorten the job (--env), or allow it longer (--timeout)."
    if run.submit and run.submit.returncode:
        return f"The submit command exits with {run.submit.returncode}."
    if problem := judge.failure(run):
        return problem
    if run.missing:
        return f"It completed, but left no {run.missing[0]}. {_written(run)}"
    if rejection := judge.rejection(run):
        return f"It completed, but {rejection}."
    return ""


def _written(run: Run) -> str:
    names = list(dict.fromkeys(shown(save.path) for save in reversed(saves_in(run.events))))
    return f"It wrote {', '.join(names[:5])}." if names else "It wrote no file."


def _old_state(baseline: Run, old_outputs: Collection[str]) -> list[str]:
    first_use: dict[str, str] = {}
    for event in baseline.events:
        first_use.setdefault(event.target or event.path, event.op)
    return [
        f"The job read the {name} that was in the folder, and then replaced it. If that is a "
        f"checkpoint of an earlier run, add --exclude={shlex.quote(name)}"
        for name in [shown(path) for path in sorted(old_outputs) if first_use.get(path) == LOAD][:3]
    ]
