"""Install conda packages on this machine, for a prefix in the cluster, by the user's settings."""

import json
import os
import re
import sys
import textwrap
from pathlib import Path
from typing import Any

import yaml

from slurmfault._base.errors import UsageError
from slurmfault._base.progress import Task
from slurmfault._base.secrets import without_credentials
from slurmfault._software import store

# The C library beside the oldest Slurm. Solving for it lets one install serve every version.
GLIBC = "2.31"

_SUBDIRS = {"x86_64": "linux-64", "aarch64": "linux-aarch64", "ppc64le": "linux-ppc64le"}
_PROGRESS = re.compile(r"\[\d+/\d+\] ")
_LISTS = ("channels", "default_channels")
_TABLES = ("custom_channels", "custom_multichannels")
_SOURCES = (*_LISTS, "channel_alias", *_TABLES, "channel_priority")


class CondaSettings:
    """What `.condarc` files and `CONDA_*` variables say of channels, certificates and proxies."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        for layer in (*map(_read_condarc, _condarc_files()), _read_variables()):
            for name, value in layer.items():
                if name in _LISTS and isinstance(value, list):
                    self.values[name] = [*value, *self.values.get(name, [])]
                elif name in _TABLES and isinstance(value, dict):
                    self.values[name] = self.values.get(name, {}) | value
                elif value is not None and name not in (*_LISTS, *_TABLES):
                    self.values[name] = value

    @property
    def sources(self) -> dict[str, Any]:
        """The settings that decide where packages come from."""
        return {name: self.values[name] for name in _SOURCES if name in self.values}

    @property
    def verifies(self) -> bool:
        return str(self.values.get("ssl_verify")).lower() not in ("false", "no", "off", "0")

    @property
    def environment(self) -> dict[str, str]:
        variables = dict(os.environ)
        for bundle in (variables.get("REQUESTS_CA_BUNDLE"), self.values.get("ssl_verify")):
            if isinstance(bundle, str) and os.path.exists(path := os.path.expanduser(bundle)):
                variables["SSL_CERT_DIR" if os.path.isdir(path) else "SSL_CERT_FILE"] = path
        for scheme, proxy in self.values.get("proxy_servers", {}).items():
            if scheme in ("http", "https") and proxy:
                variables[f"{scheme.upper()}_PROXY"] = proxy
        return variables


def install(
    settings: CondaSettings,
    specs: tuple[str, ...],
    *,
    tree: Path,
    prefix: str,
    machine: str,
    task: Task | None = None,
) -> None:
    """Fill `tree` so that it works once moved to `prefix`. Raises `UsageError` with the reason."""
    request = {
        "specs": specs,
        "tree": str(tree),
        "prefix": prefix,
        "subdir": _SUBDIRS.get(machine, f"linux-{machine}"),
        "glibc": GLIBC,
        "verify": settings.verifies,
        **settings.sources,
    }
    # Its own process, because rattler takes certificates and proxies from the environment and
    # needs an event loop to itself.
    worker = [sys.executable, "-m", f"{__package__}.conda_worker"]
    status, lines = (task or Task()).run(
        worker, stdin=json.dumps(request), env=settings.environment
    )
    if status != 0:
        said = "\n".join(line for line in lines if not _PROGRESS.match(line))
        reason = textwrap.indent(said.strip() or f"exit status {status}", "  ")
        raise UsageError(f"Cannot install conda={list(specs)}. rattler says:\n{reason}")
    store.rewrite(filter(Path.is_file, tree.glob("conda-meta/*")), without_credentials)


def python_version(tree: Path) -> str | None:
    """The version of the Python that conda put in `tree`, such as `3.11`, if there is one."""
    for record in tree.glob("conda-meta/python-[0-9]*.json"):
        return ".".join(record.name.split("-")[1].split(".")[:2])
    return None


def _condarc_files() -> list[Path]:
    """In conda's order: a later file overrides an earlier one."""
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    folders = [Path("/etc/conda"), Path("/var/lib/conda")]
    if "CONDA_ROOT" in os.environ:
        folders.append(Path(os.environ["CONDA_ROOT"]))
    elif "CONDA_EXE" in os.environ:
        folders.append(Path(os.environ["CONDA_EXE"]).parent.parent)
    folders += [config / "conda", Path.home() / ".conda"]
    files = [file for folder in folders for file in _condarc_files_in(folder)]
    files += [Path.home() / ".condarc", Path.home() / ".mambarc"]
    if "CONDA_PREFIX" in os.environ:
        files += _condarc_files_in(Path(os.environ["CONDA_PREFIX"]))
    files += [Path(os.environ[name]) for name in ("CONDARC", "MAMBARC") if name in os.environ]
    return [path for path in files if os.path.isfile(path)]


def _condarc_files_in(folder: Path) -> list[Path]:
    return [folder / ".condarc", folder / "condarc", *sorted(folder.glob("condarc.d/*.y*ml"))]


def _read_condarc(path: Path) -> dict[str, Any]:
    try:
        values = yaml.safe_load(os.path.expandvars(path.read_text())) or {}
    except yaml.MarkedYAMLError as error:  # its own message quotes the line, with any password
        line = f" in line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"Cannot read conda's configuration in {path}: bad YAML{line}.") from None
    except (OSError, UnicodeDecodeError, yaml.YAMLError) as error:
        raise UsageError(f"Cannot read conda's configuration in {path}: {error}") from None
    if not isinstance(values, dict):
        raise UsageError(f"{path} must hold `key: value` lines, as conda expects.")
    return values


def _read_variables() -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name in (*_LISTS, "channel_alias", "channel_priority", "ssl_verify"):
        if text := os.environ.get(f"CONDA_{name.upper()}"):
            values[name] = [part.strip() for part in text.split(",")] if name in _LISTS else text
    return values
