"""Named symptoms in logs: the catalog, log clean-up and matching. Needs no Docker."""

import re

_PATTERNS = {
    "af-unix-path-too-long": r"AF_UNIX path (too long|length)",
    "cancelled": r"CANCELLED AT \S+ \*\*\*",
    "clock-skew": r"(Rewound|Expired) credential|Job credential expired",
    "command-not-found": r"command not found|execve\(\): .*No such file|: \d+: \S+: not found",
    "conda-not-initialized": r"Run 'conda init'",
    "controller-unreachable": r"Unable to contact slurm controller|Socket timed out on send/recv",
    "cpu-bind": r"Unable to satisfy cpu bind request",
    "disk-full": r"No space left on device",
    "disk-quota": r"Disk quota exceeded",
    "dos-line-endings": r"DOS line breaks",
    "exec-e2big": r"(exec|_execute_child(?s:.){0,400}|line \d+: ).*Argument list too long",
    "file-lock-unsupported": r"No locks available",
    "filesystem-e2big": r"(open|write|close|dump)\(.*\n(.*\n){0,2}.*\] Argument list too long",
    "glibc-version": r"version .GLIBC\S+ not found",
    "gpu-oom": r"CUDA out of memory",
    "host-oom": r"oom[-_]kill event|Exceeded job memory limit|: Out Of Memory",
    "illegal-instruction": r"Illegal instruction",
    "invalid-account": r"Invalid account or account/partition",
    "invalid-partition": r"Invalid partition name",
    "memory-options-conflict": r"(?i)mem.per.gpu.* are mutually exclusive",
    "missing-proc": r"No such file or directory: ./proc/(stat|meminfo|cpuinfo)",
    "missing-shared-library": r"cannot open shared object file: No such file",
    "missing-shebang": r"does not look like a batch script",
    "module-unavailable": r"module: (command )?not found",
    "mpi-launch": r"An error occurred in MPI_Init",
    "munge-auth": r"Munge (en|de)code failed",
    "nccl-timeout": r"Watchdog caught collective operation timeout",
    "nfs-file-busy": r"Device or resource busy: .*\.nfs",
    "no-internet": r"Network is unreachable|Temporary failure in name resolution",
    "node-config-unavailable": r"Requested node configuration is not available",
    "node-failure": r"DUE TO NODE FAILURE|Node failure on",
    "output-not-visible": r"might be due to filesystem latency",
    "pending-forever": r"DependencyNeverSatisfied|requeued held|JobHeld|Partition\w+Limit",
    "port-in-use": r"Address already in use",
    "preempted": r"DUE TO PREEMPTION",
    "process-limit": r"fork: .*Resource temporarily unavailable",
    "qos-limit": r"violates accounting/QOS policy",
    "shm-exhausted": r"insufficient shared memory",
    "slurmdbd-unreachable": r"Problem talking to the database|failed to open persistent conn",
    "sqlite-locked": r"database is locked",
    "stale-file-handle": r"(?i)stale (NFS )?file handle",
    "step-creation-blocked": r"step creation (temporarily|still) disabled",
    "time-limit": r"DUE TO TIME LIMIT",
    "too-many-open-files": r"Too many open files",
}


def signature_ids() -> tuple[str, ...]:
    """Return the id of every built-in signature."""
    return tuple(_PATTERNS)


def signatures_in(text: str) -> tuple[str, ...]:
    """Return the ids that `text` shows, consequences included, in order of first appearance."""
    matches = {name: re.search(pattern, text) for name, pattern in _PATTERNS.items()}
    ends = {name: match.end() for name, match in matches.items() if match}
    return tuple(sorted(ends, key=ends.__getitem__))
