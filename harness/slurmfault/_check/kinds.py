"""The ten faults of a check: where each is aimed, and what helps against it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from slurmfault import faults
from slurmfault._check.aiming import time_limit
from slurmfault._check.aiming.baseline import Baseline, Plan, Untestable, mid_run
from slurmfault._check.aiming.trial_faults import FullDisk, OutOfMemory, WriteError, inject
from slurmfault._cluster import capabilities
from slurmfault._trials import sbatch_wrapper
from slurmfault._trials.fitting.stand_ins import shown
from slurmfault._trials.runner import TrialContext
from slurmfault._trials.trace import Save

# Half of a tiny file is often a valid one, and a real crash leaves such a file empty.
_SMALLEST_TORN = 8
_FULL_FOR_AT_LEAST = 5


def _kill_mid_write(baseline: Baseline) -> Plan:
    save, series = baseline.middle_save()
    earlier, size, name = 0, save.size, _named(save, series)
    if flushed := baseline.flushed_file():
        save, flushes = flushed
        sizes, middle = [sum(write.size for write in each) for each in flushes], len(flushes) // 2
        series, earlier, size = [save], sum(sizes[:middle]), sizes[middle]
        name = f"{shown(save.path)} (flush {middle + 1} of {len(flushes)})"
    elif len(baseline.profile.saves) < 2:
        raise Untestable("The job saves only once, so there is no earlier good save to lose.")
    stored = size // 2 if size >= _SMALLEST_TORN else 0
    trigger = baseline.writing(save, series, earlier + stored)
    aim = f"{stored} of {size} bytes into {name}"
    return Plan(aim, lambda trial: inject(trial, faults.NodeLoss(), trigger))


def _write_error(baseline: Baseline, errno: str) -> Plan:
    chosen = [baseline.middle_save()]
    results = [save for save in baseline.profile.saves if save.path in baseline.run.results]
    # A job that shrugs off one bad checkpoint must still notice that its result was not written.
    if results and results[-1].family != chosen[0][0].family:
        series = [save for save in results if save.family == results[-1].family]
        if baseline.glob_of(series) != baseline.glob_of(chosen[0][1]):
            chosen.append((series[-1], series))

    def arm(trial: TrialContext) -> None:
        for save, series in chosen:
            inject(
                trial, WriteError(errno, baseline.glob_of(series)), baseline.writing(save, series)
            )

    return Plan(f"{errno} in {' and in '.join(_named(*each) for each in chosen)}", arm)


def _disk_full(baseline: Baseline) -> Plan:
    save, series = baseline.middle_save()
    fault = FullDisk(round(_FULL_FOR_AT_LEAST + baseline.run.seconds))
    trigger = baseline.writing(save, series)
    aim = f"from {_named(save, series)}, for up to {fault.seconds} s"
    return Plan(aim, lambda trial: inject(trial, fault, trigger))


def _out_of_memory(baseline: Baseline) -> Plan:
    if why := capabilities.WHY_MISSING["memory"](baseline.slurm):
        raise Untestable(why)
    return mid_run(baseline, OutOfMemory())


def _stripped_env(baseline: Baseline) -> Plan:
    def arm(trial: TrialContext) -> None:
        trial.env[sbatch_wrapper.EXPORT_ONLY] = ",".join(baseline.env)
        trial.session.journal.note("fault", "sbatch gets --export without ALL")

    return Plan("--export without ALL, at submission", arm)


def _named(save: Save, series: Sequence[Save]) -> str:
    place = f" (save {series.index(save) + 1} of {len(series)})" if series[1:] else ""
    return shown(save.path) + place


class Kind(NamedTuple):
    plan: Callable[[Baseline], Plan]
    kills: bool
    mitigation: str


_RETRY = (
    "Check every write, and try a failed save again in a new file "
    "(slurmfault.mitigations.atomic_save)."
)

KINDS = {
    "preempt": Kind(
        lambda baseline: mid_run(baseline, faults.Preempt()),
        True,
        "A preempted job must be able to run again from the top of its script.",
    ),
    "time-limit": Kind(
        time_limit.plan,
        True,
        "Slurm never requeues a job that times out. Ask for a warning (--signal=B:USR1@120), and "
        "on it save and requeue (slurmfault.mitigations.requeue). A shell runs its trap only "
        "between commands, so start the program with `exec`, or with `&` and `wait`.",
    ),
    "node-loss": Kind(
        lambda baseline: mid_run(baseline, faults.NodeLoss()),
        True,
        "A lost node gives no signal, so save regularly, and not to /tmp.",
    ),
    "kill-mid-write": Kind(
        _kill_mid_write,
        True,
        "Write to a temporary file, and rename it over the last good one "
        "(slurmfault.mitigations.atomic_save).",
    ),
    "stale-handle": Kind(lambda baseline: _write_error(baseline, "ESTALE"), False, _RETRY),
    "io-error": Kind(lambda baseline: _write_error(baseline, "EIO"), False, _RETRY),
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
        lambda baseline: mid_run(baseline, faults.MissingProc()),
        False,
        "Treat what /proc or psutil says as optional, and catch the error.",
    ),
}
