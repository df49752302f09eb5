"""Take something away from a job or a host. Importing this package registers its handlers."""

from agent.restrictions import caches, disk, memory, proc, rlimits

__all__ = ["caches", "disk", "memory", "proc", "rlimits"]
