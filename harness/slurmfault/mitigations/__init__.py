"""Fixes for a job to import. Each module is one standard-library file that can be copied alone."""

__all__ = ["atomic_save", "env_size", "requeue", "run_once", "stale_read", "watchdog"]
