"""Priorities and their ageing, and preemption by QOS."""

from .bench import ProvedSite, qos_table

SITE = ProvedSite(
    """
SlurmctldHost=head
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageEnforce=limits,qos
SelectType=select/cons_tres
PreemptType=preempt/qos
PreemptMode=REQUEUE
PriorityType=priority/multifactor
PriorityFlags=NO_NORMAL_PART
PriorityFavorSmall=YES
PriorityMaxAge=60
PriorityDecayHalfLife=10
PriorityWeightAge=100
PriorityWeightAssoc=200
PriorityWeightFairshare=300
PriorityWeightJobSize=4000
PriorityWeightPartition=5
PriorityWeightQOS=600
NodeName=n1 CPUs=4 RealMemory=4000
PartitionName=main Nodes=ALL Default=YES PriorityJobFactor=7
"""
    + qos_table(
        normal={"Priority": 1},
        high={"Priority": 2, "Preempt": "low,safe"},
        low={"PreemptMode": "cancel", "GraceTime": "00:10:00"},
        safe={"PreemptMode": "cancel", "PreemptExemptTime": "00:30:00"},
    )
)
proves = SITE.proves


def factor(site, job, letter):
    return int(site.output(f"sprio -h -j {job.id} -o %{letter}"))


@proves(
    *("PriorityType", "PriorityFlags", "PriorityFavorSmall", "partitions' PriorityJobFactor"),
    *(f"PriorityWeight{name}" for name in ("Assoc", "Fairshare", "JobSize", "Partition", "QOS")),
    "QOS' Priority",
)
def each_factor_has_its_weight(site):
    site.output("sacctmgr -i modify user user set Priority=1", user="root")
    site.until(lambda: site.output("scontrol show assoc users=user flags=assoc"), r"Priority=1\b")
    site.start("--exclusive")
    small, large = site.submit(), site.submit("-c4")
    assert [factor(site, small, letter) for letter in "BPQ"] == [200, 5 * 7, 600 // 2]
    assert 0 < factor(site, small, "F") <= 300
    assert 4000 >= factor(site, small, "J") > factor(site, large, "J")


@proves("PreemptType", *(f"QOS' {key}" for key in ("Preempt", "PreemptMode", "GraceTime")))
def a_qos_is_preempted_in_its_own_way(site):
    patient = "trap 'echo warned' TERM; echo up; while :; do sleep 1; done"
    low = site.submit("--exclusive -q low", f'srun bash -c "{patient}"').wait_for(output="up")
    high = site.submit("-q high")
    low.wait_for(output="warned")
    assert (low.state, high.state) == ("RUNNING", "PENDING")
    site.skip(600)
    assert low.wait().state == "PREEMPTED"


@proves("QOS' PreemptExemptTime")
def a_young_job_is_not_preempted(site):
    safe = site.start("--exclusive -q safe")
    site.holds_back("-q high", "Resources")
    assert safe.state == "RUNNING"
    site.skip(1800)
    assert safe.wait().state == "PREEMPTED"


@proves("PriorityWeightAge", "PriorityMaxAge", "PriorityDecayHalfLife")
def a_job_ages_and_usage_decays(site):
    def usage():
        return int(site.output("sshare -hUPo RawUsage"))

    site.recalculate()
    before = usage()
    site.output("sbatch --exclusive --mem=1 hold.sh", user="root")  # its usage is not the user's
    site.until(lambda: site.output("squeue -ho %T"), "RUNNING")
    job = site.holds_back("", "Resources")
    site.until(lambda: site.shown(job, "AccrueTime"), r"\d")
    site.skip(1800)
    site.recalculate()
    site.until(lambda: str(factor(site, job, "A")), "^5[0-9]$")
    assert 0 < usage() < before / 6  # after three half-lives
