"""The faults after which Slurm sees nothing wrong: a bad node, a hang, and lost connections."""

from dataclasses import dataclass
from functools import partial

from slurmfault import faults
from slurmfault._audit.job_faults import AtOnce, NearTimeLimit, await_mid_run, strike
from slurmfault._audit.supervisor import Supervisor
from slurmfault._protocol.requests import ResetConnections
from slurmfault._site import services
from slurmfault._site.description import LOGIN
from slurmfault._timeline.context import FaultContext
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.injection import Injection
from slurmfault._timeline.target import JobProcess
from slurmfault.faults import _resources

# No client that sets a bound on its retries gets to both of these counts by default.
_MANY_FAILURES, _MANY_ROUNDS = 20, 6
_MANY_RESETS, _LONG_OUTAGE = 8, 20


def bad_node(trial: Supervisor) -> None:
    """The node is never mended, and Slurm prefers it as it did in the clean runs."""
    baseline, tracker = trial.baseline, trial.session.tracker
    node = baseline.node
    lost = trial.inject(faults.LostMount(node), stays=True)

    def failures() -> int:
        attempts = (each for record in trial.jobs.records() for each in tracker.attempts(record))
        return sum(node in each.nodes and each.state == "FAILED" for each in attempts)

    count, usual = 0, baseline.most_tasks

    def look() -> None:
        nonlocal count
        if count != (count := failures()):
            trial.note_step()
        is_late = trial.now() - trial.run.began > trial.timeout and count > _MANY_ROUNDS * usual
        if is_late or count >= max(_MANY_FAILURES, _MANY_ROUNDS * usual):
            trial.give_up(f"It still ran after {count} of its jobs had failed on {node}.")

    trial.start(
        lambda: lost.hits,
        f"None of its jobs used the shared filesystem on {node}.",
        outlasts_client=baseline.is_detached,
        on_each_look=look,
    )


@dataclass(frozen=True, repr=False)
class _Hang(Fault):
    victims: list[JobProcess]

    def __repr__(self) -> str:
        return "Hang()"

    def apply(self, context: FaultContext) -> None:
        self.victims.append(_resources.hang(context))


def hang(trial: Supervisor) -> None:
    """If the client does not end the job, its time limit does, and no handler of its own runs."""
    run, tracker, victims = trial.run, trial.session.tracker, list[JobProcess]()
    was_felt = False

    def has_ended() -> bool:
        return bool(run.struck and tracker.attempts_ended(run.struck[0]) > run.struck[1])

    def is_over() -> bool:
        """It also notes a supervisor that ends the process, as Dask's nanny may."""
        nonlocal was_felt
        is_gone = not victims[0].is_alive(trial.session.hosts)
        was_felt |= is_gone and not any(call.command == "scancel" for call in trial.calls)
        return has_ended() or run.returncode is not None

    def miss() -> str:
        is_as_usual = run.returncode == 0 and len(trial.tasks) <= trial.baseline.most_tasks
        if victims and trial.baseline.has_workers and is_as_usual and not was_felt:
            return f"The work was done without {victims[0].process.name}, which hung."
        return ""

    trial.miss_at_the_end = miss
    strike(trial, _Hang(victims), stays=True)
    if run.struck:
        trial.wait(is_over, trial.patience)
    if run.struck and not has_ended():
        was_felt = True
        run.remarks.append("The job hung until its time limit.")
        trial.inject(AtOnce(NearTimeLimit()), job=tracker.id_of(run.struck[0]))
        trial.wait(has_ended)


@dataclass(frozen=True, repr=False)
class _LostConnections(Fault):
    def __repr__(self) -> str:
        return "a reset of each connection to sshd and slurmrestd"

    def apply(self, context: FaultContext) -> None:
        reset = partial(ResetConnections, ports=(services.SSH_PORT, services.REST_PORT))
        context.restrict([LOGIN], reset, "the client did not use SSH or REST meanwhile")


def connection_loss(trial: Supervisor) -> None:
    lost: list[Injection] = []
    trial.start(lambda: any(each.hits for each in lost), slow_jobs=True)
    await_mid_run(trial)
    began = trial.now()
    lost.append(trial.inject(_LostConnections()))
    try:
        trial.wait(lambda: lost[0].hits, trial.patience + 2 * trial.baseline.poll_interval)
        trial.wait(lambda: not 0 < lost[0].hits < _MANY_RESETS, _LONG_OUTAGE)
    finally:
        trial.run.out_of_reach = began, trial.now()
    lost[0].heal()
