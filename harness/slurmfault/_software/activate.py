"""Put the site's software into the environment of logins and of modules.

This runs as root on each host as it starts, with the cluster's own Python and nothing but the
standard library. Its argument is a JSON object, which `_software._install` writes.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

_PROFILE = Path("/etc/profile.d/software.sh")
_MODULEFILES = Path("/opt/modulefiles")
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
_HOME = "/shared/home"

_SOURCE_ALL = 'for script; do . "$script"; done >&2; exec /usr/bin/env -0'
# bash's own variables, and what scripts keep for a deactivation that never comes.
_NOT_KEPT = re.compile(r"_|SHLVL|(OLD)?PWD|.*CONDA.*(BACKUP|SET).*|.*_BACKUP")

# Lists of folders, which add up. CUDA_PATH and its like name one folder, and do not.
_SEARCH_PATH = re.compile(
    r"(|C|MAN|INFO|CLASS|MODULE|PYTHON|(LD_)?LIBRARY_|\w+_INCLUDE_|PKG_CONFIG_|CMAKE_PREFIX_)PATH"
)

# By Open MPI's major version. Each complains of an older name, or ignores it.
_BINDING = {
    4: "OMPI_MCA_hwloc_base_binding_policy",
    5: "PRTE_MCA_hwloc_default_binding_policy",
    6: "PRTE_MCA_bindto",
}
_OPEN_MPI_SETTINGS = Path("/etc/openmpi/openmpi-mca-params.conf")


def _activation(prefix: Path) -> dict[str, str]:
    """The variables that `conda activate` would set."""
    if not (prefix / "conda-meta").is_dir():
        return {}
    before = {"HOME": _HOME, "USER": "user", "PATH": f"{prefix}/bin:{_SYSTEM_PATH}"}
    after = {**before, "CONDA_PREFIX": str(prefix)}
    for file in sorted(prefix.glob("etc/conda/env_vars.d/*")):
        after.update(json.loads(file.read_bytes()))
    if scripts := sorted(map(str, prefix.glob("etc/conda/activate.d/*.sh"))):
        done = _run_as_user(["bash", "-c", _SOURCE_ALL, "bash", *scripts], after)
        if not done.stdout:
            sys.exit(f"An activation script of {prefix} ended the shell:\n{done.stderr}")
        after = dict(entry.split("=", 1) for entry in done.stdout.split("\0")[:-1])
    after["PATH"] = ":".join(
        folder for folder in after["PATH"].split(":") if folder not in before["PATH"].split(":")
    )
    if "JULIA_DEPOT_PATH" in after:  # Julia writes to the first one, and the prefix is read-only
        after["JULIA_DEPOT_PATH"] = f"{_HOME}/.julia:{after['JULIA_DEPOT_PATH']}"
    return {
        name: value
        for name, value in after.items()
        if before.get(name) != value and not _NOT_KEPT.fullmatch(name)
    }


def _mpi(path: str, *, choose_plugin: bool) -> dict[str, str]:
    """What a site sets so that the MPI on that path works under its `mpirun` and a plain `srun`."""
    launcher = os.path.realpath(shutil.which("mpiexec", path=path) or "/")
    folder = Path(launcher).parent
    if "hydra" in launcher or "mpich" in launcher:
        variables, plugin = {}, "pmi2"
    elif (folder / "ompi_info").exists():
        variables, plugin = _open_mpi(folder), "pmix" if _slurm_has_pmix() else ""
    else:
        return {}
    return {**variables, "SLURM_MPI_TYPE": plugin} if choose_plugin and plugin else variables


def _open_mpi(folder: Path) -> dict[str, str]:
    # Debian's Open MPI 6 is set to use the loopback interface alone.
    if _OPEN_MPI_SETTINGS.exists():
        text = _OPEN_MPI_SETTINGS.read_text()
        _OPEN_MPI_SETTINGS.write_text(re.sub(r"(?m)^btl_tcp_if_include *= *lo$", "", text))
    version = re.search(r" v(\d+)\.", _output(folder / "ompi_info", "--version"))
    major = min(max(int(version[1]) if version else 5, min(_BINDING)), max(_BINDING))
    return {
        # A node claims more cores than the machine has. So ranks cannot be bound to one each, and
        # one that waits must give way to the others.
        _BINDING[major]: "none",
        "OMPI_MCA_mpi_yield_when_idle": "1",
        # Debian's PMIx offers MUNGE first, and conda's complains at length that it lacks that.
        "PMIX_MCA_psec": "native",
    }


def _output(*command: str | Path) -> str:
    return _run_as_user(command, {"HOME": _HOME, "PATH": _SYSTEM_PATH}).stdout


def _run_as_user(
    command: Sequence[str | Path], variables: dict[str, str]
) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        env=variables,
        user="user",
        group="user",
        cwd="/",
        capture_output=True,
        errors="surrogateescape",
    )


def _slurm_has_pmix() -> bool:
    """Without the plugin, or the library that it opens, asking for it would fail every srun."""
    prefix = Path("/usr/sbin/slurmd").resolve().parents[1]
    plugins = [*prefix.glob("lib*/slurm*/mpi_pmix.so"), *prefix.glob("lib/*/slurm*/mpi_pmix.so")]
    # The library's name is compiled in, and so is its folder where the loader would not find it.
    text = plugins[0].read_text("latin-1") if plugins else ""
    for folder in ("", *re.findall(r"(/[\w/.-]*/lib(?:64)?)\0", text)):
        for library in re.findall(r"[\w/.-]*libpmix\.so[.\d]*", text):
            with contextlib.suppress(OSError):
                return bool(ctypes.CDLL(os.path.join(folder, library)))
    return False


def _prepare_apptainer(path: str) -> None:
    program = shutil.which("apptainer", path=path) or shutil.which("singularity", path=path)
    if not program:
        return
    # It mounts an image as the job's user. This is the container's own device file.
    os.chmod("/dev/fuse", 0o666)
    # When it is itself a task of srun, conda's build falls back on the prefix it was compiled for.
    compiled = re.search(r"(?m)^PREFIX=(/.*)", _output(program, "buildcfg"))
    if compiled and not os.path.lexists(compiled[1]):
        Path(compiled[1]).parent.mkdir(parents=True, exist_ok=True)
        Path(compiled[1]).symlink_to(Path(program).resolve().parents[1])


def _is_search_path(name: str, value: str) -> bool:
    is_list = _SEARCH_PATH.fullmatch(name) or (name.endswith("PATH") and ":" in value)
    return bool(is_list and value.strip(":"))


def _shell(name: str, value: str) -> str:
    if _is_search_path(name, value):
        # A colon at the end stands for the program's default, which the earlier value replaces.
        start = value.rstrip(":")
        rest = f":${{{name}:-}}" if start != value else f"${{{name}:+:${name}}}"
        return f'export {name}={shlex.quote(start)}"{rest}"'
    return f"export {name}={shlex.quote(value)}"


def _lua(name: str, value: str) -> str:
    def quoted(text: str) -> str:
        escaped = re.sub(
            rb"[^\w /.:=,+-]", lambda byte: b"\\%03d" % ord(byte[0]), os.fsencode(text)
        )
        return f'"{escaped.decode()}"'

    value = value.replace("\n", " ")  # Lmod 8.6 would run the second line as a command
    alone = f'setenv("{name}", {quoted(value)})'
    if not _is_search_path(name, value):
        return alone
    prepended = f'prepend_path("{name}", {quoted(value.rstrip(":"))})'
    return f'if os.getenv("{name}") then {prepended} else {alone} end'


def _lines(variables: dict[str, str], write: Callable[[str, str], str]) -> str:
    usable = {name: value for name, value in variables.items() if name.isidentifier()}
    if not usable.get("PATH"):
        usable.pop("PATH", None)
    return "".join(f"{write(name, value)}\n" for name, value in usable.items())


def main(request: dict[str, Any]) -> None:
    def variables_for(path: str) -> dict[str, str]:
        _prepare_apptainer(path)
        return _mpi(path, choose_plugin=request["choose_mpi_plugin"])

    of_image = request["image_variables"]
    system = variables_for(":".join(filter(None, [of_image.get("PATH"), _SYSTEM_PATH])))
    profile = _lines({**system, **of_image}, _shell)
    for environment in request["environments"]:
        path = ":".join(environment["programs"])
        variables = {**variables_for(path), **_activation(Path(environment["prefix"]))}
        variables["PATH"] = ":".join(filter(None, [variables.get("PATH"), path]))
        if environment["module"] is None:
            profile += _lines(variables, _shell)
        else:
            modulefile = _MODULEFILES / f"{environment['module']}.lua"
            modulefile.parent.mkdir(parents=True, exist_ok=True)
            modulefile.write_text(_lines(variables, _lua))
    _PROFILE.write_bytes(os.fsencode(profile))
    subprocess.run(["sh", "/opt/slurmfault/setup/login-env.sh"], check=True)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
