"""`diagnose --job`, from the one file for login nodes, against real Slurm."""

import pytest

from slurmfault import Cluster, faults, when

from .inside import NEWER_PYTHON, Staff

pytestmark = pytest.mark.slurmfault_site(
    users=["other"], modules=NEWER_PYTHON if Cluster().slurm == "20.11" else {}
)
FORGETFUL = pytest.mark.slurmfault_site(config={"MinJobAge": 2})


@pytest.fixture
def staff(fault_cluster):
    return Staff(fault_cluster)


def causes(report):
    return [(each["signature"], each["fatal"]) for each in report["findings"]]


def forget(cluster, job):
    cluster.run(f"while scontrol show job {job.id}; do sleep 0.2; done")


@pytest.mark.slurmfault_needs("memory")
def test_it_quotes_the_limit_and_writes_a_reply(script, staff):
    job = script("conda activate x; python3 -c 'b\"x\" * (300 << 20)'", "--mem=100M").wait()

    assert causes(staff.diagnose(job.id)) == [("host-oom", True), ("conda-not-initialized", None)]
    reply = staff.run("diagnose", "--job", job.id, "--reply").stdout
    assert "The job had 100M on each node." in reply
    assert "--mem=200M" in reply
    assert "conda" not in reply


def test_an_earlier_attempt_is_not_the_cause_of_the_end(fault_cluster, script, staff):
    fault_cluster.inject(faults.Preempt(), when.output("first"))
    steps = '[ -n "$SLURM_RESTART_COUNT" ] || { echo first; sleep 60; }; absent'
    job = script(steps, "--requeue", "--open-mode=append", "-o", "%x-%5j.log").wait()

    report = staff.diagnose(job.id)

    assert causes(report) == [("command-not-found", True), ("preempted", False)]
    assert report["tasks"][0]["logs"] == [f"/shared/work/script.sh-{job.id:0>5}.log"]


def test_a_time_limit_is_named_although_the_log_is_elsewhere(fault_cluster, script, staff):
    fault_cluster.inject(faults.TimeLimit(), when.job_state("RUNNING"))
    job = script("sleep 600", "--time=30", "-o", "/dev/null").wait()

    (finding,) = staff.diagnose(job.id)["findings"]

    assert (finding["signature"], finding["fatal"], finding["file"]) == (
        "time-limit",
        True,
        "<slurm>",
    )
    assert finding["facts"][-1] == "Try --time=01:00:00."


def test_an_array_is_grouped_by_cause_and_node(script, staff):
    tasks = """case $SLURM_ARRAY_TASK_ID in
        1|2|5) kill -SEGV $$ ;; 3) python3 -c '{}["a"]' ;; 4) exit 3 ;; *) echo fine ;; esac"""
    job = script(tasks, "--array=0-6", "-w", "c1").wait()

    text = " ".join(staff.run("diagnose", "--job", job.id).stdout.split())

    for row in ("segfault 3 {}_[1-2,5]", "own error) 1 {}_[3]", "(completed) 2 {}_[0,6]"):
        assert row.format(job.id) in text
    for words in ("c1: 5 of 7", "Empty logs: 4", "--array=1-5", "KeyError: 'a'"):
        assert words in text
    assert [task["id"] for task in staff.diagnose(f"{job.id}_3")["tasks"]] == [f"{job.id}_3"]


def test_a_pending_job_gets_its_reason(script, staff):
    job = script("true", "--hold", "--array=1-3")

    report = staff.diagnose(job.id)

    assert [(task["reason"], task["cause"]) for task in report["tasks"]] == [
        ("JobHeldUser", "pending-forever")
    ] * 3
    assert (report["unseen"], report["resubmit"]) == ([], None)


def test_a_log_that_is_not_ours_is_named_as_unseen(script, staff):
    job = script("chmod 600 slurm-$SLURM_JOB_ID.out; kill -SEGV $$").wait()

    report = staff.diagnose(job.id, user="other")

    assert causes(report) == [("segfault", True)]
    assert any(each.endswith(".out was not read: Permission denied.") for each in report["unseen"])


def test_root_does_not_follow_a_users_link_to_a_closed_file(script, staff):
    staff.login.run(["sh", "-c", "umask 077; echo 'KeyError: secret' > /tmp/closed"])
    job = script("ln -sf /tmp/closed slurm-$SLURM_JOB_ID.out; exit 1").wait()

    said = staff.run("diagnose", "--job", job.id, user="root").stdout

    assert ("secret" in said, "does not belong to user" in said) == (False, True)


@FORGETFUL
def test_a_purged_job_is_found_in_accounting(fault_cluster, script, staff):
    job = script("#SBATCH -o own-%j.txt\n#SBATCH -J 'a|b'\nabsent").wait()
    forget(fault_cluster, job)

    report = staff.diagnose(job.id)

    assert report["tasks"][0]["name"] == "a|b"
    if fault_cluster.slurm >= "21.08":  # accounting names the script since then
        assert causes(report) == [("command-not-found", True)]
    else:
        assert "There is no log" in report["unseen"][0]


@FORGETFUL
@pytest.mark.slurmfault_site(accounting=False)
def test_without_accounting_the_log_is_left(fault_cluster, script, staff):
    held = script("true", "--hold")
    job = script("python3 -c 'import absent'").wait()
    forget(fault_cluster, job)

    known, forgotten = staff.diagnose(held.id), staff.diagnose(job.id)
    never = staff.run("diagnose", "--job", "4711")

    assert causes(known) == [("pending-forever", None)]
    assert "keeps no accounts" in known["unseen"][0]
    assert causes(forgotten) == [("package-missing", True)]
    assert (never.returncode, "does not know job 4711" in never.stderr) == (2, True)


def test_it_only_reads(fault_cluster, script, staff):
    job = script("kill -SEGV $$").wait()
    state = "scontrol show job; scontrol show node | grep State=; ls -lR"
    before = fault_cluster.run(state).stdout

    staff.diagnose(job.id)

    assert fault_cluster.run(state).stdout == before


def test_the_one_file_also_imports_a_site_and_offers_nothing_else(staff):
    staff.login.run(["sh", "-c", "printf 'NodeName=n[1-4]\\nPartitionName=a Nodes=ALL' > /tmp/c"])

    assert "[tool.slurmfault" in staff.run("site", "/tmp/c").stdout
    assert staff.run("--version").stdout.startswith("slurmfault 0.")
    assert "invalid choice" in staff.run("up").stderr
