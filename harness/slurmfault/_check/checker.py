"""A job on a site that is made to fit it, with its clean runs."""

import copy
import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from slurmfault._base import progress
from slurmfault._base.errors import UsageError
from slurmfault._base.settings import slowdown
from slurmfault._base.validate import require_one_of
from slurmfault._check import gpus, judge
from slurmfault._check.aiming.baseline import Baseline
from slurmfault._check.aiming.profile import Profile
from slurmfault._check.clean_runs import old_state, opening, problem_of, telling_log, written
from slurmfault._check.context import Arm
from slurmfault._check.crashes.trial import in_each_state
from slurmfault._check.fixing import requeueing
from slurmfault._check.kinds import KINDS, interruption_for
from slurmfault._check.long_jobs import shortening, stopping
from slurmfault._check.long_jobs.clock import Jumps
from slurmfault._check.long_jobs.course import course_of
from slurmfault._check.runner import Runner
from slurmfault._check.trials import Trials
from slurmfault._check.work.experiment import Laboratory
from slurmfault._fitting import directives, remedies
from slurmfault._fitting.habits import STEP_TOO_LARGE
from slurmfault._fitting.site_inference import SiteInference
from slurmfault._hosts import images
from slurmfault._protocol.paths import WORK
from slurmfault._script import shell
from slurmfault._site.site import Site, with_config
from slurmfault._slurm.job import last_lines
from slurmfault._timeline import schedule as schedules
from slurmfault._timeline.schedule import Step
from slurmfault._trials.expectation import Expectation
from slurmfault._trials.folder import Folder
from slurmfault._trials.pool import ClusterPool
from slurmfault._trials.request import Request
from slurmfault._trials.run import Run
from slurmfault._trials.subject import CannotRun, CleanRunFailed, Subject
from slurmfault._trials.trace import saves_in
from slurmfault._trials.verdicts import Trial, Verdict
from slurmfault.faults._gpus import GpuFault

