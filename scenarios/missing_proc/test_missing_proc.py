from slurmfault import faults, scenario, when

RESULTS = "[1, 4, 9, 16, 25]"


def run(cluster, script, *, fault=True):
    cluster.upload("cases.py", script)
    if fault:
        cluster.inject(faults.MissingProc(), when.output("case 2 done"))
    return cluster.sbatch(script).wait(timeout=90)


@scenario.control("missing-proc")
def test_with_proc_all_cases_are_done(fault_cluster):
    job = run(fault_cluster, "plain.sbatch", fault=False)

    assert job.state == "COMPLETED"
    assert fault_cluster.read_text("results.json") == RESULTS


@scenario.reproduces("missing-proc")
def test_psutil_fails_when_proc_vanishes_between_cases(fault_cluster):
    job = run(fault_cluster, "plain.sbatch")

    assert job.state == "FAILED"
    assert "No such file or directory: '/proc/stat'" in job.output
    assert "case 3 done" not in job.output
    # As in the field, whoever looks afterwards finds nothing wrong.
    assert fault_cluster.run("srun --nodelist=c1 test -r /proc/stat").returncode == 0


@scenario.non_fix("missing-proc")
def test_checking_proc_at_the_start_does_not_help(fault_cluster):
    job = run(fault_cluster, "checked.sbatch")

    assert "the check passed" in job.output
    assert job.state == "FAILED"


@scenario.mitigation
def test_results_per_case_and_a_requeue_finish_the_work(fault_cluster):
    job = run(fault_cluster, "requeued.sbatch")

    first, second = job.attempts
    assert (first.state, second.state) == ("REQUEUED", "COMPLETED")
    assert "missing-proc" in first.signatures
    assert "case 2 skipped\ncase 3 done" in second.output
    assert fault_cluster.read_text("results.json") == RESULTS
