"""Trouble of the cluster's own is not held against the job."""

import pytest

from slurmfault import Check, faults, when
from slurmfault._audit.observer import Observer
from slurmfault._check import judge
from slurmfault._check.runner import Runner
from slurmfault._cli import main
from slurmfault._timeline import schedule

pytestmark = pytest.mark.engine

JOB = "#!/bin/bash\nfor n in 1 2 3 4; do echo step $n; sleep .2; done\necho 4 > answer.txt\n"
NO_LAUNCH = "mount --bind /bin/false /usr/sbin/slurmstepd"
LOSE_A_NODE = """
until node=$(squeue -h -t RUNNING -o %N) && [ "$node" ]; do :; done
scontrol update NodeName=$node State=DOWN Reason=test
"""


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


def test_a_schedule_that_the_cluster_spoilt_is_not_tested(tmp_path, monkeypatch):
    """The tests that --explore writes pass on `unverified`."""
    inject = schedule.inject_in_turn

    def on_a_broken_cluster(steps, how):
        break_launches(how.__self__.cluster)
        inject(steps, how)

    with check_of(tmp_path) as check:
        monkeypatch.setattr(schedule, "inject_in_turn", on_a_broken_cluster)
        trial = check.trial([(faults.Preempt(), when.output("step 2"))])

    assert (trial.verdict, "failed to launch job" in trial.reason) == ("not-tested", True), trial


def test_an_audit_tests_nothing_after_a_clean_run_lost_a_node(tmp_path, monkeypatch, capsys):
    observe = Observer.observe

    def with_a_lost_node(observer):
        controller = observer.session.hosts.controller
        observer.session.in_background(lambda: controller.run(["sh", "-c", LOSE_A_NODE]))
        return observe(observer)

    monkeypatch.setattr(Observer, "observe", with_a_lost_node)
    monkeypatch.chdir(tmp_path)
    client = ["sbatch", "--wait", "--no-requeue", "--wrap", "sleep 600"]

    status = main(["audit", "--faults=banner", "--", *client])

    printed = " ".join(capsys.readouterr().out.split())
    assert (status, "banner not-tested" in printed) == (5, True), printed
    assert "ended NODE_FAIL" in printed


@pytest.mark.parametrize("option", ["--requeue", "--wait"])
def test_nothing_is_tested_after_a_failed_launch_in_a_clean_run(option, tmp_path, monkeypatch):
    run = Runner.run
    monkeypatch.setattr(
        Runner, "run", lambda *given: run(*given, lambda trial: break_launches(trial.cluster))
    )

    with check_of(tmp_path, option, timeout=15) as check:
        trial = check.trial("preempt")

    assert (trial.verdict, "SLURMFAULT_SLOWDOWN" in trial.reason) == ("not-tested", True), trial
