"""Where a project says that its dependencies come from, which its wheel does not record.

uv's tables are read as they are, and those of Poetry and PDM are put in uv's terms.
"""

import glob
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from slurmfault._base import toml
from slurmfault._base.errors import UsageError

Table = dict[str, Any]


@dataclass
class Declared:
    #: Entries of [tool.uv.sources], by package. Each path is absolute, also a workspace member's.
    sources: dict[str, list[Table]] = field(default_factory=dict)
    #: Entries of [[tool.uv.index]], in the order in which they are asked.
    indexes: list[Table] = field(default_factory=list)


def declared_in(directory: Path) -> Declared:
    """By that project, and then by the workspace that it is a member of."""
    found = Declared()
    try:
        root, members = _workspace(directory)
        for folder in dict.fromkeys([directory, root]):
            tools = _pyproject(folder).get("tool", {})
            found.indexes += (_located(index, folder) for index in _indexes(tools))
            for name, entries in _sources(tools).items():
                placed = [_placed(entry, name, folder, members) for entry in entries]
                found.sources.setdefault(name, placed)
    except (AttributeError, KeyError, TypeError) as error:
        raise UsageError(
            f"The sources or indexes of the project in {directory} are not as their tool "
            f"documents them ({error}). Correct its pyproject.toml."
        ) from None
    return found


def _pyproject(folder: Path) -> Table:
    return toml.read(path) if (path := folder / "pyproject.toml").is_file() else {}


def _workspace(directory: Path) -> tuple[Path, dict[str, Path]]:
    """Its root and its members by name. A project outside any is its own root."""
    for root in (directory, *directory.parents):
        if (table := _pyproject(root).get("tool", {}).get("uv", {}).get("workspace")) is None:
            continue
        folders = {root, *_matching(root, table.get("members", []))}
        folders -= _matching(root, table.get("exclude", []))
        if directory not in folders:
            break
        named = ((_pyproject(each).get("project", {}).get("name"), each) for each in folders)
        return root, {canonicalize_name(name): each for name, each in named if name}
    return directory, {}


def _matching(root: Path, patterns: list[str]) -> set[Path]:
    found = (glob.glob(os.path.join(glob.escape(str(root)), each)) for each in patterns)
    return {Path(path).resolve() for paths in found for path in paths}


def _sources(tools: Table) -> dict[str, list[Table]]:
    uv, poetry = tools.get("uv", {}), tools.get("poetry", {})
    found = {}
    for name, given in poetry.get("dependencies", {}).items():
        if isinstance(given, dict) and given.get("source", "pypi").lower() != "pypi":
            found[name] = [{"index": _index_name(given["source"])}]
    if not (uv.get("no-sources") or os.environ.get("UV_NO_SOURCES", "").lower() in ("1", "true")):
        for name, given in uv.get("sources", {}).items():
            found[name] = given if isinstance(given, list) else [given]
    return {canonicalize_name(name): entries for name, entries in found.items()}


def _indexes(tools: Table) -> list[Table]:
    found = list(tools.get("uv", {}).get("index", []))
    for tool in ("poetry", "pdm"):
        found += (
            {
                "name": _index_name(source["name"]),
                "url": os.path.expandvars(source["url"]),
                "explicit": source.get("priority") == "explicit",
                "default": source["name"] == "pypi",
                "format": "flat" if source.get("type") == "find_links" else "simple",
            }
            for source in tools.get(tool, {}).get("source", [])
            if "url" in source
        )
    return found


def _index_name(name: str) -> str:
    return re.sub(r"[^\w.-]", "-", name, flags=re.ASCII)


def _located(index: Table, folder: Path) -> Table:
    url = index["url"]
    return index if "://" in url else index | {"url": (folder / url).resolve().as_uri()}


def _placed(source: Table, name: str, folder: Path, members: dict[str, Path]) -> Table:
    if source.get("workspace"):
        if name not in members:
            raise UsageError(
                f"{folder / 'pyproject.toml'} takes {name} from the workspace, which has no such "
                "member. Add it to [tool.uv.workspace]."
            )
        return {k: v for k, v in source.items() if k != "workspace"} | {"path": str(members[name])}
    return (
        source | {"path": str((folder / source["path"]).resolve())} if "path" in source else source
    )
