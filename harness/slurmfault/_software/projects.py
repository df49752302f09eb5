"""Build the user's own projects into wheels, again only when an edit calls for it."""

import email
import hashlib
import json
import os
import re
import shutil
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from email.message import Message
from pathlib import Path

from slurmfault._software import pip, store
from slurmfault._software.pip_settings import PipSettings
from slurmfault._software.requirements import LocalProject

_SOURCE = "source.json"
_TEST = re.compile(r"(test_.*|.*_test|conftest)\.py")


@dataclass(frozen=True)
class Wheel:
    project: LocalProject
    path: Path
    name: str
    requires: tuple[str, ...]
    requires_python: str
    #: Modules changed since the build, by their path in the wheel.
    edits: dict[str, Path]

    @property
    def needs(self) -> tuple[str, ...]:
        """Of the environment. An edit that leaves this alone reinstalls nothing else."""
        return (*self.requires, self.requires_python, self.project.extras, self.project.marker)

    @property
    def requirement(self) -> str:
        return f"{self.name}{self.project.extras} @ {self.path.as_uri()}{self.project.marker}"


def build(project: LocalProject, settings: PipSettings, destination: Path) -> Wheel:
    """Put a wheel of `project` in `destination`. With its `edits`, it is up to date."""
    source = dict(_source_state(project.directory))
    with store.entry("wheels", store.key(str(project.directory))) as entry:
        built = entry / "built"
        edits = _edits_since(built, source) if (built / _SOURCE).exists() else None
        if edits is None:
            edits = {}
            with store.scratch(entry) as scratch:
                if built.exists():
                    built.rename(scratch / "outdated")
                output = _build_wheel(project.directory, settings, scratch)
                (output / _SOURCE).write_text(json.dumps(source))
                output.rename(built)
        path = Path(shutil.copy(next(built.glob("*.whl")), destination))
    with zipfile.ZipFile(path) as wheel:
        metadata = _metadata(wheel)
    requires, python = metadata.get_all("Requires-Dist", []), metadata.get("Requires-Python", "")
    return Wheel(project, path, metadata["Name"], tuple(requires), python, edits)


def _metadata(wheel: zipfile.ZipFile) -> Message:
    folder = next(top for top in zipfile.Path(wheel).iterdir() if top.name.endswith(".dist-info"))
    return email.message_from_bytes((folder / "METADATA").read_bytes())


def _edits_since(built: Path, source: dict[str, str]) -> dict[str, Path] | None:
    """The modules to copy over the last wheel's, or None if only a new build will do."""
    earlier = json.loads((built / _SOURCE).read_text())
    changed = {path for path, _ in earlier.items() ^ source.items()}
    path_of_wheel = next(built.glob("*.whl"))
    if not changed:
        return {}
    if earlier.keys() != source.keys() or not path_of_wheel.name.endswith("-none-any.whl"):
        return None
    edits = {}
    with zipfile.ZipFile(path_of_wheel) as wheel:
        version = _metadata(wheel)["Version"].encode()
        for path in changed:
            members = [name for name in wheel.namelist() if path.endswith(f"/{name}")]
            if not members and _TEST.fullmatch(os.path.basename(path)):
                continue
            if len(members) != 1 or not path.endswith(".py"):
                return None
            old, new = wheel.read(members[0]), Path(path).read_bytes()
            was_copied_as_is = hashlib.sha256(old).hexdigest() == earlier[path]
            # The build may have read the project's version from this module.
            if not was_copied_as_is or _lines_with(version, old) != _lines_with(version, new):
                return None
            edits[members[0]] = Path(path)
    return edits


def _lines_with(word: bytes, text: bytes) -> list[bytes]:
    return [line for line in text.splitlines() if word in line and b"version" in line.lower()]


def _build_wheel(directory: Path, settings: PipSettings, scratch: Path) -> Path:
    # Left alone, setuptools works in the project's build/, where a deleted module lives on.
    config = scratch / "setuptools.cfg"
    place = str(scratch).replace("%", "%%")
    config.write_text(f"[build]\nbuild_base = {place}/build\n[egg_info]\negg_base = {place}\n")
    pip.run_uv(
        settings,
        *("build", "--wheel", *settings.options, "--out-dir", f"{scratch}/wheel", str(directory)),
        doing=f"build the project in {directory}",
        variables={"DIST_EXTRA_CONFIG": str(config)},
    )
    return scratch / "wheel"


def _source_state(directory: Path) -> Iterator[tuple[str, str]]:
    for parent, folders, files in os.walk(directory):
        # The hidden folders at the top belong to tools. Deeper ones may be a package's data.
        wanted = (name for name in folders if name[0] != "." or Path(parent) != directory)
        folders[:] = sorted(name for name in wanted if _may_hold_source(Path(parent, name)))
        for path in (Path(parent, name) for name in sorted(files)):
            if not path.is_file():
                continue
            # Some builds rewrite a version module, so code is judged by content. Data may be big.
            if path.suffix == ".py":
                yield str(path), store.file_digest(path)
            else:
                status = path.stat()
                yield str(path), f"{status.st_size} {status.st_mtime_ns}"


def _may_hold_source(folder: Path) -> bool:
    if folder.name in (".git", ".hg", ".ipynb_checkpoints", "__pycache__", "node_modules"):
        return False
    signs_of_output = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
    return not any(os.path.exists(folder / sign) for sign in signs_of_output)
