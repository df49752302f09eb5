"""How jobs and steps run, on a site with no accounting, and tiers that preempt nothing."""

from slurmfault import faults

from .bench import ProvedSite

HOOKS = {
    "Prolog": "/site/prolog",
    "Epilog": "/site/epilog",
    "PrologSlurmctld": "/site/before",
    "EpilogSlurmctld": "/site/after",
    "TaskProlog": "/site/task-prolog",
    "TaskEpilog": "/site/task-epilog",
    "SrunProlog": "/site/srun-prolog",
    "SrunEpilog": "/site/srun-epilog",
}
SITE = ProvedSite(
    """
SlurmctldHost=head
SelectTypeParameters=CR_CPU
SchedulerType=sched/builtin
SchedulerParameters=max_array_tasks=5
DependencyParameters=kill_invalid_depend
FirstJobId=7000
JobFileAppend=1
KillOnBadExit=1
LaunchParameters=test_exec
MaxArraySize=20
MaxJobCount=200
MaxStepCount=3
MaxTasksPerNode=6
MpiDefault=pmi2
PrivateData=jobs
PrologFlags=Alloc
PropagateResourceLimits=NOFILE
RequeueExit=42
RequeueExitHold=43
WaitTime=2
JobSubmitPlugins=lua
CliFilterPlugins=lua
NodeName=n[1-2] CPUs=2 RealMemory=4000
PartitionName=slow Nodes=ALL Default=YES
PartitionName=fast Nodes=ALL PriorityTier=2
"""
    + "".join(f"{key}={path}\n" for key, path in HOOKS.items()),
    files={
        **{path: f'#!/bin/sh\ntouch "/tmp/{key}.$SLURM_JOB_ID"\n' for key, path in HOOKS.items()},
        "/etc/slurm/job_submit.lua": """
function slurm_job_submit(job) return job.name == "rude" and slurm.ERROR or slurm.SUCCESS end
function slurm_job_modify() return slurm.SUCCESS end
""",
        "/etc/slurm/cli_filter.lua": """
function slurm_cli_setup_defaults() return slurm.SUCCESS end
function slurm_cli_post_submit() return slurm.SUCCESS end
function slurm_cli_pre_submit(options)
    return options["job-name"] == "loud" and slurm.ERROR or slurm.SUCCESS
end
""",
    },
)
proves = SITE.proves


@proves("FirstJobId")
def ids_start_where_the_site_says(site):
    assert 7000 <= int(site.submit("--hold").id) < 7100


@proves("partitions' PriorityTier")
def a_higher_tier_goes_first_and_preempts_nothing(site):
    running = site.start("-N2 --exclusive")
    record = "echo $SLURM_JOB_PARTITION >> order"
    waiting = [site.submit(f"-N2 --exclusive -p {name}", record) for name in ("slow", "fast")]
    site.until(lambda: site.shown(waiting[1], "Reason"), "Resources")
    assert [attempt.state for attempt in running.attempts] == ["RUNNING"]
    site.output(f"scancel {running.id}")
    assert [job.wait().state for job in waiting] == ["COMPLETED"] * 2
    assert site.cluster.read_text("order").split() == ["fast", "slow"]


@proves()
def the_preempt_fault_still_takes_its_own_job_and_no_other(site):
    target, bystander = (site.start(f"--exclusive -w {node}") for node in ("n1", "n2"))
    higher = site.submit("--exclusive -w n2 -p fast")
    site.cluster.inject(faults.Preempt(), job=target)
    site.until(lambda: str([attempt.state for attempt in target.attempts]), "PREEMPTED.*RUNNING")
    site.until(lambda: site.shown(higher, "Reason"), "Resources")
    assert [attempt.state for attempt in bystander.attempts] == ["RUNNING"]


@proves("SchedulerType")
def nothing_is_backfilled(site):
    assert "Total backfilled jobs (since last slurm start): 0" in site.output("sdiag")
    site.start("-w n1 --exclusive -t60")
    site.holds_back("-N2 --exclusive -t60", "Resources")
    small = site.holds_back("-w n2 -t1", "Priority")
    # Backfill would have had two turns, each of 2 s, after five of the main scheduler.
    cycles = lambda: int(site.output("sdiag | awk '/Total cycles/ { print $3; exit }'"))  # noqa: E731
    enough = cycles() + 5
    site.until(lambda: str(cycles() >= enough), "True")
    assert small.state == "PENDING"


