"""The user's project: where it is, and the defaults in its `[tool.slurmfault]`."""

import dataclasses
import sys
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


def site() -> Site:
    """The site of a cluster that was given none."""
    return _read()[0]


def slurm() -> list[str]:
    """The Slurm versions for a run that names none. Empty if the project names none either."""
    return _read()[1]


def _read() -> tuple[Site, list[str]]:
    path = settings.project_root() / "pyproject.toml"
    try:
        tools = tomllib.loads(decode(read_whole(path, most_bytes=16 << 20))).get("tool", {})
    except FileNotFoundError:
        tools = {}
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
