"""The user's project: where it is, and the defaults in its `[tool.slurmfault]`."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

from slurmfault._base import progress, settings, toml
from slurmfault._base.errors import UsageError
from slurmfault._base.text import printable
from slurmfault._base.validate import require_one_of
from slurmfault._site import limits
from slurmfault._site.site import Site

# What a site's own file cannot say, and so stays as the project has it.
_OF_THE_PROJECT = (
    *("pip", "conda", "modules", "apt", "base_image", "files", "ssh", "rest", "dns"),
    *("host_memory_mb", "shm_mb", "attribute_cache", "private_tmp", "groups", "accounts"),
    *("shortcuts", "users", "shared_software", "simulate_gpus", "gpu_memory_mb"),
)


def site(*, nodes: int | None = None) -> Site:
    """The site of a cluster that was given none, with that many real nodes."""
    project, usual = _read(settings.project_root() / "pyproject.toml")[0], Site()
    own = {name: getattr(project, name) for name in _OF_THE_PROJECT}
    fields = {name: value for name, value in own.items() if value != getattr(usual, name)}
    size: dict[str, Any] = {} if nodes is None else {"nodes": nodes}
    if table := _table_file():
        given = _read(table, must_exist=True)[0]
        fields["files"] = {**given.files, **project.files}
        project = dataclasses.replace(given, **fields)
    elif settings.site_file:
        return _imported(settings.site_file, fields | size)
    if size and project.node_groups:
        raise UsageError(
            "This site has node_groups, which say how many nodes it has. Leave out --nodes."
        )
    return dataclasses.replace(project, **size)


def slurm() -> list[str]:
    """The Slurm versions for a run that names none: those of --site's table, or the project's."""
    table = _table_file()
    of_table = _read(table, must_exist=True)[1] if table else []
    return of_table or _read(settings.project_root() / "pyproject.toml")[1]


def _table_file() -> Path | None:
    file = settings.site_file
    return file if file and file.suffix.lower() == ".toml" else None


def _imported(path: Path, fields: dict[str, Any]) -> Site:
    from slurmfault._site.importing import import_site  # it imports releases, which imports this

    site, report = import_site(path, fields)
    for why, things in report.unknown.items():
        _say_once(printable(f"{path.name} leaves open {', '.join(things):.200}: {why}."))
    return site


_say_once = functools.cache(progress.say)


def _read(path: Path, *, must_exist: bool = False) -> tuple[Site, list[str]]:
    if not (must_exist or path.exists()):
        return Site(), []
    tools = toml.read(path).get("tool", {})
    if not isinstance(tools, dict):
        limits.require_printable(f"In {path}, tool", tools)
        raise UsageError(
            f"In {path}, tool must be a table, as in [tool.slurmfault], not {tools!r}."
        )
    if must_exist and "slurmfault" not in tools:
        raise UsageError(f"{path} has no [tool.slurmfault]. Put the site's fields under that line.")
    try:
        return _interpret(tools.get("slurmfault", {}))
    except UsageError as error:
        raise UsageError(f"[tool.slurmfault] in {path}: {error}") from None


def _interpret(table: Any) -> tuple[Site, list[str]]:
    if not isinstance(table, dict):
        limits.require_printable("It", table)
        raise UsageError(f"It must be a table, not {table!r}.")
    for key in table:
        require_one_of("key", key, ["slurm", *(field.name for field in dataclasses.fields(Site))])
    asked = table.pop("slurm", [])
    limits.require_printable("slurm", asked)
    versions = asked if isinstance(asked, list) else [asked]
    if not all(isinstance(version, str) for version in versions):
        raise UsageError(f'slurm must be in quotes, such as "24.11", not {asked!r}.')
    return Site(**table), versions
