"""Stand-ins for a site's software: its shells, modules, environments and programs."""

import posixpath
import re
from collections.abc import Collection, Mapping

from slurmfault._protocol.paths import WORK
from slurmfault._site.site import Site, environments
from slurmfault._trials.fitting import programs
from slurmfault._trials.fitting.script_scan import HOME, ScriptScan, absolute
from slurmfault._trials.fitting.stand_ins import StandIns, shown
from slurmfault._trials.sbatch_wrapper import LIBRARY

_BIN = "/usr/local/bin"
_CONDA_PROFILE = "etc/profile.d/conda.sh"
_PYTHON_MODULES = f"{LIBRARY}/python"
_MODULE = re.compile(r"\w[\w.+@-]*(/\w[\w.+@-]*)*", re.ASCII)
_SHELL_PACKAGES = {"csh": "tcsh", "tcsh": "tcsh", "zsh": "zsh", "ksh": "ksh"}
# What most sites have installed, and what is too large or too rare to be in every image.
_TOOL_PACKAGES = {
    **{name: name for name in ("g++", "gfortran", "cmake", "parallel", "tree")},
    **{"netstat": "net-tools", "uuidgen": "uuid-runtime"},
    **{"nc": "netcat-openbsd", "nodeset": "clustershell", "lstopo": "hwloc"},
}
# With a fixed date the commit has the same id in each run. It is its own upstream, for `git pull`.
_REPOSITORY = f"""cd {WORK} && export GIT_AUTHOR_DATE='@0 +0000' GIT_COMMITTER_DATE='@0 +0000' &&
git init -q -b main --template= && git config remote.origin.url . &&
git config branch.main.remote origin && git config branch.main.merge refs/heads/main &&
git -c user.name=user -c user.email=user@login commit -q --allow-empty -m 'A stand-in'"""
_PYTHON = re.compile(r"python[\d.]*")


def system_packages(scan: ScriptScan) -> list[str]:
    """Those of the shells that the scripts name, and of the common tools that a run missed."""
    shells = {_SHELL_PACKAGES[name] for name in scan.shells & _SHELL_PACKAGES.keys()}
    return sorted(
        shells | {_TOOL_PACKAGES[name] for name in scan.not_found & _TOOL_PACKAGES.keys()}
    )


def add_software(made: StandIns, scan: ScriptScan, site: Site, own: Collection[str]) -> None:
    """`own` names the programs for which the user has stand-ins."""
    has_modules = _add_modules(made, scan, site)
    packages = [*site.apt, *(spec for each in environments(site) for spec in each.conda)]
    paths = [p for p in sorted(scan.paths - scan.sourced) if re.search("/(conda)?bin/[^/]+$", p)]
    words = (scan.words | set(map(posixpath.basename, paths))) - set(own)
    texts = programs.idle_programs_for(words)
    if scan.shells & _SHELL_PACKAGES.keys():  # only bash hands its functions on
        texts |= {name: programs.NOTHING for name in ("module", "ml") if name in words}
    if texts:
        made.adaptations.append(f"these commands do nothing: {', '.join(texts)}")
    for name, program in programs.programs_for(words, packages).items():
        texts[name] = program.text
        made.adaptations.append(f"a stand-in for {name} {program.does}")
    if scan.has_site_srun_options:
        texts["srun"] = programs.SRUN
        made.adaptations.append("srun ignores the options for its own site's containers and MPI")
    _add_python(made, scan, texts, has_modules)
    for name in sorted(scan.only_versions - texts.keys() - set(own)):
        texts[name] = programs.OPTIONAL
        made.adaptations.append(f"{name} is only asked for its version, so it may be missing")
    if "ulimit" in words:
        made.task_prolog.append(f"echo 'export BASH_FUNC_ulimit%%={programs.ULIMIT}'")
        made.adaptations.append("ulimit does not fail on a limit that it may not raise")
    if words & {"clear", "tput"}:
        made.variables["TERM"] = "xterm"
        made.adaptations.append("set TERM=xterm, as if the job were submitted from a terminal")
    if scan.uses_git:
        made.commands.append(_REPOSITORY)
        made.adaptations.append("the folder's copy is a git repository with one empty commit")
    if "sh" in scan.shells and not site.base_image:
        made.links["/bin/sh"] = "bash"
        made.replaced.add("/bin/sh")
        made.adaptations.append("/bin/sh is bash, as on Red Hat and its kin")
    made.files |= {f"{_BIN}/{name}": text for name, text in texts.items()}
    for path in paths:
        name = posixpath.basename(path)
        if _PYTHON.fullmatch(name) and (place := made.place(path)):
            made.files[place] = programs.PYTHON
            made.adaptations.append(f"{shown(path)} is the cluster's python3")
        elif name in texts and (place := made.place(path)):
            made.files[place] = f'{programs.BASH}exec {_BIN}/{name} "$@"\n'


