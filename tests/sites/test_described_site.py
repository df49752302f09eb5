"""A site with unlike nodes, limits and hooks of its own."""

import pytest

from slurmfault import Cluster, FaultNeverFired, Site, SubmissionRefused, UsageError, faults, when

FILTER = """
function slurm_job_submit(job, partitions, uid)
    if job.comment == nil then
        slurm.log_user("every job needs a --comment")
        return slurm.ERROR
    end
    return slurm.SUCCESS
end
function slurm_job_modify() return slurm.SUCCESS end
return slurm.SUCCESS
"""
SITE = Site(
    node_groups={"small[1-2]": {"CPUs": 4}, "gpu01.cluster": {"Gres": "gpu:a100:2,scratch:10G"}},
    partitions={"short": {"MaxTime": 30, "Nodes": "small[1-2]"}, "gpu": {"AllowGroups": "gpus"}},
    qos={"normal": {"MaxSubmitJobsPerUser": 1}, "urgent": {"Preempt": "normal"}},
    accounts=["abc@h100"],
    groups=["gpus"],
    config={
        "JobSubmitPlugins": "lua",
        "PreemptType": "preempt/qos",
        "EnforcePartLimits": "ALL",
        "TaskProlog": "/etc/slurm/task_prolog",
    },
    files={
        "/etc/slurm/job_submit.lua": FILTER,
        "/etc/slurm/task_prolog": "#!/bin/sh\necho export FROM_PROLOG=yes\n",
        "/etc/profile.d/site.sh": "echo Welcome; export SCRATCH=/shared/work\n",
        "/usr/local/bin/sinfo": '#!/bin/sh\necho wrapped; exec /usr/bin/sinfo "$@"\n',
    },
    private_tmp=True,
    shm_mb=32,
    attribute_cache=0,
    memory_limits=False,
)
pytestmark = pytest.mark.slurmfault_site(SITE)
OK = "--comment=x"


def test_sbcast_reaches_the_jobs_own_tmp_on_every_node(script):
    job = script("echo sent > data; sbcast data /tmp/copy && srun cat /tmp/copy", OK, "-N2").wait()

    assert job.output == "sent\nsent\n"


def test_its_names_hooks_and_limits_hold(fault_cluster, script):
    job = script(
        "echo $SLURMD_NODENAME $SLURM_JOB_ACCOUNT $CUDA_VISIBLE_DEVICES $FROM_PROLOG $SCRATCH\n"
        "df -m --output=size /dev/shm | tail -1; python3 -c 'b\"x\" * 2**27'",
        *(OK, "--partition=gpu", "--gres=gpu:a100:2,scratch:1G", "--mem=32M"),
    ).wait()

    assert job.output.split() == ["gpu01.cluster", "abc@h100", "0,1", "yes", "/shared/work", "32"]
    assert (job.state, job.attempts[0].nodes) == ("COMPLETED", ("gpu01.cluster",))
    assert fault_cluster.run("sinfo -h -p short -o %l").stdout == "wrapped\n30:00\n"
    script("true", OK, "--hold")
    for options, words in [
        ((), "every job needs a --comment"),
        ((OK, "--qos=urgent", "--time=31"), "time limit is invalid"),
        ((OK, "--qos=urgent", "--cpus-per-task=5"), "configuration is not|CPU count|processors"),
        ((OK,), "QOSMaxSubmitJobPerUserLimit"),
    ]:
        with pytest.raises(SubmissionRefused, match=words):
            script("true", *options)


def test_preemption_goes_by_qos_past_the_filter_and_wipes_the_jobs_tmp(fault_cluster, script):
    fault_cluster.inject(faults.Preempt(), when.output("saved"))

    job = script("ls /tmp /dev/shm; touch /tmp/a /dev/shm/a; echo saved", OK, "-w", "small1").wait()

    assert [attempt.state for attempt in job.attempts] == ["PREEMPTED", "COMPLETED"]
    assert job.output == "/dev/shm:\n\n/tmp:\nsaved\n"
    assert fault_cluster.run("ls /tmp", on="small1").stdout == ""


def test_a_qos_that_nothing_may_preempt_is_not_preempted(fault_cluster, script):
    script("echo up; sleep 600", OK, "--qos=urgent").wait_for(output="up")

    with pytest.raises(FaultNeverFired, match="no QOS of the site may preempt the QOS urgent"):
        fault_cluster.inject(faults.Preempt())


def test_without_an_attribute_cache_every_host_sees_each_change_at_once(fault_cluster):
    def on(node, command):
        return fault_cluster.run(command, on=node).stdout

    assert on("small1", "ls file; (exec 3> held; echo unflushed >&3; sleep 600) &") == ""
    on("small2", "echo one > file; until [ -s held ]; do :; done")
    assert on("small1", "cat file") == "one\n"
    appends = "for n in $(seq 200); do echo line >> file; done"
    on("login", f"srun {OK} -N2 sh -c '{appends}'")
    assert on("small2", "cat held; wc -l < file") == "unflushed\n401\n"


@pytest.mark.slurmfault_needs("memory")
def test_faults_on_a_jobs_resources_work_there(fault_cluster, script):
    fault_cluster.inject(faults.MissingProc(), when.output("up"))
    fault_cluster.inject(faults.ScratchFull(), when.output("up"))
    fault_cluster.inject(faults.MemoryPressure(free_mb=50), when.output("up"))

    job = script("echo up; ls /proc; echo x > /tmp/a; python3 -c 'b\"x\" * 2**27'", OK).wait()

    assert (job.state, "cpuinfo" in job.output) == ("OUT_OF_MEMORY", False)
    assert "No space left on device" in job.output


def test_the_time_limit_and_a_lost_node_work_there(fault_cluster, script):
    fault_cluster.inject(faults.NodeLoss(), when.output("attempt 0"))
    fault_cluster.inject(faults.TimeLimit(), when.output("attempt 1"))

    job = script("echo attempt ${SLURM_RESTART_COUNT:-0}; sleep 600", OK).wait()

    assert [attempt.state for attempt in job.attempts] == ["NODE_FAIL", "TIMEOUT"]


@pytest.mark.engine
def test_a_file_in_a_folders_place_is_the_sites_mistake():
    with pytest.raises(UsageError, match=r"files cannot be installed.*Is a directory"):
        Cluster(Site(nodes=1, accounting=False, files={"/etc/slurm": ""})).__enter__()


@pytest.mark.slurmfault_site(Site(nodes=1, cpus=2, config={"TaskPlugin": "task/affinity"}))
def test_tasks_are_bound_and_root_has_its_own_path(fault_cluster, script):
    job = script("srun --cpu-bind=threads grep Cpus_allowed_list /proc/self/status", "-n2").wait()

    masks = [line.split()[1] for line in job.output.splitlines()]
    assert len({int(mask) for mask in masks}) == 2
    found = [fault_cluster.run("command -v useradd", user=name) for name in ("user", "root")]
    assert [each.stdout for each in found] == ["", "/usr/sbin/useradd\n"]
