"""A user's fault whose work was not done must not count, and must not hang the test."""

import contextlib
import threading

import pytest

from slurmfault import FaultNeverFired, SlurmfaultError, UsageError, faults, when
from slurmfault._protocol import requests
from slurmfault._timeline import lifecycle


def own(apply):
    return type("Own", (faults.Fault,), {"apply": lambda self, context: apply(context)})()


@pytest.fixture
def fake(fake):
    """Here a command fails if it has the word `mv`."""
    obey = fake.obey

    def failing(agent, request):
        if isinstance(request, requests.Run) and "mv" in request.argv[-1].split():
            return requests.Exited(1, b"", b"mv: cannot stat 'a'\n")
        return obey(agent, request)

    fake.obey = failing
    return fake


def test_a_command_that_failed_unnoticed_is_a_miss_and_the_undos_run(fake):
    undone = []

    def apply(context):
        context.on_heal(lambda: undone.append(context.run("mv b a")))
        context.run("mv a b")

    with pytest.raises(FaultNeverFired, match=r"(?s)'mv a b' exited with 1.*cannot stat 'a'"):
        fake.inject(own(apply))
    assert len(undone) == 1


def test_a_fault_may_probe_with_a_command_that_fails(fake):
    assert fake.inject(own(lambda context: context.run("mv a b").returncode)).hits == 1


def test_an_undo_that_failed_is_an_error_unless_the_test_is_over(fake):
    unhealing = own(lambda context: context.on_heal(lambda: context.run("mv b a")))
    first, _second = fake.inject(unhealing), fake.inject(unhealing)

    with pytest.raises(SlurmfaultError, match=r"Own\(\) did not heal: 'mv b a' exited with 1"):
        first.heal()
    fake.timeline.heal(built_in=False)


def yields(context):
    yield


async def awaits(context):
    pass


async def awaits_and_yields(context):
    yield


@pytest.mark.parametrize(
    "apply",
    [
        yields,
        awaits,
        awaits_and_yields,
        contextlib.contextmanager(yields),
        contextlib.asynccontextmanager(awaits_and_yields),
    ],
)
def test_a_function_whose_body_never_runs_is_refused(fake, apply):
    with pytest.raises(UsageError, match=r"Own\.apply yields or is async"):
        fake.inject(own(lambda context: context.apply(own(apply))))
    with pytest.raises(UsageError, match="on_heal yields or is async"):
        fake.inject(own(lambda context: context.on_heal(lambda: apply(context)))).heal()


def test_a_fault_that_is_returned_and_not_applied_is_refused(fake):
    with pytest.raises(UsageError, match=r"returned Kill\(\).*context\.apply"):
        fake.inject(own(lambda context: faults.Kill()))


def test_the_wait_for_an_apply_that_never_returns_has_a_deadline(fake, monkeypatch):
    monkeypatch.setattr(lifecycle, "LONGEST_CHANGE", 0.05)
    has_begun, may_end = threading.Event(), threading.Event()
    injection = fake.inject(own(lambda _: (has_begun.set(), may_end.wait())), when.before("sinfo"))
    call = fake.command("sinfo")
    assert has_begun.wait(20)

    with pytest.raises(SlurmfaultError, match=r"The apply of Own\(\) still runs after"):
        injection.heal()

    may_end.set()
    call.wait()
