"""A site that gives whole nodes, preempts by tier, and lets jobs overrun."""

from .bench import ProvedSite

SITE = ProvedSite(
    """
SlurmctldHost=head
SelectType=select/linear
SelectTypeParameters=CR_Memory
DefMemPerNode=500
MaxMemPerNode=900
EnforcePartLimits=ANY
JobRequeue=0
MinJobAge=2000
VSizeFactor=200
OverTimeLimit=10
PropagateResourceLimitsExcept=NOFILE
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
PreemptParameters=send_user_signal
PreemptExemptTime=00:05:00
NodeName=n[1-3] Sockets=1 CoresPerSocket=2 ThreadsPerCore=2 RealMemory=1000
PartitionName=low Nodes=ALL Default=YES GraceTime=600
PartitionName=safe Nodes=ALL PreemptMode=OFF OverTimeLimit=30
PartitionName=high Nodes=ALL PriorityTier=2
"""
)
proves = SITE.proves


@proves("SelectType", "DefMemPerNode", "MaxMemPerNode")
def a_job_gets_a_whole_node(site):
    assert (site.given("", "SLURM_JOB_CPUS_PER_NODE"), site.memory("")) == (["4"], 500)
    site.takes("--mem=900", refuses="--mem=901", saying="Memory")


@proves("VSizeFactor")
def virtual_memory_is_limited_too(site):
    assert site.submit(script="ulimit -v").wait().output == f"{2 * 500 * 1024}\n"


@proves("JobRequeue")
def a_job_cannot_be_requeued_unless_it_asks(site):
    plain, asking = site.start(), site.start("--requeue")
    assert "disabled" in site.complaint(f"scontrol requeue {plain.id}")
    site.output(f"scontrol requeue {asking.id}")


@proves("PropagateResourceLimitsExcept")
def one_limit_stays_behind(site):
    files, size = site.output(
        "ulimit -Sn 99 -Sf 9999; srun bash -c 'ulimit -Sn; ulimit -Sf'"
    ).split()
    assert (int(files) > 99, size) == (True, "9999")


@proves(
    *("PreemptMode", "PreemptParameters", "PreemptExemptTime"),
    *("partitions' PreemptMode", "partitions' GraceTime"),
)
def a_lower_tier_is_warned_and_then_cancelled(site):
    script = "trap 'echo warned' USR1; echo up; while :; do sleep 1; done"
    low = site.submit("-w n1 --requeue -t60 --signal=B:USR1@1", script).wait_for(output="up")
    safe = site.start("-w n2 -p safe")
    for node in ("n1", "n2"):
        site.holds_back(f"-w {node} -p high", "Resources|Priority")
    assert "warned" not in low.output
    site.skip(300)
    assert low.wait_for(output="warned").state == "RUNNING"
    site.skip(600)
    assert (low.wait().state, safe.state) == ("PREEMPTED", "RUNNING")


@proves("OverTimeLimit", "partitions' OverTimeLimit", "MinJobAge")
def jobs_overrun_and_are_then_forgotten(site):
    first, usual, longer = (site.start(each) for each in ("-t1", "-t6", "-t1 -p safe"))
    site.skip(12 * 60)
    assert (first.wait().state, usual.state, longer.state) == ("TIMEOUT", "RUNNING", "RUNNING")
    site.skip(20 * 60)
    assert (usual.wait().state, longer.wait().state) == ("TIMEOUT", "TIMEOUT")
    assert site.shown(first, "JobState") == "TIMEOUT"
    site.skip(20 * 60)
    site.until(lambda: site.cluster.run(f"scontrol show job {first.id}").stderr, "Invalid job id")
