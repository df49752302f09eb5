"""The trial `gpu-lost`, and what a job asks of GPUs that cannot be simulated."""

import re
from dataclasses import replace
from functools import partial

from slurmfault import faults
from slurmfault._check.aiming.baseline import Baseline, Plan, Untestable, mid_run
from slurmfault._check.aiming.moments import Place
from slurmfault._check.gray.nodes import doubt_luck
from slurmfault._check.judge import Facts, beyond_the_simulation
from slurmfault._hosts.hosts import Hosts
from slurmfault._trials.run import Run

_TAKE_REFUSALS = "cd /run/slurmfault/gpus && sort -u refusals && : > refusals"
# Compiled code sees CPU tensors, no compiler and no runtime, and says so in words of its own.
_OF_COMPILED_CODE = re.compile(
    r"must be (a |on )?CUDA|is_cuda\(\) to be true|[Nn]ot compiled with (CUDA|GPU)"
    r"|nvcc\W*(command )?not found|CUDA_HOME (environment variable )?(is not set|does not exist)"
    r"|lib(cudart|cublas|cudnn|nvrtc)\.so[\d.]*: cannot open|driver version is insufficient"
)
_HAS_NO_CUDA = "CUDA initialization: CUDA unknown error"


def take_refusals(hosts: Hosts, run: Run) -> list[str]:
    """What the nodes could not simulate since they were last asked."""
    noted = (hosts[node].run(["sh", "-c", _TAKE_REFUSALS]).stdout for node in hosts.nodes)
    found = list(dict.fromkeys("".join(noted).splitlines()))
    if said := _OF_COMPILED_CODE.search("\n".join(run.logs().values())):
        found.append(f"code that is compiled for a GPU ({said[0]!r})")
    return found


def excuse_for(clean: Run) -> str | None:
    """Why the simulation, and not the job, may be to blame for a clean run that failed."""
    if clean.unsimulated:
        return beyond_the_simulation(clean.unsimulated)
    if clean.has_simulated_gpus and any(job.state == "OUT_OF_MEMORY" for job in clean.own_jobs):
        return (
            "The job ran out of main memory, which here also holds what it keeps on its GPUs. "
            "Check it with more --mem, or with a smaller model."
        )
    return None


def plan(baseline: Baseline, place: Place | None) -> Plan:
    if not baseline.run.has_simulated_gpus:
        raise Untestable("The job asks for no GPU.")
    return mid_run(baseline, place, faults.GpuLost())._replace(review=partial(_review, baseline))


def _review(baseline: Baseline, run: Run, facts: Facts) -> Facts:
    """Here the CPU is as fast as a GPU, so a job that falls back on it would seem to be well."""
    if not any(_HAS_NO_CUDA in job.outputs[-1] for job in run.own_jobs if job.state == "COMPLETED"):
        return doubt_luck(baseline, run, facts)
    doubt = "It found no GPU and went on without, which may take a real run far beyond its limit."
    return replace(facts, doubt=doubt)
