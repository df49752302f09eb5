"""What a site with `private_tmp` needs besides cluster/native/spank_private_tmp.c."""

from slurmfault._protocol.paths import SLURM_COMMANDS
from slurmfault._protocol.requests import File

# slurmd writes the copies itself, outside the job's mounts. A first step makes a node's folder.
_SBCAST = f"""#!/bin/bash
to=${{*: -1}} nodes=${{SLURM_JOB_NUM_NODES-}}
[[ $to == /* ]] || to=$PWD/$to
if [[ $nodes && $# -ge 2 && $to =~ ^(/tmp|/dev/shm)(/.*)$ ]]; then
    {SLURM_COMMANDS}/srun --overlap --quiet -N "$nodes" -n "$nodes" --ntasks-per-node=1 \\
        /bin/true < /dev/null
    set -- "${{@:1:$#-1}}" "${{BASH_REMATCH[1]}}/.job-$SLURM_JOB_ID${{BASH_REMATCH[2]}}"
fi
exec /usr/bin/sbcast "$@"
"""
SBCAST = File("/usr/local/bin/sbcast", _SBCAST.encode(), 0o755)
