"""Follow the sources that projects declare, so that no private name is asked of a public index."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import tomli_w
from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from slurmfault._base.errors import UsageError
from slurmfault._software import requirements, store
from slurmfault._software.projects import Wheel
from slurmfault._software.requirements import LocalProject, Requirements
from slurmfault._software.sources import Declared, Table, declared_in

_EXTRA = re.compile(r'extra == "([^"]*)"')
_ALWAYS, _NEVER = 'os_name == "posix"', 'os_name == "none"'


@dataclass
class Origins:
    """Of one environment."""

    #: The projects that the site names, and the local ones that those need.
    wheels: list[Wheel] = field(default_factory=list)
    #: Requirements that must come from the index, repository or file in `sources`.
    pinned: list[str] = field(default_factory=list)
    sources: dict[str, list[Table]] = field(default_factory=dict)
    indexes: list[Table] = field(default_factory=list)

    @property
    def inputs(self) -> list[object]:
        """For a cache key."""
        files = (
            each["path"] for entries in self.sources.values() for each in entries if "path" in each
        )
        digests = [store.file_digest(Path(file)) for file in files]
        return [sorted(self.pinned), self.sources, self.indexes, digests]

    def as_pyproject(self) -> str:
        """A requirements file has no way to tie a package to an index."""
        project = {"name": "slurmfault-pins", "version": "0", "dependencies": self.pinned}
        used = {each.get("index") for entries in self.sources.values() for each in entries}
        indexes = [each for each in self.indexes if "name" in each and each["name"] in used]
        # As a workspace of its own, it takes nothing from the folders above it.
        tables = {"sources": self.sources, "index": indexes, "workspace": {}}
        return tomli_w.dumps({"project": project, "tool": {"uv": tables}})


def follow(
    wanted: Requirements, root: Path, build: Callable[[LocalProject, Declared], Wheel]
) -> Origins:
    """The sources of the project in `root` also hold for the packages that the site names."""
    origins, waiting = Origins(), deque(wanted.projects)
    if named := [each for each in map(_parsed, wanted.lines) if each]:
        declared = declared_in(root)
        _add_indexes(origins, declared)
        for requirement in named:
            waiting += _trace(requirement, set(), declared, origins)
    built: dict[Path, Wheel] = {}
    seen: set[LocalProject] = set()
    while waiting:
        if (project := waiting.popleft()) in seen:
            continue
        seen.add(project)
        declared = declared_in(project.directory)
        _add_indexes(origins, declared)
        if project.directory not in built:
            built[project.directory] = build(project, declared)
        origins.wheels.append(wheel := replace(built[project.directory], project=project))
        extras = _extras(wheel)
        for requirement in _needs(wheel, extras):
            waiting += _trace(requirement, extras, declared, origins)
    return origins


def _parsed(line: str) -> Requirement | None:
    try:
        return Requirement(re.split(r"\s+(?:--|#)", line)[0])
    except InvalidRequirement:
        return None  # an option or a URL, or else uv will say what is wrong


def _extras(wheel: Wheel) -> set[str]:
    """Those asked for, and those that they bring, as in `all = ["tool[a,b]"]`."""
    extras: set[str] = set(map(canonicalize_name, re.findall(r"[\w.-]+", wheel.project.extras)))
    while True:
        own = (
            each for each in _needs(wheel, extras) if _name(each) == canonicalize_name(wheel.name)
        )
        if not (
            more := {canonicalize_name(extra) for each in own for extra in each.extras} - extras
        ):
            return extras
        extras |= more


def _needs(wheel: Wheel, extras: set[str]) -> Iterator[Requirement]:
    """With the extras taken out of each marker. The rest of it is for the cluster's Python."""
    for requirement in filter(None, map(_parsed, wheel.requires)):
        marker = str(requirement.marker or "")
        named = set(map(canonicalize_name, _EXTRA.findall(marker)))
        if not named:
            yield requirement
        elif named & extras:
            rest = _EXTRA.sub(
                lambda m: _ALWAYS if canonicalize_name(m[1]) in extras else _NEVER, marker
            )
            requirement.marker = Marker(rest)
            yield requirement


def _name(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)


def _trace(
    requirement: Requirement, extras: set[str], declared: Declared, origins: Origins
) -> Iterator[LocalProject]:
    """Pin a requirement to its source, or give the local project that it stands for."""
    name, remote = _name(requirement), []
    for given in () if requirement.url else declared.sources.get(name, ()):
        if "group" in given or (
            "extra" in given and canonicalize_name(given["extra"]) not in extras
        ):
            continue
        source = {key: value for key, value in given.items() if key not in ("extra", "editable")}
        path = Path(source.get("path", ""))
        if "path" not in source or path.is_file():
            remote.append(source)
            continue
        requirements.require_project(path, f"{name}, as [tool.uv.sources] asks")
        markers = [f"({each})" for each in (requirement.marker, source.get("marker")) if each]
        own = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
        yield LocalProject(path, own, f" ; {' and '.join(markers)}" if markers else "")
    if remote:
        if origins.sources.setdefault(name, remote) != remote:
            raise UsageError(f"Two projects take {name} from different sources. Make them agree.")
        origins.pinned.append(str(requirement))


def _add_indexes(origins: Origins, declared: Declared) -> None:
    for index in (each for each in declared.indexes if each not in origins.indexes):
        same = (
            each for each in origins.indexes if "name" in each and each["name"] == index.get("name")
        )
        if (other := next(same, None)) is None:
            origins.indexes.append(index)
        elif other["url"].rstrip("/") != index["url"].rstrip("/"):
            raise UsageError(f"Two projects each have an index {index['name']!r}. Rename one.")
