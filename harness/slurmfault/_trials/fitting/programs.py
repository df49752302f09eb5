"""Stand-ins for programs that sites supply: launchers, container runtimes and installers."""

from collections.abc import Collection
from typing import NamedTuple

_PREFER_THE_REAL_ONE = """#!/bin/bash
for real in $(type -ap "${0##*/}"); do [ "$real" -ef "$0" ] || exec "$real" "$@"; done
"""
_LAUNCHER = """
options=()
while :; do
    case $1 in
        -n | -np | --np | --n) options+=(--ntasks="$2"); shift ;;
        -x) [[ $2 != *=* ]] || export "$2"; shift ;;
        -genv | -env) export "$2=$3"; shift 2 ;;
        -mca | --mca | -gmca | --gmca | --prtemca) shift 2 ;;
        -N | -ppn | --ppn | -perhost | *-npernode | *-npersocket | *-map-by | *-bind-to \\
            | *-rank-by | *-hostfile | *-machinefile | *-host | *-hosts | -H | -f | -o | -d \\
            | *-depth | *-cpu-bind | *-wdir | *-prefix | -bootstrap | -launcher | -iface) shift ;;
        -*) ;;
        *) break ;;
    esac
    shift
done
export PATH
exec srun --export=ALL --overlap --overcommit "${options[@]}" "$@"
"""
_CONTAINER = """
runtime=${0##*/}
skip_options() {
    while :; do
        case $1 in
            --env) export "$2"; shift ;;
            --env=*) export "${1#*=}" ;;
            --pwd | --cwd) cd "$2" 2> /dev/null; shift ;;
            -B | --bind | --mount | -H | --home | -W | --workdir | -o | --overlay | --env-file \\
                | --app | -S | --scratch | --image | -V | --volume | -m | --module) shift ;;
            -*) ;;
            *) break ;;
        esac
        shift
    done
    rest=("$@")
}
skip_options "$@"
if [ "$runtime" != shifter ]; then
    case ${rest[0]} in exec | run) ;; *) exit 0 ;; esac
    skip_options "${rest[@]:1}"
    rest=("${rest[@]:1}")
fi
for name in ${!APPTAINERENV_@} ${!SINGULARITYENV_@}; do export "${name#*ENV_}=${!name}"; done
if ((!${#rest[@]})); then
    echo "The stand-in for $runtime cannot run an image's own command. Add --conda apptainer." >&2
    exit 127
fi
exec "${rest[@]}"
"""
_VIRTUALENV = """
for word; do [[ $word == -* ]] || folder=$word; done
mkdir -p "$folder/bin" && : >> "$folder/bin/activate"
ln -sf /usr/local/bin/python "$folder/bin/python"
"""
# The real one writes outside the job's own /tmp.
_SBCAST = """#!/bin/bash
nodes=$SLURM_JOB_NUM_NODES from=${*: -2:1} to=${*: -1}
exec srun --overlap --export=ALL -N "$nodes" -n "$nodes" --ntasks-per-node=1 \\
    sh -c 'cat > "$0.$$" && chmod "$1" "$0.$$" && mv "$0.$$" "$0"' \\
    "$to" "$(stat -Lc %a "$from")" < "$from"
"""


class Program(NamedTuple):
    text: str
    does: str
    package: str = ""
    """Part of the name of any package that brings the real one."""


_MPIRUN = Program(_PREFER_THE_REAL_ONE + _LAUNCHER, "starts its ranks with srun", "mpi")
_RUNTIME = Program(_PREFER_THE_REAL_ONE + _CONTAINER, "runs the command without a container")
_PROGRAMS = {
    **dict.fromkeys(("mpirun", "mpiexec"), _MPIRUN),
    **dict.fromkeys(("ibrun", "aprun", "mpprun", "mympirun"), _MPIRUN._replace(package="")),
    **dict.fromkeys(("apptainer", "singularity"), _RUNTIME._replace(package="apptainer")),
    "shifter": _RUNTIME,
    **dict.fromkeys(("pip", "pip3"), Program("#!/bin/sh\n", "installs nothing; --pip does")),
    "virtualenv": Program(f"#!/bin/bash{_VIRTUALENV}", "makes an empty environment"),
    "sbcast": Program(_SBCAST, "copies with srun, into the job's own /tmp"),
}


def programs_for(words: Collection[str], packages: Collection[str]) -> dict[str, Program]:
    """The stand-ins for those of a script's words that none of the site's packages brings."""
    return {
        name: program
        for name, program in _PROGRAMS.items()
        if name in words and not (program.package and any(program.package in p for p in packages))
    }
