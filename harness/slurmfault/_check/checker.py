"""A job, its baseline and its trials."""

import copy
import re
import shlex
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial

from slurmfault._base import progress
from slurmfault._base.errors import SlurmfaultError, UsageError
from slurmfault._base.settings import slowdown
from slurmfault._base.validate import require_one_of
from slurmfault._check import advice, remedies, verdicts
from slurmfault._check.aiming import time_limit
from slurmfault._check.aiming.baseline import Baseline, Plan, Untestable
from slurmfault._check.aiming.injection_points import BaselineProfile
from slurmfault._check.fixing import requeueing
from slurmfault._check.kinds import KINDS, Kind
from slurmfault._check.restart_detection import steps_in
from slurmfault._check.verdicts import TrialRecord
from slurmfault._hosts import images
from slurmfault._protocol.paths import WORK
from slurmfault._script import shell
from slurmfault._site import releases
from slurmfault._site.keys import Settings
from slurmfault._slurm.job import last_lines
from slurmfault._timeline import schedule as schedules
from slurmfault._timeline.schedule import Step
from slurmfault._trials.comparison import Leeway
from slurmfault._trials.fitting.script_scan import STEP_TOO_LARGE
from slurmfault._trials.fitting.site_inference import SiteInference
from slurmfault._trials.fitting.stand_ins import shown
from slurmfault._trials.folder import Folder
from slurmfault._trials.pool import ClusterPool
from slurmfault._trials.request import Request
from slurmfault._trials.results import Expectation
from slurmfault._trials.run import Run
from slurmfault._trials.runner import Arm, Runner, TrialContext
from slurmfault._trials.trace import LOAD, saves_in

_MOST_FITTINGS = 6
# Slurm takes about 20 s to miss a node and to start its job again.
_RECOVERY_SECONDS = 60


class BaselineFailed(SlurmfaultError):
    """The job does not work even without a fault."""

    _exit_status = 1

    def __init__(self, reason: str, run: Run) -> None:
        logs = [log for log in run.logs().values() if log.strip()]
        failed = [job.outputs[-1] for job in run.unfinished if job.outputs[-1].strip()]
        self.reason, self.run = reason, run
        own = (f"{log.rstrip()}\n(from {name})" for name, log in run.own_logs.items())
        self.log = "".join(failed[:1]) + next(own, "") or next(iter(logs), "")
        super().__init__(f"The job fails without any fault. {reason}{last_lines(self.log, 15)}")


