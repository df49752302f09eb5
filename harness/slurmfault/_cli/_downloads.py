"""`run --download`: bring what the command wrote to the place that it has in the copy."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from slurmfault._base import progress
from slurmfault._base.errors import UsageError
from slurmfault._cluster.archives import Project
from slurmfault._cluster.cluster import as_os_error, cluster_of, shared_path
from slurmfault._cluster.copies import Copies
from slurmfault._cluster.download import download
from slurmfault._cluster.instance import Instance
from slurmfault._cluster.landing import Landing
from slurmfault._protocol.paths import MOUNT, WORK


class Downloads:
    def __init__(self, paths: Sequence[str], project: Project, started: float) -> None:
        self._root, self._started = Path.cwd(), started
        self._shared = {path: Path(shared_path(path)) for path in paths}
        self._copies = Copies(followed=dict(project.followed))
        self.on_packed = self._copies.note_packed if paths else None
        packed = {header.name for header, _ in project.entries}
        self._real: dict[Path, Path] = {}
        for shared in self._shared.values():
            if shared.is_relative_to(WORK):
                name = shared.relative_to(WORK)
                self._real[name] = Path(os.path.realpath(name))
                for part in (name, *name.parents):
                    if part.is_symlink() and str(part) not in packed:  # it was excluded
                        link = part.parent.resolve() / part.name
                        self._copies.followed[link] = Path(os.path.realpath(part))

    def bring_back(self, instance: Instance) -> bool:
        """Say what went wrong, and return whether all arrived."""
        outcomes = [self._bring_back(path, instance) for path in self._shared]
        return all(outcomes)

    def _bring_back(self, path: str, instance: Instance) -> bool:
        landing = self._landing(self._shared[path], instance)
        try:
            with as_os_error(path):
                download(instance.session.hosts.controller, landing)
        except (OSError, UsageError) as error:
            progress.say(f"--download: {error}")
            return False
        finally:
            for place, backup in landing.backups.items():
                progress.say(f"--download: the earlier {place} is kept as {backup.name}")
        if not landing.taken:
            progress.say(f"--download: the command did not write {path!r}. What is here is older.")
        return bool(landing.taken)

    def _landing(self, asked: Path, instance: Instance) -> Landing:
        found = cluster_of(instance).run(f"realpath -ez -- {shlex.quote(str(asked))}").stdout[:-1]
        # What was there before is known by its real name, and not by a link's.
        shared = Path(found) if found.startswith(f"{MOUNT}/") else asked
        if not asked.is_relative_to(WORK):  # what has its name here is another file altogether
            name, may_replace = Path(asked.name), False
        else:
            name, may_replace = asked.relative_to(WORK), True
            if shared.is_relative_to(WORK) and shared != Path(WORK):
                real_name = shared.relative_to(WORK)
                if self._real[name] == self._root / real_name:  # the user's own links lead there
                    name = real_name
        return Landing(str(shared), self._root, name, self._copies, self._started, may_replace)
