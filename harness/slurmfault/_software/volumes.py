"""Keep each installed environment in a volume of the engine, filled once."""

import contextlib
import json
import os
import socket
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from docker.errors import APIError, NotFound
from docker.models.containers import Container

from slurmfault._base import progress
from slurmfault._base.errors import SlurmfaultError
from slurmfault._hosts import engine, inventory
from slurmfault._software import store, tree
from slurmfault._software.layout import IMAGE_PYTHON, Target

_LABELS = {engine.LABEL: "software"}
_ENTRY_LABEL = f"{engine.LABEL}.software"

# As with an agent, the end of its input means that its owner has gone.
_END_WITH_THE_OWNER = """
import os, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(1)), daemon=True).start()
"""
_DESCRIBE = """
import json, os, platform
python = ".".join(platform.python_version_tuple()[:2])
glibc = os.confstr("CS_GNU_LIBC_VERSION").split()[1]
print(json.dumps({"python": python, "glibc": glibc, "machine": platform.machine()}))
"""
# Hosts mount the volume read-only, so Python could never cache bytecode there. Packages ship
# files that are not meant to compile, so failures to compile are ignored.
_COMPILE = """
import compileall, re, sysconfig
tests = re.compile("/tests?/")
for name in ("platstdlib", "purelib"):
    compileall.compile_dir(sysconfig.get_path(name), maxlevels=50, rx=tests, quiet=2, workers=2)
"""


@dataclass(frozen=True)
class Filled:
    volume: str
    #: What its Python packages are for. None if it has no Python.
    target: Target | None


class Volumes:
    """The software volumes of one engine, for the hosts of one image."""

    def __init__(self, client: engine.Client, image: str) -> None:
        self._client = client
        self._image = str(client.images.get(image).id)
        self._engine = engine.about(client).id
        self.target = self._describe_image()

    def get(self, recipe: tree.Recipe) -> Filled:
        """Return the volume for `recipe`, after installing it if this is its first use.

        A volume counts only once a record in the cache names it, and that is written last.
        """
        name = store.key(recipe.inputs, self._engine, self.target.machine)
        with store.entry("volumes", name) as entry:
            for_any_image = entry / "any.json"
            for_this_image = entry / f"python{self.target.python}-glibc{self.target.glibc}.json"
            for record in (for_any_image, for_this_image):
                if filled := self._recorded(record):
                    return filled
            self._remove_unfinished(entry)
            title = f"installing {recipe.layout.prefix}"
            with progress.task(title) as task, store.scratch(entry) as scratch:
                built = recipe.build(scratch / "tree", self.target, task)
                volume = f"slurmfault-software-{name}-{os.urandom(3).hex()}"
                filled = Filled(volume, built.target)
                try:
                    self._fill(filled, entry, recipe, scratch, task)
                except BaseException:
                    self._remove_unfinished(entry)
                    raise
            _write_record(for_this_image if built.needs_image else for_any_image, asdict(filled))
            return filled

    def _recorded(self, record: Path) -> Filled | None:
        try:
            fields = json.loads(record.read_text())
            volume = self._client.volumes.get(fields["volume"])
        except (FileNotFoundError, ValueError, NotFound):
            return None
        # Asked to mount a volume that has been removed, the engine makes an empty, unlabelled one.
        if _ENTRY_LABEL not in (volume.attrs["Labels"] or {}):
            return None
        return Filled(volume.name, Target(**fields["target"]) if fields["target"] else None)

    def _fill(
        self, filled: Filled, entry: Path, recipe: tree.Recipe, scratch: Path, task: progress.Task
    ) -> None:
        labels = {**_LABELS, _ENTRY_LABEL: _owner(entry)}
        self._client.volumes.create(filled.volume, labels=labels)
        mounts = {filled.volume: {"bind": recipe.layout.prefix, "mode": "rw"}}
        with self._container(recipe.python, _COMPILE, labels=labels, volumes=mounts) as container:
            task.update("copying to the engine")
            with (scratch / "tree.tar").open("w+b") as archive:
                tree.pack(scratch / "tree", archive)
                archive.seek(0)
                container.put_archive(recipe.layout.prefix, archive)
            if filled.target is not None:
                task.update("compiling Python modules")
                _run(container, recipe.python)

    def _remove_unfinished(self, entry: Path) -> None:
        """Remove what an interrupted install of this entry left. The caller holds its lock."""
        ours: dict[str, Any] = {"label": label_of(entry)}
        for container in self._client.api.containers(all=True, filters=ours):
            with contextlib.suppress(APIError):
                inventory.remove_container(self._client, container["Id"])
        finished = {filled.volume for filled in map(self._recorded, entry.glob("*.json")) if filled}
        for volume in self._client.volumes.list(filters=ours):
            if volume.name not in finished:
                with contextlib.suppress(APIError):  # a cluster may still have it mounted
                    volume.remove()

    def _describe_image(self) -> Target:
        with store.entry("images", store.key(self._image)) as entry:
            record = entry / "target.json"
            if not record.exists():
                with self._container(IMAGE_PYTHON, _DESCRIBE, labels={}) as container:
                    _write_record(record, json.loads(_run(container, IMAGE_PYTHON)))
            return Target(**json.loads(record.read_text()))

    @contextlib.contextmanager
    def _container(
        self, python: str, code: str, labels: dict[str, str], **options: Any
    ) -> Iterator[Container]:
        """Give a container, not yet started, that would run `code`."""
        container = self._client.containers.create(
            self._image,
            entrypoint=[python, "-c", _END_WITH_THE_OWNER + code],
            labels=labels | inventory.helper_labels(),
            stdin_open=True,
            network_mode=engine.NO_NETWORK,
            mem_limit="2g" if engine.about(self._client).has_cgroups else None,
            **options,
        )
        try:
            yield container
        finally:
            container.remove(force=True)


def label_of(entry: Path) -> str:
    """Selects what this machine made for one cache entry. Other machines may share the engine."""
    return f"{_ENTRY_LABEL}={_owner(entry)}"


def _owner(entry: Path) -> str:
    return store.key(socket.gethostname(), str(entry))


def _run(container: Container, python: str) -> bytes:
    lifeline = container.attach_socket(params={"stdin": 1, "stream": 1})
    try:
        container.start()
        status = container.wait()["StatusCode"]
    finally:
        engine.hang_up(lifeline)
    if status:
        output = container.logs(tail=20).decode(errors="replace")
        raise SlurmfaultError(f"{python} ended with status {status} in the image:\n{output}")
    return container.logs(stderr=False)


def _write_record(path: Path, fields: dict[str, Any]) -> None:
    unfinished = path.with_suffix(".new")
    unfinished.write_text(json.dumps(fields))
    unfinished.replace(path)
