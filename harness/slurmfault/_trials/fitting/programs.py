"""Stand-ins for programs that sites supply: launchers, container runtimes and installers."""

from collections.abc import Collection
from typing import NamedTuple

PYTHON_FOLDER = "/opt/apps/python/bin"
#: In POSIX mode bash skips BASH_ENV, with which each of a hundred tasks would set up Lmod anew.
BASH = "#!/bin/bash --posix\nset +o posix\n"
CONDAS = ("conda", "mamba", "micromamba")
RUNNERS = ("uv", "poetry", "pixi", "pipenv")

_IDLE = (
    *("activate", "deactivate", "mail", "mailx", "sendmail", "spack", "lfs", "quota", "newgrp"),
    *("rocm-smi", "seff", "jobstats", "jobinfo", "my_job_header", "pyenv", "workon"),
)
NOTHING = "#!/bin/sh\n"
_CONDA = """#!/bin/sh
case $1 in
    info) echo /opt/conda ;;
    run)
        shift
        while :; do
            case $1 in -n | -p | --name | --prefix) shift 2 ;; -*) shift ;; *) exec "$@" ;; esac
        done ;;
esac
"""
_RUNNER = """
if [ "$1" = venv ]; then exec virtualenv .venv "${@:2}"; fi
[ "$1" = run ] || exit 0
shift
while :; do
    case $1 in
        -e | --environment | -p | --python | --with | --extra | --group | --project | --env-file \\
            | --manifest-path) shift 2 ;;
        --directory) cd "$2" || exit; shift 2 ;;
        -m | *.py) exec python "$@" ;;
        -*) shift ;;
        *) exec "$@" ;;
    esac
done
"""
_PREFER_THE_REAL_ONE = """
for real in $(type -ap "${0##*/}"); do [ "$real" -ef "$0" ] || exec "$real" "$@"; done
"""
_LAUNCHER = """
options=()
while :; do
    case $1 in
        -V | -version | --version) exit ;;
        -n | -np | --np | --n) options+=(--ntasks="$2"); shift ;;
        -x) [[ $2 != *=* ]] || export "$2"; shift ;;
        -genv | -env) export "$2=$3"; shift 2 ;;
        -mca | --mca | -gmca | --gmca | --prtemca) shift 2 ;;
        -N | -ppn | --ppn | -perhost | *-npernode | *-npersocket | *-map-by | *-bind-to \\
            | *-rank-by | *-hostfile | *-machinefile | *-host | *-hosts | -H | -f | -o | -d \\
            | *-depth | *-cpu-bind | *-wdir | *-prefix | -bootstrap | -launcher | -iface) shift ;;
        # Any other option has a value if the next word is no program, and the one after it goes on.
        -*) [[ $2 == -* ]] || type -- "$2" &> /dev/null ||
            if [[ $3 == -* && $2 != */* ]] || type -- "$3" &> /dev/null; then shift; fi ;;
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
    case ${rest[0]} in
        exec | run) ;;
        *[!a-z-]*) echo "$runtime needs exec or run before ${rest[0]}." >&2; exit 255 ;;
        *) exit 0 ;;
    esac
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
while (($#)); do
    case $1 in -p | --python | --prompt) shift ;; -*) ;; *) folder=$1 ;; esac
    shift
done
mkdir -p "$folder/bin" && cd "$folder/bin" || exit
printf 'export VIRTUAL_ENV=%q PATH=%q:$PATH\\ndeactivate() { :; }\\n' "${PWD%/*}" "$PWD" > activate
for name in python python3; do ln -sf /usr/local/bin/python $name; done
for name in pip pip3; do ln -sf /bin/true $name; done
"""
_SRUN = """
kept=()
while [[ $1 == -?* ]]; do
    option=("$1")
    case $1 in
        *=* | -[^-]?* | -[EHIkKlOQsuvXZ] | --exclusive | --exact | --overlap | --overcommit \\
            | --label | --unbuffered | --kill-on-bad-exit | --oversubscribe | --verbose | --quiet \\
            | --pty | --multi-prog | --no-* | --container-writable | --container-readonly \\
            | --container-remap-root | --container-mount-home | --container-entrypoint) ;;
        *) option+=("$2") ;;
    esac
    shift ${#option[@]} || break
    case ${option[*]} in
        --mpi?none | --mpi?pmi2) kept+=("${option[@]}") ;;
        --mpi* | --container* | --no-container-* | --environment* | --uenv* | --view*) ;;
        *) kept+=("${option[@]}") ;;
    esac
done
exec /usr/bin/srun "${kept[@]}" "$@"
"""
# The real one writes outside the job's own /tmp.
_SBCAST = """
nodes=$SLURM_JOB_NUM_NODES from=${*: -2:1} to=${*: -1}
exec srun --overlap --export=ALL -N "$nodes" -n "$nodes" --ntasks-per-node=1 \\
    sh -c 'cat > "$0.$$" && chmod "$1" "$0.$$" && mv "$0.$$" "$0"' \\
    "$to" "$(stat -Lc %a "$from")" < "$from"
"""
_NUMACTL = """
while [[ $1 == -* ]]; do
    case $1 in -[imNCp] | --interleave | --membind | --cpunodebind | --physcpubind) shift ;; esac
    shift
done
exec "$@"
"""
# Scripts count its lines to learn how many processes to start, or keep it running as a monitor.
_NVIDIA_SMI = """
case " $* " in
    *" -l "* | *" -lms "* | *" --loop"* | *" dmon "*) exec sleep infinity ;;
    *" -L "* | *" --list-gpus "*) line='GPU %s: stand-in' ;;
    *" --query-gpu"*) line=%s; [[ $* == *noheader* ]] || echo index ;;
    *) exit 0 ;;
esac
for index in ${CUDA_VISIBLE_DEVICES//,/ }; do printf "$line\\n" "$index"; done
"""
_WORKSPACE = """
while [[ $1 == -* ]]; do
    case $1 in -[Fmru]) shift ;; esac
    shift
done
mkdir -p "/shared/home/workspaces/$1" && echo "/shared/home/workspaces/$1"
"""
_SERVICE_CLIENT = f"""
case $1 in login | auth | whoami | offline | online | enabled | disabled | sync) exit 0 ;; esac
{_PREFER_THE_REAL_ONE}
echo "The stand-in for $0 cannot do '$1'. Bring the real one with --pip, or add --stand-in." >&2
exit 127
"""
#: A container may not raise its hard limits, which `ulimit -l unlimited` does at most sites.
ULIMIT = '() { builtin ulimit "$@" 2> /dev/null || :; }'

