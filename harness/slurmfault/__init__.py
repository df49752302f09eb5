"""Make a Slurm job fail on purpose, and prove whether a fix works."""

# Names load on first use: the pytest plugin imports this package in every run on the machine.
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from slurmfault import faults, mitigations, scenario, strategies, when
    from slurmfault._audit.audit import Audit
    from slurmfault._base.errors import (
        DeadlineExceeded,
        FaultNeverFired,
        HostError,
        SlurmfaultError,
        SubmissionRefused,
        UsageError,
    )
    from slurmfault._check.check import Check
    from slurmfault._cluster.cluster import Cluster
    from slurmfault._signatures.findings import Finding
    from slurmfault._site.site import Site
    from slurmfault._slurm.job import Attempt, Job
    from slurmfault._slurm.process import Process
    from slurmfault._slurm.shell import Result
    from slurmfault._support.diagnosis import Diagnosis, diagnose
    from slurmfault._timeline.injection import Injection
    from slurmfault._trials.verdicts import Trial

__all__ = [
    "Attempt",
    "Audit",
    "Check",
    "Cluster",
    "DeadlineExceeded",
    "Diagnosis",
    "FaultNeverFired",
    "Finding",
    "HostError",
    "Injection",
    "Job",
    "Process",
    "Result",
    "Site",
    "SlurmfaultError",
    "SubmissionRefused",
    "Trial",
    "UsageError",
    "diagnose",
    "faults",
    "mitigations",
    "scenario",
    "strategies",
    "when",
]

_HOMES = {
    "Attempt": "_slurm.job",
    "Audit": "_audit.audit",
    "Check": "_check.check",
    "Trial": "_trials.verdicts",
    "Cluster": "_cluster.cluster",
    "Injection": "_timeline.injection",
    "Job": "_slurm.job",
    "Process": "_slurm.process",
    "Result": "_slurm.shell",
    "Site": "_site.site",
    "DeadlineExceeded": "_base.errors",
    "Diagnosis": "_support.diagnosis",
    "FaultNeverFired": "_base.errors",
    "Finding": "_signatures.findings",
    "HostError": "_base.errors",
    "SlurmfaultError": "_base.errors",
    "SubmissionRefused": "_base.errors",
    "UsageError": "_base.errors",
    "diagnose": "_support.diagnosis",
}


def __getattr__(name: str) -> object:
    if name in ("faults", "mitigations", "scenario", "strategies", "when"):
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
