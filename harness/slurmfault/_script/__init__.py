"""The reader of shell scripts and `#SBATCH` lines, for `check` and `diagnose --script`."""
