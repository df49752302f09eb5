"""Take something away from a job or a host. Importing this package registers its handlers."""

from agent.restrictions import disk, gpus, hang, memory, packets, proc, rlimits, shared, speed

__all__ = ["disk", "gpus", "hang", "memory", "packets", "proc", "rlimits", "shared", "speed"]
