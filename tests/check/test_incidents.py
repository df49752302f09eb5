"""Trouble of the cluster's own is not held against the job."""

import pytest

from slurmfault import Check, faults, when
from slurmfault._check import judge
from slurmfault._check.runner import Runner

pytestmark = pytest.mark.engine

JOB = "#!/bin/bash\nfor n in 1 2 3 4; do echo step $n; sleep .2; done\necho 4 > answer.txt\n"
NO_LAUNCH = "mount --bind /bin/false /usr/sbin/slurmstepd"


class NoLaunch(faults.Fault):
    def apply(self, context):
        for node in ("c1", "c2"):
            context.run(NO_LAUNCH, on=node, user="root")
        context.apply(faults.Preempt())


def break_launches(cluster):
    for node in ("c1", "c2"):
        assert cluster.run(NO_LAUNCH, on=node, user="root").returncode == 0


def check_of(folder, *options, **keywords):
    (folder / "job.sh").write_text(JOB)
    command = ["sbatch", *options, "job.sh"]
    return Check(command, folder=folder, results=["answer.txt"], **keywords)


def test_a_failed_launch_is_a_hang_only_if_a_fault_may_have_caused_it(tmp_path):
    with check_of(tmp_path) as check:
        caused = check.trial([(NoLaunch(), when.output("step 2"))])
        run = check._checker.run(lambda trial: break_launches(trial.cluster))
        verdict, reason = judge.verdict(check._checker.trials.observe(run))

    assert (caused.verdict, "launch failed" in caused.reason) == ("hung", True), caused
    assert (verdict, "failed to launch job" in reason) == ("unverified", True), reason


@pytest.mark.parametrize("option", ["--requeue", "--wait"])
def test_nothing_is_tested_after_a_failed_launch_in_a_clean_run(option, tmp_path, monkeypatch):
    run = Runner.run
    monkeypatch.setattr(
        Runner, "run", lambda *given: run(*given, lambda trial: break_launches(trial.cluster))
    )

    with check_of(tmp_path, option, timeout=15) as check:
        trial = check.trial("preempt")

    assert (trial.verdict, "SLURMFAULT_SLOWDOWN" in trial.reason) == ("not-tested", True), trial