PYTHON = f'#!/bin/sh\nexec {PYTHON_FOLDER}/python "$@"\n'
OTHER_PYTHON = BASH + _PREFER_THE_REAL_ONE + PYTHON
VIRTUALENV = BASH + _VIRTUALENV
VENV = "import os, sys\nos.execv('/usr/local/bin/virtualenv', sys.argv)\n"
SRUN = BASH + _SRUN
OPTIONAL = BASH + _PREFER_THE_REAL_ONE


class Program(NamedTuple):
    text: str
    does: str
    package: str = ""
    """Part of the name of any package that brings the real one."""


_MPIRUN = Program(BASH + _PREFER_THE_REAL_ONE + _LAUNCHER, "starts its ranks with srun", "mpi")
_RUNTIME = Program(BASH + _PREFER_THE_REAL_ONE + _CONTAINER, "runs the command without a container")
_PROGRAMS = {
    **dict.fromkeys(("mpirun", "mpiexec"), _MPIRUN),
    **dict.fromkeys(("ibrun", "aprun", "mpprun", "mympirun"), _MPIRUN._replace(package="")),
    **dict.fromkeys(("apptainer", "singularity"), _RUNTIME._replace(package="apptainer")),
    "shifter": _RUNTIME,
    **dict.fromkeys(("pip", "pip3"), Program("#!/bin/sh\n", "installs nothing; --pip does")),
    "virtualenv": Program(VIRTUALENV, "makes an empty environment"),
    **dict.fromkeys(
        RUNNERS, Program(BASH + _RUNNER, "runs commands, but installs nothing; --pip does")
    ),
    "sbcast": Program(BASH + _SBCAST, "copies with srun, into the job's own /tmp"),
    "numactl": Program(BASH + _NUMACTL, "runs the command without binding it"),
    "nvidia-smi": Program(BASH + _NVIDIA_SMI, "only lists the job's GPUs"),
    **dict.fromkeys(
        ("ws_allocate", "ws_find"), Program(BASH + _WORKSPACE, "gives a shared folder")
    ),
    **dict.fromkeys(
        ("wandb", "huggingface-cli"),
        Program(BASH + _SERVICE_CLIENT, "skips logging in and syncing"),
    ),
}


def idle_programs_for(words: Collection[str]) -> dict[str, str]:
    """The stand-ins for those of a script's words that need not do anything."""
    texts = dict.fromkeys(CONDAS, _CONDA) | dict.fromkeys(_IDLE, NOTHING)
    return {name: text for name, text in texts.items() if name in words}


def programs_for(words: Collection[str], packages: Collection[str]) -> dict[str, Program]:
    """The stand-ins for those of a script's words that none of the site's packages brings."""
    return {
        name: program
        for name, program in _PROGRAMS.items()
        if name in words and not (program.package and any(program.package in p for p in packages))
    }
