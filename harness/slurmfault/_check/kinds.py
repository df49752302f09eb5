"""The faults of a check: where each is aimed, what it assumes of the site, and what helps."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial

from slurmfault import faults
from slurmfault._check import gpus
from slurmfault._check.aiming import time_limit
from slurmfault._check.aiming.baseline import Baseline, Plan, Untestable, mid_run
from slurmfault._check.aiming.moments import Place
from slurmfault._check.aiming.profile import Round
from slurmfault._check.aiming.trial_faults import FullDisk, PowerCut, WriteError, inject_in_write
from slurmfault._check.context import TrialContext
from slurmfault._check.gray import corruption, hang, nodes
from slurmfault._cluster import capabilities
from slurmfault._fitting import sbatch_wrapper
from slurmfault._site.keys import Settings
from slurmfault._site.site import Site
from slurmfault._timeline.fault import Fault
from slurmfault._trials.out_of_memory import OutOfMemory
from slurmfault._trials.paths import shown
from slurmfault._trials.verdicts import Verdict
from slurmfault.faults._files import DAMAGES

TIME_LIMIT, NODE_LOSS, STRIPPED_ENV = "time-limit", "node-loss", "stripped-env"
HANG = "hang"

_FULL_FOR_AT_LEAST = 5
_PREEMPTED = {"requeue": "requeued", "cancel": "cancelled", "suspend": "suspended"}


def _write_error(errno: str, baseline: Baseline, place: Place | None) -> Plan:
    checkpoint, profile = baseline.checkpoint(), baseline.profile
    first = checkpoint.at(profile, place)
    aims = {_named(first, checkpoint.rounds): profile.write_aim(first)}
    # A job that shrugs off one bad checkpoint must still notice that its result was not written.
    if (last := profile.last_save) and last.path in baseline.run.results and not baseline.run.stop:
        rounds = [each for each in profile.rounds[last.family] if each.writes]
        if (aim := profile.write_aim(rounds[-1])).glob != profile.write_aim(first).glob:
            aims[_named(rounds[-1], rounds)] = aim

    def arm(trial: TrialContext) -> None:
        for aim in aims.values():
            inject_in_write(WriteError(errno, aim.glob), aim, 0, trial)

    text = f"{errno} in {' and in '.join(aims)}"
    return Plan(text, arm, profile.place_after(first), checkpoint.remark)


def _disk_full(baseline: Baseline, place: Place | None) -> Plan:
    checkpoint, profile = baseline.checkpoint(), baseline.profile
    chosen = checkpoint.at(profile, place)
    fault = FullDisk(round(_FULL_FOR_AT_LEAST + baseline.run.seconds))
    aim = f"from {_named(chosen, checkpoint.rounds)}, for up to {fault.seconds} s"
    arm = partial(inject_in_write, fault, profile.write_aim(chosen), 0)
    return Plan(aim, arm, profile.place_after(chosen))


def _out_of_memory(baseline: Baseline, place: Place | None) -> Plan:
    if why := capabilities.WHY_MISSING["memory"](baseline.slurm):
        raise Untestable(why)
    return mid_run(baseline, place, OutOfMemory())


def _stripped_env(baseline: Baseline, place: Place | None) -> Plan:
    def arm(trial: TrialContext) -> None:
        trial.env[sbatch_wrapper.EXPORT_ONLY] = ",".join(baseline.env)
        trial.session.journal.note("fault", "sbatch gets --export without ALL")

    return Plan("--export without ALL, at submission", arm)


def _named(chosen: Round, rounds: Sequence[Round]) -> str:
    noun = "flush" if rounds[0].save is rounds[-1].save else "save"
    place = f" ({noun} {rounds.index(chosen) + 1} of {len(rounds)})" if rounds[1:] else ""
    return shown(chosen.save.path) + place


def _of_preemption(site: Site) -> str:
    grace = f"{site.grace_time} s of grace" if site.grace_time else "no grace time"
    return (
        f"A preempted job is {_PREEMPTED[site.preempt_mode]}, with {grace}. If your site "
        "differs, set preempt_mode and grace_time in [tool.slurmfault], or give --site."
    )


def _of_requeueing(site: Site) -> str:
    if Settings(site.config.items()).get("JobRequeue") == "0":
        return "A job may be requeued only if it says --requeue."
    return "A job may be requeued unless it says --no-requeue, as is Slurm's default."


def _of_attempts(site: Site) -> str:
    return "A failed job is submitted again by the same command, once the fault is over, and " + (
        "node-local scratch (/tmp, $TMPDIR) is gone at the next attempt."
        if site.private_tmp
        else "/tmp outlasts an attempt, because the job has its log there."
    )


def _of_timers(site: Site) -> str:
    return (
        f"{HANG} moves the wall clock to just before the time limit. A timer that ignores that "
        f"clock, such as the time-out of PyTorch's collectives, gets {hang.PATIENCE} s."
    )


def _of_gpus(site: Site) -> str:
    if "HealthCheckProgram" in Settings(site.config.items()):
        return "A lost GPU stays lost, and only the site's own health check may drain its node."
    return "A lost GPU stays lost, and no health check drains its node."


def _of_exports(site: Site) -> str:
    return (
        f"{STRIPPED_ENV} submits with an --export list that lacks ALL. If you never submit that "
        "way, and neither does your site or a tool of yours, its verdict does not concern you."
    )


@dataclass(frozen=True)
class Kind:
    plan: Callable[[Baseline, Place | None], Plan]
    """Without a place, it aims at the middle of the run."""
    helps: str
    in_python: str = ""
    """The module of `slurmfault.mitigations` that does so."""
    kills: bool = False
    assumes: Sequence[Callable[[Site], str]] = (_of_attempts,)
    tears_a_save: bool = False
    """Whether it is tried in each state that a save can leave, and `plan` only for comparison."""
    comes_again: bool = False
    """Whether each attempt of a real run would meet it."""
    explored: Fault | str | None = None
    """What `--explore` injects in its name: a fault, or the errno of one operation."""
    other_plans: Sequence[Callable[[Baseline, Place | None], Plan]] = ()
    """Further forms of the fault. The worst verdict counts."""
    explains: Collection[Verdict] = ()
    """The verdicts for which `helps` is all the advice."""
    is_default: bool = True
    needs_gpus: bool = False

    @property
    def needs_a_requeue(self) -> bool:
        return _of_requeueing in self.assumes


def assumptions(site: Site, names: Collection[str]) -> list[str]:
    """What the verdicts on these faults take for granted about the user's real site."""
    assumed = (each for name, kind in KINDS.items() if name in names for each in kind.assumes)
    return [assume(site) for assume in dict.fromkeys(assumed)]


