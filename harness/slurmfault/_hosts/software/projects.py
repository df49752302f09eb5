"""Build the user's own projects into wheels, again only after their source has changed."""

import email
import os
import shutil
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from slurmfault._hosts.software import pip, store
from slurmfault._hosts.software.pip_settings import PipSettings
from slurmfault._hosts.software.requirements import LocalProject


@dataclass(frozen=True)
class Wheel:
    project: LocalProject
    path: Path
    name: str
    #: What it needs from the environment. An edit that leaves this alone reinstalls nothing else.
    needs: tuple[str, ...]

    @property
    def requirement(self) -> str:
        return f"{self.name}{self.project.extras} @ {self.path.as_uri()}{self.project.marker}"


def build(project: LocalProject, settings: PipSettings, destination: Path) -> Wheel:
    """Put an up-to-date wheel of `project` in `destination`."""
    with store.entry("wheels", store.key(str(project.directory))) as entry:
        cached = entry / f"source-{store.key(list(_source_state(project.directory)))}"
        if not cached.exists():
            for outdated in entry.glob("source-*"):
                shutil.rmtree(outdated)
            with store.scratch(entry) as scratch:
                _build_wheel(project.directory, settings, scratch).rename(cached)
        path = Path(shutil.copy(next(cached.glob("*.whl")), destination))
    with zipfile.ZipFile(path) as wheel:
        folder = next(top for top in zipfile.Path(wheel).iterdir() if top.name.endswith("-info"))
        metadata = email.message_from_bytes((folder / "METADATA").read_bytes())
    needs = (*metadata.get_all("Requires-Dist", []), metadata.get("Requires-Python", ""))
    return Wheel(project, path, metadata["Name"], (*needs, project.extras, project.marker))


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


def _source_state(directory: Path) -> Iterator[object]:
    for parent, folders, files in os.walk(directory, followlinks=False):
        folders[:] = sorted(name for name in folders if _may_hold_source(Path(parent, name)))
        for path in (Path(parent, name) for name in sorted(files)):
            if not path.is_file():
                continue
            # Some builds rewrite a version module, so code is judged by content. Data may be big.
            if path.suffix == ".py":
                yield str(path), store.file_digest(path)
            else:
                status = path.stat()
                yield str(path), status.st_size, status.st_mtime_ns


def _may_hold_source(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in ("__pycache__", "node_modules"):
        return False
    signs_of_output = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
    return not any(os.path.exists(folder / sign) for sign in signs_of_output)
