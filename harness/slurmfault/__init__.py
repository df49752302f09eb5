"""Make a Slurm job fail on purpose, and prove whether a fix works."""

# Names load on first use: the pytest plugin imports this package in every run on the machine.
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from slurmfault._errors import (
        DeadlineExceeded,
        FaultNeverFired,
        HostError,
        SlurmfaultError,
        SubmissionRefused,
        UsageError,
    )
    from slurmfault._signatures.diagnosis import Diagnosis, diagnose
    from slurmfault._signatures.findings import Finding

__all__ = [
    "DeadlineExceeded",
    "Diagnosis",
    "FaultNeverFired",
    "Finding",
    "HostError",
    "SlurmfaultError",
    "SubmissionRefused",
    "UsageError",
    "diagnose",
]

_HOMES = {
    "DeadlineExceeded": "_errors",
    "Diagnosis": "_signatures.diagnosis",
    "FaultNeverFired": "_errors",
    "Finding": "_signatures.findings",
    "HostError": "_errors",
    "SlurmfaultError": "_errors",
    "SubmissionRefused": "_errors",
    "UsageError": "_errors",
    "diagnose": "_signatures.diagnosis",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
