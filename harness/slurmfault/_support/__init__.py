"""From a ticket to its answer: logs, what Slurm knows of a job, and a workflow's tasks."""
