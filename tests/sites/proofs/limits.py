"""What nodes, partitions and QOS allow."""

from .bench import ProvedSite, qos_table

DENY = {"Flags": "DenyOnLimit"}
SITE = ProvedSite(
    """
ClusterName=Limits
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageEnforce=limits,qos,safe
EnforcePartLimits=ALL
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
DefMemPerGPU=700
DefCpuPerGPU=4
MaxMemPerCPU=2000
Licenses=matlab:2
NodeName=a CPUs=16 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=8000 TmpDisk=100 \\
    Gres=gpu:a100:2 Features=ib Weight=9
NodeName=b Sockets=2 CoresPerSocket=5 CoreSpecCount=2 RealMemory=8500 MemSpecLimit=500 Weight=5
PartitionName=DEFAULT Nodes=b
PartitionName=ib Nodes=feature{ib}
PartitionName=main Nodes=ALL Default=YES
PartitionName=closed State=DRAIN
PartitionName=short MaxTime=30 DefaultTime=7
PartitionName=pairs Nodes=ALL MinNodes=2
PartitionName=single Nodes=ALL MaxNodes=1
PartitionName=narrow MaxCPUsPerNode=2
PartitionName=percpu DefMemPerCPU=300 MaxMemPerCPU=500
PartitionName=pernode DefMemPerNode=900 MaxMemPerNode=1000 DefMemPerCPU=1
PartitionName=pergpu Nodes=a DefMemPerGPU=1100 DefCpuPerGPU=6
PartitionName=whole Exclusive=NODE
PartitionName=twice OverSubscribe=FORCE:2
PartitionName=own Exclusive=USER
PartitionName=sockets SelectTypeParameters=CR_Socket_Memory
PartitionName=unseen Hidden=YES
PartitionName=spread Nodes=ALL LLN=YES
PartitionName=booked ReqResv=YES
PartitionName=staff RootOnly=YES
PartitionName=club AllowAccounts=club AllowQos=wall AllowGroups=members
PartitionName=wheel AllowGroups=root
PartitionName=public DenyAccounts=club DenyQos=wall
PartitionName=capped QOS=size
PartitionName=dear TRESBillingWeights="CPU=10,Mem=0.25G"
"""
    + qos_table(
        normal={},
        wall={"MaxWall": "00:10:00", **DENY},
        patient={"MaxWall": "00:10:00"},
        long={"MaxWall": "02:00:00", "Flags": "PartitionTimeLimit"},
        size={"MaxTRES": "cpu=3", **DENY},
        bill={"MaxTRES": "billing=25", **DENY},
        half={"MaxTRES": "cpu=25", "Flags": "DenyOnLimit,Relative"},
        least={"MinTRES": "cpu=2", **DENY},
        pernode={"MaxTRESPerNode": "cpu=3", **DENY},
        peruser={"MaxTRESPU": "gres/gpu=1", **DENY},
        peraccount={"MaxTRESPA": "cpu=3", **DENY},
        group={"GrpTRES": "cpu=3", **DENY},
        minutes={"MaxTRESMins": "cpu=10", **DENY},
        budget={"GrpTRESMins": "cpu=10"},
        running={"GrpTRESRunMins": "cpu=10"},
        cheap={"GrpTRESRunMins": "cpu=10", "UsageFactor": "0.100000"},
        hours={"GrpWall": "00:10:00"},
        onejob={"GrpJobs": 1},
        userjob={"MaxJobsPU": 1},
        accountjob={"MaxJobsPA": 1},
        onesubmit={"GrpSubmit": 1},
        usersubmit={"MaxSubmitPU": 1},
        accountsubmit={"MaxSubmitPA": 1},
    )
)
proves = SITE.proves
UNAVAILABLE = "configuration is not available|can not be satisfied"


@proves("ClusterName")
def the_cluster_has_its_name(site):
    assert site.given("", "SLURM_CLUSTER_NAME") == ["limits"]


@proves("AccountingStorageEnforce")
def an_unknown_account_is_refused(site):
    site.takes("-A club", refuses="-A stranger", saying="Invalid account")


@proves("Licenses")
def licences_are_counted(site):
    site.takes("-L matlab:2", refuses="-L matlab:3", saying="Invalid license")


@proves("SelectType", "SelectTypeParameters", "nodes' ThreadsPerCore")
def a_job_gets_one_whole_core(site):
    assert site.given("-w a", "SLURM_JOB_CPUS_PER_NODE")[0] == "2"


@proves("DefMemPerCPU", "DefMemPerGPU", "DefCpuPerGPU")
def a_job_gets_the_sites_defaults(site):
    assert site.memory("") == 100
    job = site.start("--gres=gpu:1")
    assert (site.shown(job, "NumCPUs"), site.shown(job, "MemPerTres")[-3:]) == ("4", "700")


