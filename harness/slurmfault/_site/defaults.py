"""The user's project: where it is, and the defaults in its `[tool.slurmfault]`."""

import dataclasses
import sys
from pathlib import Path
from typing import Any

from slurmfault._base import settings
from slurmfault._base.errors import UsageError
from slurmfault._base.files import read_whole
from slurmfault._base.text import decode
from slurmfault._base.validate import require_one_of
from slurmfault._site.site import Site

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


# What a site's own file cannot say, and so stays as the project has it.
_OF_THE_PROJECT = (
    *("pip", "conda", "modules", "apt", "base_image", "files", "ssh", "rest"),
    *("host_memory_mb", "shm_mb", "attribute_cache", "private_tmp", "groups", "accounts"),
    "shortcuts",
)


def site(*, nodes: int | None = None) -> Site:
    """The site of a cluster that was given none, with that many real nodes."""
    project, usual = _read(settings.project_root() / "pyproject.toml")[0], Site()
    own = {name: getattr(project, name) for name in _OF_THE_PROJECT}
    fields = {name: value for name, value in own.items() if value != getattr(usual, name)}
    size: dict[str, Any] = {} if nodes is None else {"nodes": nodes}
    if settings.site_file and settings.site_file.suffix.lower() != ".toml":
        return Site.from_slurm(settings.site_file, **fields, **size)
    if settings.site_file:
        project = dataclasses.replace(_read(settings.site_file, must_exist=True)[0], **fields)
    if size and project.node_groups:
        raise UsageError(
            "This site has node_groups, which say how many nodes it has. Leave out --nodes."
        )
    return dataclasses.replace(project, **size)


def slurm() -> list[str]:
    """The Slurm versions for a run that names none. Empty if the project names none either."""
    return _read(settings.project_root() / "pyproject.toml")[1]


def _read(path: Path, *, must_exist: bool = False) -> tuple[Site, list[str]]:
    if not (must_exist or path.exists()):
        return Site(), []
    try:
        tools = tomllib.loads(decode(read_whole(path, most_bytes=16 << 20))).get("tool", {})
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"Cannot read {path}: {error}. It must be TOML.") from None
    if not isinstance(tools, dict):
        raise UsageError(
            f"In {path}, tool must be a table, as in [tool.slurmfault], not {tools!r}."
        )
    try:
        return _interpret(tools.get("slurmfault", {}))
    except UsageError as error:
        raise UsageError(f"[tool.slurmfault] in {path}: {error}") from None


def _interpret(table: Any) -> tuple[Site, list[str]]:
    if not isinstance(table, dict):
        raise UsageError(f"It must be a table, not {table!r}.")
    for key in table:
        require_one_of("key", key, ["slurm", *(field.name for field in dataclasses.fields(Site))])
    asked = table.pop("slurm", [])
    versions = asked if isinstance(asked, list) else [asked]
    if not all(isinstance(version, str) for version in versions):
        raise UsageError(f'slurm must be in quotes, such as "24.11", not {asked!r}.')
    return Site(**table), versions
