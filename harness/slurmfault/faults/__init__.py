"""What can go wrong. Pass one of these to `Cluster.inject`; docs/faults.md describes them."""

from slurmfault._timeline.fault import Context, Fault
from slurmfault.faults._commands import Banner, CommandDelay, CommandFailure, CommandHang, Rewrite
from slurmfault.faults._daemons import Outage, Stall
from slurmfault.faults._files import DiskFull, FileDelay, FileError, FileHang, NoLocks, StaleView
from slurmfault.faults._nodes import Drain, NetworkPartition, NodeFreeze, NodeLoss
from slurmfault.faults._resources import (
    Kill,
    MemoryPressure,
    MissingProc,
    OpenFileLimit,
    ProcessLimit,
    ScratchFull,
)
from slurmfault.faults._scheduler import Preempt, TimeLimit

__all__ = [
    "Banner",
    "CommandDelay",
    "CommandFailure",
    "CommandHang",
    "Context",
    "DiskFull",
    "Drain",
    "Fault",
    "FileDelay",
    "FileError",
    "FileHang",
    "Kill",
    "MemoryPressure",
    "MissingProc",
    "NetworkPartition",
    "NoLocks",
    "NodeFreeze",
    "NodeLoss",
    "OpenFileLimit",
    "Outage",
    "Preempt",
    "ProcessLimit",
    "Rewrite",
    "ScratchFull",
    "StaleView",
    "Stall",
    "TimeLimit",
]