@proves("MaxMemPerCPU")
def more_memory_costs_more_cpus(site):
    assert site.given("-w b --mem=5000", "SLURM_JOB_CPUS_PER_NODE") == ["3"]


@proves("CPUs", "Sockets", "CoresPerSocket", of="nodes'")
def a_node_has_its_processors(site):
    site.takes("-c16", refuses="-c17", saying=UNAVAILABLE)
    site.takes("--sockets-per-node=2", refuses="--sockets-per-node=3", saying=UNAVAILABLE)
    site.takes("--cores-per-socket=4", refuses="--cores-per-socket=5", saying=UNAVAILABLE)


@proves("RealMemory", "TmpDisk", "Gres", "Features", of="nodes'")
def a_node_has_its_resources(site):
    site.takes("-c4 --mem=8000", refuses="-c8 --mem=8001", saying=UNAVAILABLE)
    site.takes("--tmp=100", refuses="--tmp=101", saying=UNAVAILABLE)
    site.takes("--gres=gpu:a100:2", refuses="--gres=gpu:a100:3", saying=UNAVAILABLE)
    assert site.given("-C ib", "SLURM_NODELIST") == site.given("-p ib", "SLURM_NODELIST") == ["a"]


@proves("nodes' Weight", "partitions' Default")
def a_job_goes_to_the_default_partitions_lightest_node(site):
    assert site.given("", "SLURM_JOB_PARTITION", "SLURM_NODELIST") == ["main", "b"]


@proves()
def no_job_gets_the_reserved_cores(site):
    assert site.given("-w b --exclusive", "SLURM_JOB_CPUS_PER_NODE") == ["8"]


@proves("EnforcePartLimits", "partitions' MaxTime", "partitions' DefaultTime")
def a_partition_limits_time(site):
    site.takes("-p short -t30", refuses="-p short -t31", saying="time limit is invalid")
    assert site.shown(site.submit("-p short --hold"), "TimeLimit") == "00:07:00"


@proves("MinNodes", "MaxNodes", "MaxCPUsPerNode", of="partitions'")
def a_partition_limits_size(site):
    site.takes("-p pairs -N2", refuses="-p pairs -N1", saying="Node count")
    site.takes("-p single -N1", refuses="-p single -N2", saying="Node count")
    site.takes("-p narrow -c2", refuses="-p narrow -c3", saying=f"{UNAVAILABLE}|More processors")


@proves("DefMemPerCPU", "MaxMemPerCPU", "DefMemPerNode", "MaxMemPerNode", of="partitions'")
def a_partition_has_its_own_memory(site):
    assert site.memory("-p percpu") == 300
    assert site.given("-p percpu --mem=2000", "SLURM_JOB_CPUS_PER_NODE") == ["4"]
    assert site.memory("-p pernode") == 900
    site.takes("-p pernode --mem=1000", refuses="-p pernode --mem=1001", saying="Memory")


@proves("DefMemPerGPU", "DefCpuPerGPU", of="partitions'")
def a_partition_has_its_own_defaults_for_a_gpu(site):
    job = site.start("-p pergpu --gres=gpu:1")
    assert (site.shown(job, "NumCPUs"), site.shown(job, "MemPerTres")[-4:]) == ("6", "1100")


@proves("OverSubscribe", "SelectTypeParameters", of="partitions'")
def a_partition_shares_nodes_in_its_own_way(site):
    assert site.given("-p whole", "SLURM_JOB_CPUS_PER_NODE") == ["8"]
    assert site.given("-p sockets", "SLURM_JOB_CPUS_PER_NODE") == ["4"]
    assert [site.start("-p twice -c8").state for _ in range(2)] == ["RUNNING"] * 2


@proves("partitions' ExclusiveUser")
def a_node_is_one_users_at_a_time(site):
    site.start("-p own")
    assert site.given("-p own", "SLURM_NODELIST") == ["b"]
    assert site.cluster.run("srun -p own --immediate=1 true", user="root").returncode != 0
    site.clear()
    site.output("srun -p own true", user="root")


@proves("partitions' LLN")
def the_least_loaded_node_goes_first(site):
    site.output("scontrol update NodeName=a Weight=5", user="root")
    first = site.start("-w a -c12")
    nodes = [site.given(f"-p {name}", "SLURM_NODELIST") for name in ("main", "spread")]
    assert (first.state, nodes) == ("RUNNING", [["a"], ["b"]])
    site.output("scontrol update NodeName=a Weight=9", user="root")