class Checker:
    """Entering a `with` block runs the baseline. Several threads may then run trials at once."""

    def __init__(
        self,
        request: Request,
        slurm: str | None,
        edited: Mapping[str, str] | None = None,
        clusters: ClusterPool | None = None,
    ) -> None:
        """`edited` has other texts for some of the scripts, and `clusters` are another check's."""
        self.request = request
        self.slurm = releases.choose(slurm)
        self.folder = Folder(self.request, edited, offers_data=True)
        self._inference = SiteInference(self.request, self.folder)
        self.fit = self._inference.fit()
        self.clusters = clusters or ClusterPool(self.request, self.slurm)
        self._runner = Runner(self.request, self.folder.archive, self.clusters)
        self.notes: list[str] = []
        self._known: tuple[Baseline, Expectation] | None = None

    def __enter__(self) -> "Checker":
        self.clusters.__enter__()
        try:
            self._run_baseline()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.clusters.__exit__()

    def trial(self, fault: str | Iterable[Step]) -> TrialRecord:
        """Run the job under a fault that is named as for `--faults`, or under a schedule."""
        if not isinstance(fault, str):
            return self._scheduled(schedules.checked(fault))
        require_one_of("fault", fault, KINDS)
        try:
            trial = self._tried(fault, KINDS[fault].plan(self.baseline), KINDS[fault])
        except Untestable as why:
            return TrialRecord(fault=fault, verdict="not-tested", reason=str(why))
        return self._time_limit_reconsidered(trial) if fault == "time-limit" else trial

    def run(self, arm: Arm, faults: int = 1) -> Run:
        """Run the job with time for that many faults, and do not judge it."""
        baseline = self.baseline.run
        # The baseline's time was measured, so it needs no stretching for a slow machine.
        seconds = (2 + faults) * baseline.seconds / slowdown() + faults * _RECOVERY_SECONDS
        return self._runner.run(self.fit, seconds, arm, len(baseline.jobs))

    def with_scripts(self, edited: Mapping[str, str]) -> "Checker":
        """This check, with its baseline and its clusters, for other texts of some scripts."""
        other = copy.copy(self)
        other.folder = Folder(self.request, edited, offers_data=True)
        other._runner = self._runner.of(other.folder.archive)  # noqa: SLF001
        return other

    def with_settings(self, **settings: str) -> "Checker":
        """This check, with its baseline and its clusters, on a site with another slurm.conf."""
        other, site = copy.copy(self), self.fit.site
        config = dict(Settings(site.config.items()) | settings)
        other.fit = replace(self.fit, site=replace(site, config=config))
        return other

    def accepts(self, run: Run) -> bool:
        """Whether a run has the results of this job's clean runs."""
        assert self._known
        return self._known[1].is_verified(run) or not self._known[1].differences(run)

    @property
    def baseline(self) -> Baseline:
        if self._known is None:
            raise UsageError("The check has no baseline. Use it inside `with Check(...) as c:`.")
        return self._known[0]

    def _run_baseline(self) -> None:
        for note in self._inference.size_notes():  # now, and not only after the long wait
            progress.say(note)
        self.slurm = images.slurm_of(self.fit.site, self.slurm)
        for _ in range(_MOST_FITTINGS):
            first = self._runner.run(self.fit, self.request.timeout)
            log = "\n".join(first.logs().values())
            has_failed = (_problem_of(first) and not first.hang) or STEP_TOO_LARGE in log
            self._inference.learn(first.submitted, log * bool(has_failed))
            before, self.fit = self.fit, self._inference.fit()
            if self.fit == before or first.hang:
                break
        second = first if _problem_of(first) else self._runner.run(self.fit, self.request.timeout)
        if problem := _problem_of(second):
            if second is not first:
                problem = f"It is flaky: it passed once, and then not again. {problem}"
            raise BaselineFailed(problem, second)
        expected = Expectation(first, second, Leeway(self.request.tolerance, self.request.ignore))
        copied = {f"{WORK}/{name}" for name in self.folder.names}
        first_saves, saves = ({save.path for save in saves_in(r.events)} for r in (first, second))
        self._runner.old_outputs = copied & first_saves & saves
        expected.trusts_verify = not self._runner.verifies_without_the_job(self.fit)
        own_code = map(requeueing.without_library, self.folder.sources.values())
        source = shell.without_comment_lines("\n".join(own_code))
        baseline = Baseline(
            second, BaselineProfile(first, second), [*self.request.env], self.slurm, source
        )
        self._known = baseline, expected
        self.notes = [*second.setup_problems, *_notes(self.request, second, expected)]
        self.notes += _old_state(second, self._runner.old_outputs)

    def _scheduled(self, steps: list[Step]) -> TrialRecord:
        if not steps:
            raise UsageError("A schedule needs at least one (fault, trigger) pair.")

        def arm(trial: TrialContext) -> None:
            inject = partial(trial.cluster.inject, required=False)
            trial.injections += schedules.inject_in_turn(steps, inject)

        trial = self._tried(schedules.describe(steps), Plan("", arm), None, faults=len(steps))
        if trial.run and trial.run.unfired and trial.verdict not in verdicts.BAD:
            reason = f"{trial.run.unfired[0]} never fired."
            return replace(trial, verdict="not-tested", reason=reason, mitigation=None)
        return trial

    def _tried(self, name: str, plan: Plan, kind: Kind | None, faults: int = 1) -> TrialRecord:
        baseline, run = self.baseline.run, self.run(plan.arm, faults)
        assert self._known
        verdict, reason = verdicts.judge(
            run, baseline, self._known[1], self.request.progress, kills=bool(kind and kind.kills)
        )
        is_flaky = verdicts.is_flaky(run, self._known[1])
        return TrialRecord(
            fault=name,
            verdict=verdict,
            reason=reason,
            mitigation=advice.AGAINST_FLAKINESS
            if is_flaky
            else advice.mitigation(verdict, name, run, self.baseline),
            findings=verdicts.findings_of(run) if verdict in verdicts.BAD else (),
            aim=plan.aim,
            run=run,
        )

    def _time_limit_reconsidered(self, trial: TrialRecord) -> TrialRecord:
        def was_outrun(tried: TrialRecord) -> bool:
            is_good = tried.verdict not in verdicts.BAD
            return is_good and bool(tried.run and time_limit.was_outrun(tried.run, self.baseline))

        if was_outrun(trial):
            trial = self._tried(
                trial.fault, time_limit.plan_early_limit(self.baseline), KINDS[trial.fault]
            )
        has_timed_out = trial.run and any(job.state == "TIMEOUT" for job in trial.run.jobs)
        if was_outrun(trial):
            reason = "The job finished between the warning and the limit. Make it run longer."
        elif (
            trial.verdict == "failed" and has_timed_out and time_limit.has_own_timer(self.baseline)
        ):
            reason = (
                "The job stops itself with a timer that the cluster's clock does not move. "
                "Set that timer to a few seconds, and the clean runs will go through it."
            )
        else:
            return trial
        return replace(trial, verdict="not-tested", reason=reason, mitigation=None, findings=())