_AGAINST_A_LOST_NODE = "A lost node gives no signal, so save regularly, and not to /tmp."
_RETRY = "Check every write, and try a failed save again in a new file."

KINDS = {
    "preempt": Kind(
        partial(mid_run, fault=faults.Preempt()),
        "A preempted job must be able to run again from the top of its script.",
        kills=True,
        assumes=(_of_preemption, _of_requeueing, _of_attempts),
        explored=faults.Preempt(),
    ),
    TIME_LIMIT: Kind(
        time_limit.plan,
        "Slurm never requeues a job that times out. Ask for a warning (--signal=B:USR1@120), and "
        "on it save and requeue; --fix tries that. A shell runs its trap only between commands, so "
        "start the program with `exec`, or with `&` and `wait`.",
        "requeue",
        kills=True,
        comes_again=True,
        explored=faults.TimeLimit(),
    ),
    NODE_LOSS: Kind(
        partial(mid_run, fault=faults.NodeLoss()),
        _AGAINST_A_LOST_NODE,
        kills=True,
        assumes=(_of_requeueing, _of_attempts),
        explored=faults.NodeLoss(),
    ),
    "kill-mid-write": Kind(
        partial(mid_run, fault=PowerCut()),
        _AGAINST_A_LOST_NODE,
        "atomic_save",
        kills=True,
        assumes=(_of_requeueing, _of_attempts),
        tears_a_save=True,
    ),
    "stale-handle": Kind(partial(_write_error, "ESTALE"), _RETRY, "atomic_save", explored="ESTALE"),
    "io-error": Kind(partial(_write_error, "EIO"), _RETRY, "atomic_save", explored="EIO"),
    "disk-full": Kind(
        _disk_full,
        "Check for space before the run, and delete old checkpoints. If a save fails, keep the "
        "last good one, and wait for space or exit with an error.",
    ),
    "oom": Kind(
        _out_of_memory,
        "Slurm never requeues a job that runs out of memory. Ask for enough (--mem), and run the "
        "program again from its checkpoint if it exits with 137.",
        kills=True,
    ),
    STRIPPED_ENV: Kind(
        _stripped_env,
        "Set all that the job needs in the script itself, and use `srun --export=ALL`.",
        assumes=(_of_exports,),
    ),
    "missing-proc": Kind(
        partial(mid_run, fault=faults.MissingProc()),
        "Treat what /proc says as optional, and catch the error.",
    ),
    HANG: Kind(
        hang.plan,
        "Slurm takes a job that hangs for one that works. Watch for progress, and requeue the job "
        "when there is none; --fix tries that.",
        "watchdog",
        kills=True,
        assumes=(_of_timers, _of_requeueing, _of_attempts),
        explains=[Verdict.HUNG],
        is_default=False,
    ),
    "bad-node": Kind(
        nodes.plan_bad_node,
        "A bad node is soon idle again, so a job that is requeued or submitted again lands on it "
        "again. When the program fails, call requeue_elsewhere of requeue.sh.",
        "requeue",
        explains=[Verdict.FAILED, Verdict.HUNG],
        is_default=False,
    ),
    "slow-node": Kind(
        nodes.plan_slow_node,
        "The job depends on how fast its node is. Count work in steps and not in seconds, and "
        "give its time-outs room.",
        explains=[Verdict.FAILED, Verdict.WRONG_RESULT],
        is_default=False,
    ),
    "corrupt-checkpoint": Kind(
        partial(corruption.plan, DAMAGES[0]),
        "Keep at least two checkpoints, each with a checksum, and load the newest that matches.",
        "atomic_save",
        kills=True,
        assumes=(_of_requeueing, _of_attempts),
        other_plans=[partial(corruption.plan, how) for how in DAMAGES[1:]],
        explains=[Verdict.FAILED, Verdict.WRONG_RESULT, Verdict.HUNG, Verdict.RESTARTED],
        is_default=False,
    ),
    "gpu-lost": Kind(
        gpus.plan,
        "Slurm goes on handing out a dead GPU, so a job that is requeued or submitted again gets "
        "it again. When the program fails, call requeue_elsewhere of requeue.sh.",
        "requeue",
        assumes=(_of_gpus, _of_attempts),
        explains=[Verdict.FAILED, Verdict.HUNG],
        is_default=False,
        needs_gpus=True,
    ),
}
#: The faults after which a job runs again only if Slurm requeues it.
INTERRUPTIONS = [name for name, kind in KINDS.items() if kind.needs_a_requeue]


def interruption_for(site: Site) -> str:
    """One after which that site runs a job again."""
    return "preempt" if site.preempt_mode == "requeue" else NODE_LOSS
