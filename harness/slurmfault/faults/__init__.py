"""What can go wrong. Pass one of these to `Cluster.inject`; docs/faults.md describes them."""

from slurmfault._timeline.fault import Context, Fault
from slurmfault.faults._commands import Banner, CommandDelay, CommandFailure, CommandHang, Rewrite
from slurmfault.faults._daemons import Outage, Stall
from slurmfault.faults._files import Corrupt, FileDelay, FileError, FileHang, NoLocks, StaleView
from slurmfault.faults._gpus import GpuEccError, GpuLost, GpuMemoryPressure
from slurmfault.faults._nodes import (
    Drain,
    LostMount,
    NetworkPartition,
    NodeFreeze,
    NodeLoss,
    PacketLoss,
    SlowNode,
)
from slurmfault.faults._resources import (
    Hang,
    Kill,
    MemoryPressure,
    MissingProc,
    OpenFileLimit,
    ProcessLimit,
    ScratchFull,
)
from slurmfault.faults._scheduler import Preempt, TimeLimit
from slurmfault.faults._space import DiskFull, FileQuota

__all__ = [
    "Banner",
    "CommandDelay",
    "CommandFailure",
    "CommandHang",
    "Context",
    "Corrupt",
    "DiskFull",
    "Drain",
    "Fault",
    "FileDelay",
    "FileError",
    "FileHang",
    "FileQuota",
    "GpuEccError",
    "GpuLost",
    "GpuMemoryPressure",
    "Hang",
    "Kill",
    "LostMount",
    "MemoryPressure",
    "MissingProc",
    "NetworkPartition",
    "NoLocks",
    "NodeFreeze",
    "NodeLoss",
    "OpenFileLimit",
    "Outage",
    "PacketLoss",
    "Preempt",
    "ProcessLimit",
    "Rewrite",
    "ScratchFull",
    "SlowNode",
    "StaleView",
    "Stall",
    "TimeLimit",
]