def _problem_of(run: Run) -> str:
    """What is wrong with a run that had no fault."""
    if run.hang:
        return f"{run.hang} Shorten the job (--env), or allow it longer (--timeout)."
    if run.submit and run.submit.returncode:
        return f"The submit command exits with {run.submit.returncode}."
    if problem := verdicts.failure(run):
        return problem
    if run.missing:
        return f"It completed, but left no {run.missing[0]}. {_written(run)}"
    if rejection := verdicts.rejection(run):
        return f"It completed, but {rejection}."
    return ""


def _written(run: Run) -> str:
    names = list(dict.fromkeys(shown(save.path) for save in reversed(saves_in(run.events))))
    return f"It wrote {', '.join(names[:5])}." if names else "It wrote no file."


def _notes(request: Request, baseline: Run, expected: Expectation) -> list[str]:
    notes = [
        f"The job passed, although the command {name} was not found. {remedies.for_command(name)}"
        for name in remedies.missing_commands("\n".join(baseline.logs().values()))[:5]
    ]
    if (request.results or request.verify) and not (
        expected.is_whole or expected.is_verified(baseline)
    ):
        notes.append(expected.why_unverified())
    if not request.results and not request.verify:
        notes.append(
            f"Without --result or --verify there is nothing to compare. {_written(baseline)}"
        )
    if request.progress and not steps_in(baseline.logs().values(), re.compile(request.progress)):
        notes.append(
            f"No line of the job's log matches {request.progress!r}, so its saves alone tell "
            "whether work was redone."
        )
    return notes


def _old_state(baseline: Run, old_outputs: Collection[str]) -> list[str]:
    first_use: dict[str, str] = {}
    for event in baseline.events:
        first_use.setdefault(event.target or event.path, event.op)
    return [
        f"The job read the {name} that was in the folder, and then replaced it. If that is a "
        f"checkpoint of an earlier run, add --exclude={shlex.quote(name)}"
        for name in [shown(path) for path in sorted(old_outputs) if first_use.get(path) == LOAD][:3]
    ]
