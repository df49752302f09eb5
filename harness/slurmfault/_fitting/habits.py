"""What scripts expect of a site's software: how each habit shows, and what stands in for it."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from slurmfault._fitting.sbatch_wrapper import LIBRARY
from slurmfault._fitting.script_scan import ScriptScan
from slurmfault._fitting.stand_ins import BASH, BIN, PYTHON_FOLDER, StandIns, program
from slurmfault._protocol.paths import HOME
from slurmfault._site.site import Site, environments
from slurmfault._trials.paths import shown

#: What srun says to a script from a site that gives each job whole nodes, whatever it asks for.
STEP_TOO_LARGE = "More processors requested than permitted"

_CONDAS = ("conda", "mamba", "micromamba")
_RUNNERS = ("uv", "poetry", "pixi", "pipenv")
_IDLE = (
    *("activate", "deactivate", "mail", "mailx", "sendmail", "spack", "lfs", "quota", "newgrp"),
    *("rocm-smi", "seff", "jobstats", "jobinfo", "my_job_header", "pyenv", "workon"),
)
_SHELL_PACKAGES = {"csh": "tcsh", "tcsh": "tcsh", "zsh": "zsh", "ksh": "ksh"}
# What most sites have installed, and what is too large or too rare to be in every image.
_TOOL_PACKAGES = {
    **{name: name for name in ("g++", "gfortran", "cmake", "parallel", "tree")},
    **{"netstat": "net-tools", "uuidgen": "uuid-runtime"},
    **{"nc": "netcat-openbsd", "nodeset": "clustershell", "lstopo": "hwloc"},
}
_MODULE = re.compile(r"\w[\w.+@-]*(/\w[\w.+@-]*)*", re.ASCII)
_LOADING = ("load", "add", "try-load", "swap", "switch")
_NOT_LOADING = ("purge", "list", "reset", "restore", "r", "unload", "use", "av", "avail", "spider")
_VERSION_OPTIONS = (["--version"], ["-version"], ["-V"], ["-v"])
_USES_GIT = r"(?m)^git$|\bgit\W{1,4}(rev-parse|describe|log|status|diff|branch|Repo)\b"
_SITE_SRUN_OPTION = r"--(container|environment|uenv|mpi(?!=(none|pmi2)))"
_WRITTEN_FOR_BASH = r"sh: \d+: ((source|\[\[): not found|Bad substitution|Syntax error)"


@dataclass
class Clues:
    scan: ScriptScan
    site: Site
    own: Collection[str]
    """The programs for which the user has stand-ins."""
    made: StandIns
    """By the habits so far."""

    @cached_property
    def paths(self) -> list[str]:
        """Of the programs that a script calls by their paths."""
        paths = sorted(self.scan.paths - self.scan.sourced)
        return [path for path in paths if re.search("/(conda)?bin/[^/]+$", path)]

    @cached_property
    def missed(self) -> set[str]:
        return set(re.findall(r"(?m)([\w.+-]+): (?:command )?not found$", self.scan.failures))

    @cached_property
    def modules(self) -> list[str]:
        unknown = re.findall(r"module\(s\) are unknown:((?:\s+\"[^\"]+\")+)", self.scan.failures)
        names = set(re.findall(r"\"([^\"]+)\"", "".join(unknown)))
        for command, verb, *rest in self.calls_of("module", "ml"):
            if verb in _LOADING:
                names.update(" ".join(rest).split())
            elif command == "ml" and verb not in (*_NOT_LOADING, "show"):
                names.update(" ".join([verb, *rest]).split())
        return sorted(filter(_MODULE.fullmatch, names))

    def calls_of(self, *programs: str) -> Iterator[list[str]]:
        """Without their options. Those that have nothing else are left out."""
        for command, *arguments in self.scan.commands:
            if command in programs and (rest := [w for w in arguments if not w.startswith("-")]):
                yield [command, *rest]

    def named(self, *names: str, unless: str = "") -> list[str]:
        """Those that a script names. A package with `unless` in its name brings the real ones."""
        site = self.site
        packages = [*site.apt, *(spec for each in environments(site) for spec in each.conda)]
        if unless and any(unless in package for package in packages):
            return []
        words = self.scan.words | set(map(posixpath.basename, self.paths))
        return [name for name in names if name in words and name not in self.own]

    def has(self, *names: str) -> bool:
        return any(f"{BIN}/{name}" in self.made.files for name in names)


class Habit(NamedTuple):
    detect: Callable[[Clues], Iterable[str] | bool]
    """Gives the name of each thing that is needed, or just whether the script has the habit."""
    supply: Callable[[StandIns, str], object]
    tells: str = ""
    """For the user. It has {name} for each name, or {names} for all at once."""


def _as(*parts: str) -> Callable[[StandIns, str], None]:
    """Supplies a program that is made of those files of programs/."""
    return lambda made, name: made.files.update({f"{BIN}/{name}": program(*parts)})


def _stand_in(names: Iterable[str], does: str, *parts: str, unless: str = "") -> Habit:
    tells = f"a stand-in for {{name}} {does}"
    return Habit(lambda clues: clues.named(*names, unless=unless), _as(*parts), tells)


def _idle_commands(clues: Clues) -> list[str]:
    # Only bash hands its functions on.
    of_lmod = ("module", "ml") if clues.scan.shells & _SHELL_PACKAGES.keys() else ()
    return clues.named(*_CONDAS, *_IDLE, *of_lmod)


def _supply_idle(made: StandIns, name: str) -> None:
    made.files[f"{BIN}/{name}"] = program("conda") if name in _CONDAS else "#!/bin/sh\n"
    if name in _CONDAS:
        prefix = made.place("/opt/conda")
        made.files[f"{prefix}/bin/activate"] = ""
        # The second is where a script looks if nothing sets its prefix.
        made.files |= {f"{top}/etc/profile.d/conda.sh": "" for top in (prefix, "")}


def _unknown_modules(clues: Clues) -> Iterator[str]:
    known = {"python", "python/3", *clues.site.modules}
    for name in clues.modules:
        # Lmod resolves a bare name to one of its versions.
        has_versions = any(other.startswith(f"{name}/") for other in [*clues.modules, *known])
        if name not in known and not has_versions:
            yield name


def _supply_module(made: StandIns, name: str) -> None:
    made.files[f"/opt/modulefiles/{name}.lua"] = f'prepend_path("PATH", "{PYTHON_FOLDER}")\n'


def _restored_collections(clues: Clues) -> list[str]:
    calls = (call for call in clues.calls_of("module", "ml") if call[1] in ("restore", "r"))
    return sorted({name for call in calls for name in call[2:3] if _MODULE.fullmatch(name)})


def _supply_collection(made: StandIns, name: str) -> None:
    save = f"module load python && module save {name}"
    made.commands.append(f"HOME={HOME} bash -lc '{save}' 2> /dev/null")


def _makes_venv(clues: Clues) -> bool:
    return any(re.search(r" -m ?(venv|virtualenv) ", " ".join(c)) for c in clues.scan.commands)


def _supply_venv(made: StandIns, _: str) -> None:
    """Only PYTHONPATH comes before the standard library."""
    folder = made.variables["PYTHONPATH"] = f"{LIBRARY}/python"
    text = f"import os, sys\nos.execv('{BIN}/virtualenv', sys.argv)\n"
    made.files |= {f"{folder}/{name}.py": text for name in ("venv", "virtualenv")}
    made.files[f"{folder}/pip.py"] = ""


def _needs_python(clues: Clues) -> list[str]:
    """Where only a module gives python, a job that loses its environment must lose python too."""
    has_environment = clues.has("activate", "virtualenv", "module", *_CONDAS, *_RUNNERS)
    is_bare = "python" in clues.scan.words and not clues.modules
    return ["python"] if has_environment or is_bare else []


def _only_asked_for_versions(clues: Clues) -> list[str]:
    calls = clues.scan.commands
    asked = {argv[0] for argv in calls if argv[1:] in _VERSION_OPTIONS and argv[0].isidentifier()}
    others = (argv for argv in calls if argv[1:] not in _VERSION_OPTIONS)
    used = {w for argv in others if argv[0] not in ("which", "module", "ml", "echo") for w in argv}
    return sorted(n for n in asked - used - {*clues.scan.assigned, *clues.own} if not clues.has(n))


def _expects_bash_as_sh(clues: Clues) -> bool:
    """make and Python call /bin/sh themselves, which only a failure shows."""
    scan = clues.scan
    is_called = any(argv[0] == "sh" and "-c" not in argv for argv in scan.commands)
    has_habit = "sh" in scan.shells or is_called or re.search(_WRITTEN_FOR_BASH, scan.failures)
    return bool(has_habit and not clues.site.base_image)


def _supply_bash_as_sh(made: StandIns, _: str) -> None:
    made.links["/bin/sh"] = "bash"
    made.replaced.add("/bin/sh")


def _pythons_by_path(clues: Clues) -> list[str]:
    paths = (path for path in clues.paths if re.search(r"/python[\d.]*$", path))
    return [shown(path) for path in paths if clues.made.place(path)]


def _stand_ins_by_path(clues: Clues) -> list[str]:
    paths = (path for path in clues.paths if not re.search(r"/python[\d.]*$", path))
    return [path for path in paths if clues.has(posixpath.basename(path))]


#: In order. A later one may depend on what the earlier ones have supplied.
HABITS = [
    Habit(
        lambda c: sorted(_SHELL_PACKAGES[name] for name in c.scan.shells & {*_SHELL_PACKAGES}),
        lambda made, package: made.packages.add(package),
    ),
    Habit(
        lambda c: sorted(_TOOL_PACKAGES[name] for name in c.missed & {*_TOOL_PACKAGES}),
        lambda made, package: made.packages.add(package),
    ),
    Habit(lambda c: bool(c.missed & {"ssh", "scp"}), lambda made, _: made.services.add("ssh")),
    Habit(_unknown_modules, _supply_module, "a stand-in for the module {name} gives only python"),
    Habit(
        _restored_collections,
        _supply_collection,
        "the collection of modules {name} gives only python",
    ),
    Habit(_idle_commands, _supply_idle, "these commands do nothing: {names}"),
    _stand_in(
        ["mpirun", "mpiexec"], "starts its ranks with srun", "prefer-real", "mpirun", unless="mpi"
    ),
    _stand_in(
        ["ibrun", "aprun", "mpprun", "mympirun"],
        "starts its ranks with srun",
        *("prefer-real", "mpirun"),
    ),
    _stand_in(
        ["apptainer", "singularity"],
        "runs the command without a container",
        *("prefer-real", "container"),
        unless="apptainer",
    ),
    _stand_in(["shifter"], "runs the command without a container", "prefer-real", "container"),
    _stand_in(["pip", "pip3"], "installs nothing; --pip does"),
    Habit(lambda c: c.has("pip"), lambda m, _: m.files.update({"/opt/slurmfault/lib/pip.py": ""})),
    _stand_in(["virtualenv"], "makes an empty environment", "virtualenv"),
    _stand_in(_RUNNERS, "runs commands, but installs nothing; --pip does", "runner"),
    _stand_in(["sbcast"], "copies with srun, into the job's own /tmp", "sbcast"),
    _stand_in(["numactl"], "runs the command without binding it", "numactl"),
    Habit(
        lambda c: [] if c.site.simulate_gpus else c.named("nvidia-smi"),
        _as("nvidia-smi"),
        "a stand-in for nvidia-smi only lists the job's GPUs",
    ),
    _stand_in(["ws_allocate", "ws_find"], "gives a shared folder", "workspace"),
    _stand_in(
        ["wandb", "huggingface-cli"],
        "skips logging in and syncing",
        *("no-login", "prefer-real", "no-service"),
    ),
    Habit(
        lambda c: c.named("srun") if re.search(_SITE_SRUN_OPTION, c.scan.shell_text) else [],
        _as("srun"),
        "srun ignores the options for its own site's containers and MPI",
    ),
    Habit(_makes_venv, _supply_venv, "a stand-in for python -m venv makes an empty environment"),
    Habit(lambda c: ["virtualenv"] if _makes_venv(c) or c.has("uv") else [], _as("virtualenv")),
    Habit(
        _needs_python,
        _as("python"),
        "python is the cluster's python3; --pip and --conda bring packages",
    ),
    Habit(
        lambda c: sorted(word for word in c.scan.words if word.startswith("python3.")),
        _as("prefer-real", "python"),
        "{name} is the cluster's python3, unless --conda brings it",
    ),
    Habit(
        _only_asked_for_versions,
        _as("prefer-real"),
        "{name} is only asked for its version, so it may be missing",
    ),
    Habit(  # a container may not raise its hard limits, as `ulimit -l unlimited` does
        lambda c: c.named("ulimit"),
        lambda made, _: made.task_prolog.append(
            "echo 'export BASH_FUNC_ulimit%%=() { builtin ulimit \"$@\" 2> /dev/null || :; }'"
        ),
        "ulimit does not fail on a limit that it may not raise",
    ),
    Habit(
        lambda c: bool(c.named("clear", "tput")),
        lambda made, _: made.variables.update(TERM="xterm"),
        "set TERM=xterm, as if the job were submitted from a terminal",
    ),
    Habit(
        lambda c: bool(re.search(_USES_GIT, f"{c.scan.shell_text}\n{c.scan.program_text}")),
        lambda made, _: made.commands.append(program("repository").removeprefix(BASH)),
        "the folder's copy is a git repository with one empty commit",
    ),
    Habit(_expects_bash_as_sh, _supply_bash_as_sh, "/bin/sh is bash, as on Red Hat and its kin"),
    Habit(
        _pythons_by_path,
        lambda made, path: made.put(path, program("python")),
        "{name} is the cluster's python3",
    ),
    Habit(
        _stand_ins_by_path,
        lambda made, path: made.put(path, f'{BASH}exec {BIN}/{posixpath.basename(path)} "$@"\n'),
    ),
]


def supply(clues: Clues) -> None:
    for habit in HABITS:
        found = habit.detect(clues)
        names = ([""] if found else []) if isinstance(found, bool) else list(found)
        for name in names:
            habit.supply(clues.made, name)
            if habit.tells:
                clues.made.adaptations.append(habit.tells.format(name=name, names=", ".join(names)))
