"""Configuration, commands, jobs and attempts. The one layer that knows Slurm's versions."""
