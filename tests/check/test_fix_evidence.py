"""A trial in which the cluster went wrong is no evidence for a patch."""

from types import SimpleNamespace

import pytest

from slurmfault._check.fixing import harms, search
from slurmfault._trials.run import Run
from slurmfault._trials.verdicts import Trial, Verdict


def unverified(incident):
    run = Run(incident=incident)
    return Trial(fault="preempt", verdict=Verdict.UNVERIFIED, reason=incident, run=run)


def test_it_is_no_improvement_on_a_failure():
    before = {"preempt": Verdict.FAILED}
    search._require_no_worse([unverified("")], before)

    with pytest.raises(search._Rejected, match="Lost"):
        search._require_no_worse([unverified("Lost.")], before)


@pytest.mark.parametrize(("incident", "is_ruled_out"), [("", True), ("Lost.", False)])
def test_it_rules_out_no_harm(incident, is_ruled_out):
    check = SimpleNamespace(trial=lambda _: unverified(incident))
    check.with_settings = lambda **_: check
    subject = harms.Subject(check, "job.sh", {"preempt": Verdict.UNVERIFIED})

    assert harms.TRIALS["job-requeue-0"](subject).is_ruled_out == is_ruled_out
