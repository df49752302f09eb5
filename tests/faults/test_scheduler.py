import pytest

from slurmfault import DeadlineExceeded, SubmissionRefused, UsageError, faults, when


def test_an_outage_begins_and_ends_at_its_triggers(fault_cluster):
    outage = faults.Outage("slurmdbd")
    fault_cluster.inject(outage, when.after("sbatch"), until=when.before("sacct", nth=3))

    result = fault_cluster.run(
        "sacct; echo $? > codes; sbatch --wrap true\n"
        "for i in 1 2 3; do sacct; echo $? >> codes; done"
    )

    assert fault_cluster.read_text("codes").split() == ["0", "1", "1", "0"]
    assert "slurmdbd-unreachable" in result.signatures
    assert len(fault_cluster.jobs()) == 1


def test_a_job_outlives_a_controller_outage(fault_cluster, submit):
    outage = fault_cluster.inject(faults.Outage("slurmctld"), when.output("step 3"))
    job = submit()
    outage.wait()
    assert job.state == "RUNNING"
    assert "DOWN" in fault_cluster.run("scontrol ping").stdout

    outage.heal()

    assert job.wait(timeout=90).state == "COMPLETED"


def test_a_stalled_controller_times_out_and_then_accepts_the_job(fault_cluster, script):
    stall = fault_cluster.inject(faults.Stall("slurmctld"))
    with pytest.raises(SubmissionRefused, match=r"Socket timed out|Unexpected message received"):
        script("true")

    stall.heal()

    fault_cluster.run("until squeue -h -t all | grep .; do :; done", timeout=30)
    (job,) = fault_cluster.jobs()
    assert job.wait(timeout=60).state == "COMPLETED"


def test_faults_heal_in_the_order_they_came(fault_cluster, script):
    drain = fault_cluster.inject(faults.Drain("c1"))
    stall = fault_cluster.inject(faults.Stall("slurmctld"))
    outage = fault_cluster.inject(faults.Outage("slurmctld"))
    dbd = fault_cluster.inject(faults.Stall("slurmdbd"))

    for injection in (drain, dbd, stall, outage):
        injection.heal()

    assert script("true", "--nodelist=c1").wait(timeout=60).state == "COMPLETED"


@pytest.mark.slurmfault_site(accounting=False)
def test_a_site_without_accounting_still_records_attempts(fault_cluster, script):
    job = script("exit 3").wait(timeout=60)

    assert (job.exit_code, [attempt.state for attempt in job.attempts]) == (3, ["FAILED"])
    assert "accounting storage is disabled" in fault_cluster.run("sacct").stderr
    with pytest.raises(UsageError, match="needs a site with accounting"):
        fault_cluster.inject(faults.Outage("slurmdbd"))


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_banner_precedes_the_nth_command_only(fault_cluster, stream):
    text = "charging $(project) '4711'"
    injection = fault_cluster.inject(faults.Banner("sbatch", text, nth=2, stream=stream))

    results = [fault_cluster.run("sbatch --hold --wrap true") for _ in range(3)]

    assert [getattr(r, stream).startswith(text + "\n") for r in results] == [False, True, False]
    assert (injection.hits, len(fault_cluster.jobs())) == (1, 3)


def test_a_watched_sbatch_hands_on_its_input_and_environment_unchanged(fault_cluster):
    submit = "printf '#!/bin/sh\\nenv | grep -v ^SLURM | sort' | LANG=C sbatch --wait -o"
    fault_cluster.run(f"{submit} plain.out")
    fault_cluster.inject(faults.Drain("c2"), when.after("sbatch"))

    fault_cluster.run(f"{submit} watched.out")

    assert fault_cluster.read_text("watched.out") == fault_cluster.read_text("plain.out")


def test_a_failure_counts_the_users_calls_and_not_the_harnesss(fault_cluster, script):
    fault_cluster.inject(faults.CommandFailure("squeue", nth=2, times=2, returncode=9))
    script("true").wait(timeout=60)

    codes = [fault_cluster.run("squeue", on=on).returncode for on in ("login", "c1", "c2", "login")]

    assert codes == [0, 9, 9, 0]


@pytest.mark.parametrize("fault", [faults.CommandHang("sacct"), faults.CommandDelay("sacct", 600)])
def test_a_held_command_runs_once_healed(fault_cluster, fault):
    injection = fault_cluster.inject(fault)
    fault_cluster.run("(sacct > answer; touch done) &")
    injection.wait()
    with pytest.raises(DeadlineExceeded):
        fault_cluster.run("sacct", timeout=1)
    assert fault_cluster.read_text("answer") == ""

    injection.heal()

    assert "JobID" in fault_cluster.run("until [ -e done ]; do :; done; cat answer").stdout


def test_a_delay_passes_by_itself(fault_cluster):
    injection = fault_cluster.inject(faults.CommandDelay("scancel", 0.1))

    assert (fault_cluster.run("scancel --version").returncode, injection.hits) == (0, 1)


def test_rewrite_maps_a_commands_output_and_reports_its_own_error(fault_cluster):
    fault_cluster.inject(faults.Rewrite("sshare", str.upper, nth=2))
    fault_cluster.inject(faults.Rewrite("sshare", lambda text: f"site: {text}", nth=2))
    ask = "sshare --noheader --parsable2 --Users --format=User"

    assert fault_cluster.run(f"{ask}; {ask}").stdout == "user\nsite: USER\n"
    fault_cluster.inject(faults.Rewrite("sinfo", lambda text: {}["mine"]))
    with pytest.raises(KeyError, match="mine"):
        fault_cluster.run("sinfo")


def test_a_command_can_fail_with_the_users_own_words(fault_cluster):
    fault_cluster.inject(faults.CommandFailure("sprio", returncode=3, stderr="it's $(down)"))

    result = fault_cluster.run("sprio")

    assert (result.returncode, result.stderr) == (3, "it's $(down)\n")