def _add_modules(made: StandIns, scan: ScriptScan, site: Site) -> bool:
    known = {"python", "python/3", *site.modules}
    modules = sorted(filter(_MODULE.fullmatch, scan.modules))
    for name in modules:
        # Lmod resolves a bare name to one of its versions.
        has_versions = any(other.startswith(f"{name}/") for other in [*modules, *known])
        if name not in known and not has_versions:
            text = f'prepend_path("PATH", "{programs.PYTHON_FOLDER}")\n'
            made.files[f"/opt/modulefiles/{name}.lua"] = text
            made.adaptations.append(f"a stand-in for the module {name} gives only python")
    for name in sorted(filter(_MODULE.fullmatch, scan.collections)):
        save = f"module load python && module save {name}"
        made.commands.append(f"HOME={HOME} bash -lc '{save}' 2> /dev/null")
        made.adaptations.append(f"the collection of modules {name} gives only python")
    return bool(modules)


def _add_python(made: StandIns, scan: ScriptScan, texts: dict[str, str], has_modules: bool) -> None:
    if "pip" in texts:
        made.files["/opt/slurmfault/lib/pip.py"] = ""  # for `python -m pip`
    if scan.makes_venv:
        # Only PYTHONPATH comes before the standard library.
        made.variables["PYTHONPATH"] = _PYTHON_MODULES
        modules = {"venv": programs.VENV, "virtualenv": programs.VENV, "pip": ""}
        made.files |= {f"{_PYTHON_MODULES}/{name}.py": text for name, text in modules.items()}
        made.adaptations.append("a stand-in for python -m venv makes an empty environment")
    if scan.makes_venv or "uv" in texts:
        texts["virtualenv"] = programs.VIRTUALENV
    if texts.keys() & programs.CONDAS:
        prefix = made.place("/opt/conda")
        made.files |= {f"{prefix}/{name}": "" for name in ("bin/activate", _CONDA_PROFILE)}
        made.files[f"/{_CONDA_PROFILE}"] = ""  # where a script looks if nothing sets its prefix
    # Where only a module gives python, a job that loses its environment must lose python too.
    if texts.keys() & {"activate", "virtualenv", "module", *programs.CONDAS, *programs.RUNNERS} or (
        "python" in scan.words and not has_modules
    ):
        texts["python"] = programs.PYTHON
        made.adaptations.append("python is the cluster's python3; --pip and --conda bring packages")
    for name in sorted(word for word in scan.words if word.startswith("python3.")):
        texts[name] = programs.OTHER_PYTHON
        made.adaptations.append(f"{name} is the cluster's python3, unless --conda brings it")


def add_own_stand_ins(made: StandIns, own: Mapping[str, str], names: Collection[str]) -> None:
    """They take the place of what is there, also of the folder's files, which `names` lists."""
    for name, command in own.items():
        paths = [absolute(name) if "/" in name else f"{_BIN}/{name}"]
        paths += [absolute(name)] * (name in names or name.endswith(".py"))
        paths += [f"{programs.PYTHON_FOLDER}/python"] * (name == "python")
        text = f"{programs.BASH}{command}\n"
        if name.endswith(".py"):
            arguments = f"['bash', '--posix', '-c', {text!r}, *sys.argv]"
            text = f"#!/usr/bin/python3\nimport os, sys\nos.execv('/bin/bash', {arguments})\n"
        for path in paths:
            made.files[made.place(path) or path] = text
            made.replaced.add(made.place(path) or path)
        made.adaptations.append(f"your stand-in for {name} runs: {command}")