@proves("SchedulerParameters", "MaxArraySize")
def arrays_are_limited(site):
    site.takes("--array=19", refuses="--array=20", saying="Invalid job array")
    site.takes("--array=1-5", refuses="--array=1-6", saying="Invalid job array")


@proves("DependencyParameters")
def a_job_that_can_never_start_is_cancelled(site):
    first = site.submit(script="exit 1")
    assert site.submit(f"--dependency=afterok:{first.id}").wait(timeout=30).state == "CANCELLED"


@proves("JobFileAppend")
def a_log_is_appended_to(site):
    site.cluster.write_text("log", "old\n")
    site.submit("-o log", "echo new").wait()
    assert site.cluster.read_text("log") == "old\nnew\n"


@proves("KillOnBadExit", "WaitTime")
def a_step_ends_with_its_first_task(site):
    task = "sh -c '[ $SLURM_PROCID = 0 ] && exit {}; exec sleep 600'"
    assert "Terminating" in site.complaint(f"srun -n2 --wait=600 {task.format(1)}")
    assert "First task exited 2s ago" in site.cluster.run(f"srun -n2 {task.format(0)}").stderr


@proves("LaunchParameters")
def srun_looks_for_the_program_first(site):
    assert "execve" not in site.complaint("srun no-such-program")


@proves("MaxStepCount", "MaxTasksPerNode")
def steps_and_tasks_are_counted(site):
    job = site.submit(script="for i in 1 2 3 4; do srun echo step $i; done").wait()
    assert "step 3" in job.output
    assert "Step limit reached" in job.output
    assert len(site.given("-N1 -n6 --overcommit --wait=600", "SLURM_PROCID")) == 6
    site.complaint("srun -N1 -n7 --overcommit true")


@proves("MpiDefault")
def a_step_gets_the_sites_pmi(site):
    assert site.given("", "PMI_RANK") == ["0"]


@proves("PrivateData")
def another_users_job_is_hidden(site):
    number = site.output("sbatch --parsable --hold hold.sh", user="root")
    seen = [site.output("squeue -ho %i", user=user) for user in ("user", "root")]
    site.output(f"scancel {number}", user="root")
    assert seen == ["", number]


@proves("PropagateResourceLimits")
def a_task_gets_the_limits_that_the_site_passes_on(site):
    command = "ulimit -Sn 99 -Sf 999999; srun bash -c 'ulimit -Sn; ulimit -Sf'"
    assert site.output(command).split() == ["99", "unlimited"]


@proves("RequeueExit", "RequeueExitHold")
def an_exit_code_requeues(site):
    again, held = site.submit(script="exit 42"), site.submit(script="exit 43")
    site.until(lambda: site.shown(again, "Restarts"), "[1-9]")
    site.until(lambda: site.shown(held, "JobState"), "SPECIAL_EXIT")


@proves(*HOOKS, "PrologFlags")
def each_hook_runs(site):
    number = site.given("-w n1", "SLURM_JOB_ID")[0]
    hosts = {"Srun": "login", "Slurmctld": "slurmctld", "": "n1"}
    for key in HOOKS:
        host = next(host for word, host in hosts.items() if word in key)
        site.until(lambda host=host: site.output("ls /tmp", on=host), rf"\b{key}\.{number}")
    # Without PrologFlags=Alloc, a node's prolog would wait for a step.
    idle = site.output("salloc -w n2 printenv SLURM_JOB_ID")
    site.until(lambda: site.output("ls /tmp", on="n2"), rf"\bProlog\.{idle}")


@proves("JobSubmitPlugins", "CliFilterPlugins")
def each_filter_refuses(site):
    site.takes("-J kind", refuses="-J rude", saying="Batch job submission failed")
    site.takes("-J kind", refuses="-J loud", saying="cli_filter")


@proves("MaxJobCount")
def the_queue_fills_up(site):
    flood = site.cluster.start("for i in $(seq 41); do sbatch --hold --array=1-5 hold.sh; done")
    flood.wait_for(output="retrying")
