"""The ten faults of a check: where each is aimed, and what helps against it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from slurmfault import faults, when
from slurmfault._check import sbatch
from slurmfault._check.arming import FullDisk, OutOfMemory, TimeIsUp, WriteError, inject, inject_at
from slurmfault._check.bench import Arm, Setting
from slurmfault._check.moments import Course
from slurmfault._check.run import Run
from slurmfault._check.surroundings import shown
from slurmfault._check.trace import Save, checkpoints, common_glob, saves_in
from slurmfault._cluster import capabilities
from slurmfault._timeline.calls import glob_matches
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.trigger import Trigger

# Half of a tiny file is often a valid one, and a real crash leaves such a file empty.
_SMALLEST_TORN = 8
_SHORTEST_NOTICE = 5
_FULL_FOR_AT_LEAST = 5


class Untestable(Exception):
    """The job gives this fault nothing to aim at."""


class Plan(NamedTuple):
    aim: str
    arm: Arm


@dataclass(frozen=True)
class Target:
    """What the clean runs showed."""

    baseline: Run
    course: Course
    env: Sequence[str]
    slurm: str

    def glob_of(self, series: Sequence[Save]) -> str:
        """Matches the names under which these saves are written, in this run and in any other."""
        names = {save.family for save in series}
        others = [save for save in self.course.other_saves if save.family in names]
        # If no name is the same, it is a random one, and the other run has it at the same place.
        places = [self.course.saves.index(save) for save in series if save in self.course.saves]
        others = others or [s for i, s in enumerate(self.course.other_saves) if i in places]
        return common_glob(save.written for save in [*series, *others])

    def writing(self, save: Save, series: Sequence[Save], after_bytes: int = 0) -> Trigger:
        glob = self.glob_of(series)
        alike = [s for s in saves_in(self.baseline.events) if glob_matches(glob, s.written)]
        nth = sum(other.writes[0].seconds <= save.writes[0].seconds for other in alike)
        return when.writing(glob, nth, after_bytes)

    def middle_save(self) -> tuple[Save, list[Save]]:
        """A save in the middle of the run, and the others of its kind."""
        saves = self.course.saves
        if series := checkpoints(saves):
            return series[len(series) // 2], series
        if not saves:
            raise Untestable("The job writes no file on the shared filesystem but its log.")
        return saves[len(saves) // 2], [saves[len(saves) // 2]]


def _mid_run(target: Target, fault: Fault) -> Plan:
    moment = target.course.middle()
    if moment is None:
        raise Untestable("The job is over too soon to be interrupted. Make it run longer.")
    return Plan(moment.description, lambda setting: inject_at(setting, fault, moment))


def _time_limit(target: Target) -> Plan:
    for words in target.baseline.submitted:
        limits = [option.value for option in sbatch.parse(words)[0] if option.name == "time"]
        if limits and (limits[-1].upper() in ("UNLIMITED", "INFINITE", "-1", "0")):
            raise Untestable(f"The job asks for --time={limits[-1]}, so it has no limit to reach.")
    # Time enough to finish a step, and then to save.
    notice = _SHORTEST_NOTICE + 2 * target.course.longest_step()
    return _mid_run(target, faults.TimeLimit(time_to_act=notice))


def time_limit_in_haste(target: Target) -> Plan | None:
    """For a job that took no notice of the warning, and was done before the limit came."""
    late, early = target.course.late(), target.course.middle()
    if early and early.delay:
        return _mid_run(target, faults.TimeLimit(time_to_act=0.1))
    if not late:
        return None
    aim, warn = _time_limit(target)

    def arm_both(setting: Setting) -> None:
        warn(setting)
        inject_at(setting, TimeIsUp(), late)

    return Plan(f"the warning {aim}, the limit {late.description}", arm_both)


def _kill_mid_write(target: Target) -> Plan:
    save, series = target.middle_save()
    if len(target.course.saves) < 2:
        raise Untestable("The job saves only once, so there is no earlier good save to lose.")
    stored = save.size // 2 if save.size >= _SMALLEST_TORN else 0
    trigger = target.writing(save, series, stored)
    aim = f"{stored} of {save.size} bytes into {_named(save, series)}"
    return Plan(aim, lambda setting: inject(setting, faults.NodeLoss(), trigger))


def _write_error(target: Target, errno: str) -> Plan:
    chosen = [target.middle_save()]
    results = [save for save in target.course.saves if save.path in target.baseline.results]
    # A job that shrugs off one bad checkpoint must still notice that its result was not written.
    if results and results[-1].family != chosen[0][0].family:
        series = [save for save in results if save.family == results[-1].family]
        if target.glob_of(series) != target.glob_of(chosen[0][1]):
            chosen.append((series[-1], series))

    def arm(setting: Setting) -> None:
        for save, series in chosen:
            inject(setting, WriteError(errno, target.glob_of(series)), target.writing(save, series))

    return Plan(f"{errno} in {' and in '.join(_named(*each) for each in chosen)}", arm)


def _disk_full(target: Target) -> Plan:
    save, series = target.middle_save()
    fault = FullDisk(round(_FULL_FOR_AT_LEAST + target.baseline.seconds))
    trigger = target.writing(save, series)
    aim = f"from {_named(save, series)}, for up to {fault.seconds} s"
    return Plan(aim, lambda setting: inject(setting, fault, trigger))


def _out_of_memory(target: Target) -> Plan:
    if why := capabilities.WHY_MISSING["memory"](target.slurm):
        raise Untestable(why)
    return _mid_run(target, OutOfMemory())


def _stripped_env(target: Target) -> Plan:
    def arm(setting: Setting) -> None:
        setting.env[sbatch.EXPORT_ONLY] = ",".join(target.env)
        setting.cluster._scene.journal.note("fault", "sbatch gets --export without ALL")

    return Plan("--export without ALL, at submission", arm)


def _named(save: Save, series: Sequence[Save]) -> str:
    place = f" (save {series.index(save) + 1} of {len(series)})" if series[1:] else ""
    return shown(save.path) + place


class Kind(NamedTuple):
    plan: Callable[[Target], Plan]
    kills: bool
    mitigation: str


_REQUEUE = "Allow requeueing (#SBATCH --requeue), and at the start load the latest checkpoint."
_RETRY = (
    "Check every write, and try a failed save again in a new file "
    "(slurmfault.mitigations.atomic_save)."
)

KINDS = {
    "preempt": Kind(lambda target: _mid_run(target, faults.Preempt()), True, _REQUEUE),
    "time-limit": Kind(
        _time_limit,
        True,
        "Slurm never requeues a job that times out. Ask for a warning (--signal=B:USR1@120), and "
        "on it save and requeue (slurmfault.mitigations.requeue). A shell runs its trap only "
        "between commands, so start the program with `exec`, or with `&` and `wait`.",
    ),
    "node-loss": Kind(
        lambda target: _mid_run(target, faults.NodeLoss()),
        True,
        f"{_REQUEUE} A lost node gives no signal, so save regularly, and not to /tmp.",
    ),
    "kill-mid-write": Kind(
        _kill_mid_write,
        True,
        "Write to a temporary file, and rename it over the last good one "
        f"(slurmfault.mitigations.atomic_save). {_REQUEUE}",
    ),
    "stale-handle": Kind(lambda target: _write_error(target, "ESTALE"), False, _RETRY),
    "io-error": Kind(lambda target: _write_error(target, "EIO"), False, _RETRY),
    "disk-full": Kind(
        _disk_full,
        False,
        "Check for space before the run, and delete old checkpoints. If a save fails, keep the "
        "last good one, and wait for space or exit with an error.",
    ),
    "oom": Kind(
        _out_of_memory,
        True,
        "Slurm never requeues a job that runs out of memory. Ask for enough (--mem), and run the "
        "program again from its checkpoint if it exits with 137.",
    ),
    "stripped-env": Kind(
        _stripped_env,
        False,
        "Set all that the job needs in the script itself, and use `srun --export=ALL`.",
    ),
    "missing-proc": Kind(
        lambda target: _mid_run(target, faults.MissingProc()),
        False,
        "Treat what /proc or psutil says as optional, and catch the error.",
    ),
}

_AGAINST_RESTARTS = "Save a checkpoint as the work goes on, and at the start load the latest one."
_AGAINST_SILENCE = (
    "Let the script fail when a command does (set -eo pipefail), and make a step that runs twice "
    "harmless: replace results, and never append to them."
)
_AGAINST_HANGS = "Give every wait a time-out. A job that is killed leaves its lock files behind."


def mitigation(verdict: str, kind: Kind | None) -> str | None:
    own = kind.mitigation if kind else ""
    advice = {
        "restarted": _AGAINST_RESTARTS,
        "failed": own,
        "wrong-result": f"{_AGAINST_SILENCE} {own}" if kind else "",
        "hung": _AGAINST_HANGS,
    }
    return advice.get(verdict) or None
