"""Triggers, heals and job ends overlap in any order, and each injection ends in good order."""

import threading
from concurrent.futures import ThreadPoolExecutor

from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from slurmfault import faults, when
from slurmfault._timeline.lifecycle import State

PATIENCE = 20
TRIGGERS = st.sampled_from(
    [
        when.output("mark"),
        when.output("mark", nth=2),
        when.file_op("mkdir", "data"),
        when.before("sacct"),
        when.job_state("RUNNING"),
        when.job_state("PREEMPTED"),
        when.elapsed(0.001),
    ]
)


class Probe(faults.Fault):
    """Stops inside `apply` and inside its undo, each until its gate is opened."""

    def __init__(self, fake, part, fails, is_gated):
        self.fake, self.part, self.fails = fake, part, fails
        self.steps, self.problems = [], []
        self.gates = [threading.Event(), threading.Event()]
        if not is_gated:
            self.open()

    def open(self):
        for gate in self.gates:
            gate.set()

    def apply(self, context):
        self.steps.append("applying")
        context.on_heal(self.undo)
        try:
            if self.part:
                context.apply(self.part)
            own_pauses = context._pause._jobs and {(context._pause._key, 1)}
            self.gates[0].wait(PATIENCE)
            if own_pauses and not own_pauses <= self.fake.pauses:
                self.problems.append("the job was let go while the fault was applied")
            if self.fails:
                raise KeyError("a user's mistake")
        finally:
            self.steps.append("applied")

    def undo(self):
        self.steps.append("healing")
        self.gates[1].wait(PATIENCE)
        self.steps.append("healed")


class Injections(RuleBasedStateMachine):
    def __init__(self, new_fake):
        super().__init__()
        self.fake = new_fake()
        self.job = self.fake.start(self.fake.submit())
        self.injected = []
        self.calls, self.heals = [], []
        self.pool = ThreadPoolExecutor(64)

    @property
    def state(self):
        return self.fake.jobs[1].state

    @rule(
        part=st.sampled_from(
            [None, faults.FileHang(op="mkdir"), faults.Kill(), faults.OpenFileLimit(9)]
        ),
        fails=st.booleans(),
        is_gated=st.booleans(),
        trigger=TRIGGERS,
        until=st.none() | TRIGGERS,
    )
    def inject(self, part, fails, is_gated, trigger, until):
        probe = Probe(self.fake, part, fails, is_gated)
        self.injected.append((probe, self.fake.inject(probe, trigger, until=until, job="1")))

    @precondition(lambda self: self.state == "RUNNING")
    @rule()
    def job_prints(self):
        self.calls.append(self.fake.prints(self.job, "mark"))

    @rule()
    def job_makes_a_folder(self):
        job = self.job if self.state == "RUNNING" else None
        self.calls.append(self.fake.file_call("mkdir", "/shared/work/data", job))

    @rule()
    def client_runs_a_command(self):
        self.calls.append(self.fake.command("sacct"))

    @precondition(lambda self: self.state == "RUNNING")
    @rule(requeue=st.booleans())
    def attempt_ends(self, requeue):
        self.fake.end(self.job, "PREEMPTED" if requeue else "FAILED", requeue=requeue)

    @precondition(lambda self: self.state == "PENDING")
    @rule()
    def attempt_starts(self):
        self.fake.start(self.job)
        log = {"writing": True, "program": "slurmstepd"}
        self.calls.append(self.fake.file_call("open", "/shared/work/log", self.job, **log))

    @precondition(lambda self: self.injected)
    @rule(index=st.integers(0, 20), gate=st.integers(0, 1))
    def open_a_gate(self, index, gate):
        self.injected[index % len(self.injected)][0].gates[gate].set()

    @precondition(lambda self: self.injected)
    @rule(index=st.integers(0, 20))
    def heal(self, index):
        probe, injection = self.injected[index % len(self.injected)]
        self.heals.append((probe, self.pool.submit(lambda: (injection.heal(), [*probe.steps])[1])))

    @invariant()
    def each_fault_is_applied_at_most_once_and_then_healed_at_most_once(self):
        for probe, _ in self.injected:
            steps = list(probe.steps)
            assert steps == ["applying", "applied", "healing", "healed"][: len(steps)]
            assert not probe.problems

    def teardown(self):
        try:
            self.finish()
        finally:
            self.fake.close()
            self.pool.shutdown()

    def finish(self):
        for probe, _ in self.injected:
            probe.open()
        if self.state == "PENDING":  # a fault may be waiting for it to run
            self.attempt_starts()
        self.pool.submit(self.fake.timeline.heal, built_in=True).result(PATIENCE)

        for probe, heal in self.heals:
            steps_at_return = heal.result(PATIENCE)
            assert steps_at_return == probe.steps, "heal() returned too soon"
        for probe, injection in self.injected:
            assert self.fake.timeline.lifecycle_of(injection).state is State.HEALED
            assert len(probe.steps) in (0, 4)
            assert not (injection.fired and probe.fails)
        for call in self.calls:
            call.wait()
        assert all(isinstance(error, KeyError) for error in self.fake.session.errors)
        for agent in self.fake.agents.values():
            assert (len(agent.patterns), agent.commands) == (1, [])
        self.fake.await_no_pause()


def test_any_order_of_triggers_heals_and_job_ends(new_fake):
    run_state_machine_as_test(
        seed(0)(lambda: Injections(new_fake)),
        settings=settings(max_examples=100, stateful_step_count=25, deadline=None, database=None),
    )
