"""Take something away from a job or a host. Importing this package registers its handlers."""

from agent.restrictions import disk, memory, proc, rlimits

__all__ = ["disk", "memory", "proc", "rlimits"]
