"""A job, its baseline and its trials."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from slurmfault._base.errors import SlurmfaultError, UsageError
from slurmfault._base.validate import require_one_of
from slurmfault._check import time_limit, trials, verdicts
from slurmfault._check.bench import Bench, Setting
from slurmfault._check.fit import Fitter
from slurmfault._check.folder import Folder
from slurmfault._check.moments import Course
from slurmfault._check.redone import steps_in
from slurmfault._check.request import Request, StrPath, submission_of
from slurmfault._check.results import Expectation
from slurmfault._check.run import Run
from slurmfault._check.surroundings import shown
from slurmfault._check.target import Plan, Target, Untestable
from slurmfault._check.trace import saves_in
from slurmfault._check.trials import KINDS, Kind
from slurmfault._check.verdicts import Trial
from slurmfault._site import releases
from slurmfault._slurm.job import last_lines
from slurmfault._timeline import schedule as schedules
from slurmfault._timeline.schedule import Step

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
        self.log = next(iter(failed + logs), "")
        super().__init__(f"The job fails without any fault. {reason}{last_lines(self.log, 15)}")


class Check:
    """A job script on a site that is made to fit it. Entering a `with` block runs its baseline.

    `job` is a batch script, or the words of a command that submits one. The other arguments are
    those of `slurmfault check`, which docs/check.md describes.
    """

    def __init__(
        self,
        job: StrPath | Sequence[str],
        *,
        folder: StrPath | None = None,
        results: Sequence[str] = (),
        progress: str | None = None,
        verify: str | None = None,
        env: Mapping[str, str] | None = None,
        pip: Sequence[str] = (),
        conda: Sequence[str] = (),
        paths: Mapping[str, str] | None = None,
        exclude: Sequence[str] = (),
        timeout: float = 600,
        slurm: str | None = None,
    ) -> None:
        if isinstance(job, str | os.PathLike):
            command, root = submission_of(job, folder)
        elif not (command := list(job)):
            raise UsageError("Give a batch script, or a command that submits one.")
        else:
            root = Path(os.path.abspath(folder or "."))
        self._request = Request(
            command=command,
            folder=root,
            results=results,
            progress=progress,
            verify=verify,
            env=dict(env or {}),
            pip=pip,
            conda=conda,
            paths=dict(paths or {}),
            exclude=exclude,
            timeout=timeout,
        )
        self._slurm = releases.choose(slurm)
        self._folder = Folder(self._request)
        self._fitter = Fitter(self._request, self._folder)
        self._fit = self._fitter.fit()
        self._bench = Bench(self._request, self._folder.archive, self._slurm)
        self._notes: list[str] = []
        self._known: tuple[Target, Expectation] | None = None

    def __enter__(self) -> "Check":
        try:
            self._run_baseline()
        except BaseException:
            self._bench.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._bench.close()

    def trial(self, fault: str | Iterable[Step]) -> Trial:
        """Run the job under a fault that is named as for `--faults`, or under a schedule."""
        if not isinstance(fault, str):
            return self._scheduled(schedules.checked(fault))
        require_one_of("fault", fault, KINDS)
        try:
            trial = self._tried(fault, KINDS[fault].plan(self._target), KINDS[fault])
        except Untestable as why:
            return Trial(fault=fault, verdict="not-tested", reason=str(why))
        return self._time_limit_reconsidered(trial) if fault == "time-limit" else trial

    @property
    def _target(self) -> Target:
        if self._known is None:
            raise UsageError("The check has no baseline. Use it inside `with Check(...) as c:`.")
        return self._known[0]

    def _run_baseline(self) -> None:
        for _ in range(_MOST_FITTINGS):
            first = self._bench.run(self._fit, self._request.timeout)
            has_failed = _problem_of(first) and not first.hang
            self._fitter.learn(first.submitted, "\n".join(first.logs().values()) * bool(has_failed))
            before, self._fit = self._fit, self._fitter.fit()
            if self._fit == before or first.hang:
                break
        second = first if _problem_of(first) else self._bench.run(self._fit, self._request.timeout)
        if problem := _problem_of(second):
            raise BaselineFailed(problem, second)
        expected = Expectation(first, second)
        source = re.sub(r"(?m)^\s*#.*", "", "\n".join(self._folder.sources.values()))
        target = Target(second, Course(first, second), [*self._request.env], self._slurm, source)
        self._known = target, expected
        self._notes = _notes(self._request, second, expected)

    def _scheduled(self, steps: list[Step]) -> Trial:
        if not steps:
            raise UsageError("A schedule needs at least one (fault, trigger) pair.")

        def arm(setting: Setting) -> None:
            inject = partial(setting.cluster.inject, required=False)
            setting.injections += schedules.inject_in_turn(steps, inject)

        trial = self._tried(schedules.describe(steps), Plan("", arm), None, faults=len(steps))
        if trial._run and trial._run.unfired and trial.verdict not in verdicts.BAD:
            reason = f"{trial._run.unfired[0]} never fired."
            return replace(trial, verdict="not-tested", reason=reason, mitigation=None)
        return trial

    def _tried(self, name: str, plan: Plan, kind: Kind | None, faults: int = 1) -> Trial:
        baseline = self._target.baseline
        seconds = (2 + faults) * baseline.seconds + faults * _RECOVERY_SECONDS
        run = self._bench.run(self._fit, seconds, plan.arm)
        assert self._known
        verdict, reason = verdicts.judge(
            run, baseline, self._known[1], self._request.progress, kills=bool(kind and kind.kills)
        )
        return Trial(
            fault=name,
            verdict=verdict,
            reason=reason,
            mitigation=trials.mitigation(verdict, kind),
            findings=verdicts.findings_of(run) if verdict in verdicts.BAD else (),
            _aim=plan.aim,
            _run=run,
        )

    def _time_limit_reconsidered(self, trial: Trial) -> Trial:
        def was_outrun(tried: Trial) -> bool:
            is_good = tried.verdict not in verdicts.BAD
            return is_good and bool(tried._run and time_limit.was_outrun(tried._run, self._target))

        if was_outrun(trial):
            trial = self._tried(
                trial.fault, time_limit.plan_in_haste(self._target), KINDS[trial.fault]
            )
        if was_outrun(trial):
            reason = "The job finished between the warning and the limit. Make it run longer."
        elif trial.verdict == "failed" and time_limit.has_own_timer(self._target):
            reason = "The job stops itself with a timer that the cluster's clock does not move."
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
    notes = []
    if expected.unstable and not request.verify:
        notes.append(
            f"Two clean runs gave a different {shown(expected.unstable[0])}, so results cannot be "
            "compared. Give --verify COMMAND, which exits with 0 if a result is right."
        )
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
