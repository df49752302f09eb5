"""Run a Slurm client under scheduler faults, and judge it from outside."""