_MOST_AT_ONCE = 5
_MOST_FITTINGS = 7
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
        self._moved: list[str] = []

    @property
    def trials(self) -> Trials:
        if self._known is None:
            raise UsageError("The check has no baseline. Use it inside `with Check(...) as c:`.")
        return self._known

    @property
    def baseline(self) -> Baseline:
        return self.trials.baseline

    @property
    def clean(self) -> Run:
        return self.baseline.run

    @property
    def adaptations(self) -> Sequence[str]:
        return [*self.fit.adaptations, *self._moved]

    def offer_gpus(self) -> None:
        """From the first clean run on, simulate those that the job asks for."""
        self._inference.offers_gpus = True
        self.fit = self._inference.fit()

    def lacks_gpus_for(self, fault: str | Sequence[Step]) -> bool:
        if isinstance(fault, str):
            is_of_gpus = KINDS[fault].needs_gpus
        else:
            is_of_gpus = any(isinstance(each, GpuFault) for each, _ in fault)
        return is_of_gpus and self._inference.needs_gpus and not self.fit.site.simulate_gpus

    def trials_at_once(self) -> int:
        return self.trials.at_once

    def trial(self, fault: str | Iterable[Step]) -> Trial:
        """Run the job under a fault that is named as for `--faults`, or under a schedule."""
        given, trials = checked(fault), self.trials
        if not isinstance(given, str):
            return trials.scheduled(given)
        return in_each_state(trials, given) if KINDS[given].tears_a_save else trials.named(given)

    def run(self, arm: Arm, faults: int = 1, resubmits: bool = False) -> Run:
        """Run the job with time for that many faults, and do not judge it."""

        def has_failed(run: Run) -> bool:
            return judge.verdict(self.trials.observe(run))[0] is Verdict.FAILED

        seconds, jobs = seconds_for(self.clean, faults), len(self.clean.jobs)
        return self._runner.run(self.fit, seconds, arm, jobs, has_failed if resubmits else None)

    def rewritten(self, edited: Mapping[str, str]) -> "Checker":
        """A new check of other texts of some scripts, which --verify compares with this one."""
        other = Checker(self.request, self.slurm, self._site, edited, self.clusters)
        other._original_results = self._runner.clean_results
        if self._inference.offers_gpus:
            other.offer_gpus()
        return other

    def with_gpus(self) -> "Checker":
        """A new check of this job, whose GPUs are simulated."""
        self.clusters.require_open()
        other = Checker(self.request, self.slurm, self._site, clusters=self.clusters)
        other.offer_gpus()
        return other

    def with_scripts(self, edited: Mapping[str, str]) -> "Checker":
        """This check, with its baseline and its clusters, for other texts of some scripts."""
        other = self._copy()
        other.folder = self.folder.with_scripts(edited)
        other._runner = self._runner.of(directives.packed(other.folder))  # noqa: SLF001
        return other

    def with_settings(self, **settings: str) -> "Checker":
        """This check, with its baseline and its clusters, on a site with another slurm.conf."""
        other = self._copy()
        other.fit = replace(self.fit, site=with_config(self.fit.site, settings))
        return other

    def _copy(self) -> "Checker":
        other = copy.copy(self)
        other._known = replace(self.trials, run=other.run)  # noqa: SLF001
        return other

    def accepts(self, run: Run) -> bool:
        """Whether a run has the results of this job's clean runs."""
        return not self.trials.observe(run).wrong

    def _run_cleanly(self) -> None:
        self.notes = []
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
        profile = Profile(first, second)
        env = [*self.request.env, *(stopping.VARIABLES if self.request.until else ())]
        baseline = Baseline(second, profile, env, self.slurm, source, lambda: self.trials.restart())
        laboratory = Laboratory(first, second, profile, self.request.progress)
        requeueing_fault = interruption_for(self.fit.site)
        at_once = trials_at_once(second.busy_share)
        self._known = Trials(baseline, laboratory, observe, self.run, requeueing_fault, at_once)
        self.notes += [*second.setup_problems, *self._notes(second)]
        self.notes += old_state(second, self._runner.old_outputs)

    def _two_clean_runs(self) -> tuple[Run, Run]:
        """The site is made to fit anew after each run that shows more of what the job needs."""
        for note in self._inference.size_notes():  # now, and not only after the long wait
            progress.say(note)
        self.slurm = images.slurm_of(self.fit.site, self.slurm)
        for _ in range(_MOST_FITTINGS):
            self._runner.clean_results = self._original_results
            first = self._runner.run(self.fit, self.request.timeout)
            log = "\n".join(first.logs().values())
            has_failed = (problem_of(first) and not first.hang) or STEP_TOO_LARGE in log
            self._inference.learn(first.submitted, log if has_failed else "")
            before, self.fit = self.fit, self._inference.fit()
            before = self.fit if first.hang else before  # no other change mends a hang
            requeues_itself = first.hang and any(job.outputs[1:] for job in first.own_jobs)
            if self.fit == before and (has_failed or requeues_itself):
                self.offer_gpus()  # only now that nothing else may be the cause
            if self.fit == before:
                break
        if first.stop and not first.unfinished and not course_of(first).checkpoints[1:]:
            first = self._with_checkpoints(first)
        second = first if problem_of(first) else self._runner.run(self.fit, self.request.timeout)
        if problem_of(second) and (why := second.incident or gpus.excuse_for(second)):
            raise CannotRun(why, why, second)
        if problem := problem_of(second):
            problem = f"{problem} {self._against_a_hang(second)}" if second.hang else problem
            if second is not first:
                problem = f"It is flaky: it passed once, and then not again. {problem}"
            end = last_lines(telling_log(second), 15)
            raise CleanRunFailed(f"{opening(second)} {problem}{end}", problem, second)
        return first, second

    def _probe(self, seconds: float, until: str, jumps: Jumps | None) -> Run:
        runner = copy.copy(self._runner)
        runner.until, runner.jumps, runner.clean_results = until, jumps, self._original_results
        return runner.run(self.fit, seconds)

    def _with_checkpoints(self, first: Run) -> Run:
        """A first clean run, for a job that saves too seldom. Its clock may help."""
        until, timeout = self.request.until, self.request.timeout
        assert until
        progress.say("no checkpoints before the line of --until; trying to move the clock")
        found = shortening.hastened(
            course_of(first), lambda each: self._probe(timeout, until, each)
        )
        if not found:
            self.notes.append(
                f"--until ends the job early. {shortening.no_checkpoint(self.folder.texts())}"
            )
            return first
        self._runner.jumps, self._runner.clean_results = found.jumps, self._original_results
        self._moved = [
            f"the clock moves on {found.jumps.minutes} minutes at {found.jumps.times} of the job's "
            "steps, so that it saves before the line of --until"
        ]
        return found.run

    def _against_a_hang(self, run: Run) -> str:
        if run.cannot_start:
            return (
                "Ask for less, as with `-- sbatch --time=10 SCRIPT`, or check it on another site."
            )
        if not any(job.state == "RUNNING" for job in run.jobs):
            return "Shorten the job (--env), or allow it longer (--timeout)."
        unseen = "No line matched --until by then. " if self.request.until else ""
        texts = self.folder.texts()
        return unseen + shortening.proposal(run, self.request.timeout, self._probe, texts)

    def _notes(self, clean: Run) -> list[str]:
        request, trials = self.request, self.trials
        notes = [
            f"The job passed, although the command {name} was not found. "
            + remedies.for_command(name)
            for name in remedies.missing_commands("\n".join(clean.logs().values()))[:5]
        ]
        if not request.results and not request.verify:
            notes.append(
                f"Without --result or --verify there is nothing to compare. {written(clean)}"
            )
        elif doubt := trials.observe(clean).doubt:
            notes.append(doubt)
        notes += [
            f"The job passed, although the simulated GPUs cannot run {what}."
            for what in clean.unsimulated[:5]
        ]
        if request.verify and not self._runner.clean_results:
            notes.append("The results exceed 256 MB, so --verify gets no copy of the clean ones.")
        if request.until and not clean.stop:
            notes.append(f"No line matches --until {request.until!r}, so each run goes to its end.")
        work = trials.baseline.profile.job.work
        if request.progress and not trials.laboratory.gauge(work).has_progress:
            notes.append(f"No line of the job's logs matches {request.progress!r}.")
        return notes


def checked(fault: str | Iterable[Step]) -> str | Sequence[Step]:
    """A fault's name, or a schedule."""
    if isinstance(fault, str):
        require_one_of("fault", fault, KINDS)
        return fault
    if not (steps := schedules.checked(fault)):
        raise UsageError("A schedule needs at least one (fault, trigger) pair.")
    return steps


def trials_at_once(busy_share: float) -> int:
    """One for each core, or as many as fit if the job mostly waits."""
    fitting = int(1 / max(busy_share, 1 / _MOST_AT_ONCE))
    return min(max(os.cpu_count() or 1, fitting), _MOST_AT_ONCE)


def seconds_for(clean: Run, faults: int) -> float:
    """After which a run counts as hung. Unlike a clean run, it shares the machine with others."""
    crowding = max(1, trials_at_once(clean.busy_share) * clean.busy_share)
    # The clean run's time was measured, so it needs no stretching for a slow machine.
    return (2 + faults) * crowding * clean.seconds / slowdown() + faults * _RECOVERY_SECONDS