@proves("State", "Hidden", "ReqResv", "RootOnly", of="partitions'")
def a_partition_can_be_closed(site):
    site.takes("", refuses="-p closed", saying="partition not available")
    site.takes("", refuses="-p booked", saying="Access/permission denied")
    site.takes("", refuses="-p staff", saying="Access/permission denied")
    assert "unseen" not in site.output("sinfo -ho %R")
    assert "unseen" in site.output("sinfo -aho %R")


@proves("AllowAccounts", "AllowQos", "AllowGroups", "DenyAccounts", "DenyQos", of="partitions'")
def a_partition_chooses_its_users(site):
    member = "-p club -A club -q wall"
    site.takes(member, refuses=f"{member} -A research", saying="Invalid account")
    site.takes(member, refuses=f"{member} -q normal", saying="Invalid qos")
    site.takes(member, refuses="-p wheel", saying="group not permitted")
    site.takes("-p public", refuses="-p public -A club", saying="Invalid account")
    site.takes("-p public", refuses="-p public -q wall", saying="Invalid qos")


@proves("partitions' QOS", "partitions' TRESBillingWeights")
def a_partition_has_its_qos_and_its_prices(site):
    site.takes("-p capped -c3", refuses="-p capped -c4", saying="QOSMaxCpuPerJob")
    site.takes("-p dear -q bill -c2", refuses="-p dear -q bill -c3", saying="QOSMaxBilling")
    site.output("sbatch --test-only -q bill -c3 hold.sh")


@proves("Flags", "MaxWallDurationPerJob", of="QOS'")
def a_qos_refuses_or_holds_back_a_long_job(site):
    site.takes("-q wall -t10", refuses="-q wall -t11", saying="QOSMaxWall")
    assert site.holds_back("-q patient -t11", "QOSMaxWall").state == "PENDING"
    site.output("srun -p short -q long -t60 true")


@proves("MinTRESPerJob", "GrpTRES", *(f"MaxTRESPer{n}" for n in ("Job", "Node")), of="QOS'")
def a_qos_limits_a_jobs_size(site):
    site.takes("-q size -c3", refuses="-q size -c4", saying="QOSMaxCpuPerJob")
    site.takes("-q half -c6", refuses="-q half -c7", saying="QOSMaxCpuPerJob")  # a quarter of 24
    site.takes("-q least -c2", refuses="-q least -c1", saying="QOSMinCpu")
    site.takes("-q pernode -c3", refuses="-q pernode -c4", saying="QOSMaxCpuPerNode")
    site.takes("-q group -c3", refuses="-q group -c4", saying="QOSGrpCpu")


@proves("MaxTRESPerUser", "MaxTRESPerAccount", of="QOS'")
def a_qos_limits_users_and_accounts(site):
    site.takes("-q peruser --gres=gpu:1", refuses="-q peruser --gres=gpu:2", saying="GRESPerUser")
    site.takes("-q peraccount -c3", refuses="-q peraccount -c4", saying="CpuPerAccount")


@proves("MaxTRESMinsPerJob", "GrpTRESMins", "GrpTRESRunMins", "GrpWall", of="QOS'")
def a_qos_limits_minutes(site):
    for qos, reason in {
        "minutes": "QOSMaxCpuMinutes",
        "budget": "QOSGrpCPUMinutes",
        "running": "QOSGrpCPURunMinutes",
        "hours": "QOSGrpWall",
    }.items():
        site.output(f"srun -q {qos} -t5 true")
        site.holds_back(f"-q {qos} -t20", reason)


@proves("QOS' UsageFactor")
def a_cheap_qos_uses_up_less(site):
    assert [site.start(f"-q {qos} -t8").state for qos in ("cheap", "cheap", "running")] == [
        "RUNNING"
    ] * 3
    site.holds_back("-q running -t8", "QOSGrpCPURunMinutes")


@proves("GrpJobs", "MaxJobsPerUser", "MaxJobsPerAccount", of="QOS'")
def a_qos_limits_running_jobs(site):
    reasons = {"onejob": "GrpJobs", "userjob": "JobsPerUser", "accountjob": "JobsPerAccount"}
    for job in [site.submit(f"-q {qos}") for qos in reasons]:
        job.wait_for(state="RUNNING")
    for qos, reason in reasons.items():
        site.holds_back(f"-q {qos}", reason)


@proves("GrpSubmitJobs", "MaxSubmitJobsPerUser", "MaxSubmitJobsPerAccount", of="QOS'")
def a_qos_limits_submitted_jobs(site):
    for qos in ("onesubmit", "usersubmit", "accountsubmit"):
        site.submit(f"-q {qos} --hold")
        site.takes("", refuses=f"-q {qos}", saying="Submit")
