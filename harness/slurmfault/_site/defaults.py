"""The user's project: where it is, and the defaults in its `[tool.slurmfault]`."""

import dataclasses
import sys
from typing import Any

from slurmfault._base import settings
from slurmfault._base.errors import UsageError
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
        table = (
            tomllib.loads(path.read_text(encoding="utf-8")).get("tool", {}).get("slurmfault", {})
        )
    except FileNotFoundError:
        table = {}
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read {path}: {error}") from None
    try:
        return _interpret(table)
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
