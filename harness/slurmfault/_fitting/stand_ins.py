"""The files, folders, links and variables that stand in for what a script expects of its site."""

import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from slurmfault._protocol.paths import HOME, WORK
from slurmfault._trials.paths import MAPPED, absolute

BIN = "/usr/local/bin"
PYTHON_FOLDER = "/opt/apps/python/bin"
#: In POSIX mode bash skips BASH_ENV, with which each of a hundred tasks would set up Lmod anew.
BASH = "#!/bin/bash --posix\nset +o posix\n"

_OF_THE_SYSTEM = re.compile(
    r"/(bin|boot|dev|etc|lib\w*|proc|root|run|sbin|sys|tmp|usr|var/(?!scratch)\w+|srv/(cluster|data)"
    r"|opt/(slurmfault|modulefiles|apps/python))(/|$)"
)
NODE_LOCAL = re.compile(
    r"/(local|local[_-]?(scratch|disk|tmp)|l_?scratch|scratch[_-]local|tmpdir|tmpfs|nvme|ssd|jobfs"
    r"|state/partition1|var/tmp)(?=/|$)"
)
# These exist on every host, so a site's path is mapped one level further down.
_PARTLY_TAKEN = re.compile(r"/(opt/apps|home|media|mnt|opt|srv|var|shared)(/[^/]+|$)")


@dataclass
class StandIns:
    files: dict[str, str] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)
    links: dict[str, str] = field(default_factory=dict)
    replaced: set[str] = field(default_factory=set)
    """The files and links that are made even where there is one already."""
    variables: dict[str, str] = field(default_factory=dict)
    commands: list[str] = field(default_factory=list)
    """For the shared filesystem, once the rest is there."""
    task_prolog: list[str] = field(default_factory=list)
    """Commands that Slurm runs before each task, whatever the job exports."""
    packages: set[str] = field(default_factory=set)
    services: set[str] = field(default_factory=set)
    adaptations: list[str] = field(default_factory=list, compare=False)

    def script(self, *, shared: bool) -> str:
        """Commands that make the part that is on the shared filesystem, or each host's own part."""

        def here(paths: Iterable[str]) -> Iterator[str]:
            return (path for path in sorted(paths) if path.startswith((HOME, WORK)) == shared)

        lines = [
            'has() { [ -e "$1" ] || [ -L "$1" ]; }',
            'link() { mkdir -p "${1%/*}/"; ln -sfT "$2" "$1"; }',
            'put() { mkdir -p "${1%/*}"; rm -f "$1"; printf %s "$2" >"$1" && chmod +x "$1"; }',
        ]
        if "/var/tmp" in self.links and not shared:
            lines.append("[ -L /var/tmp ] || { umount /var/tmp && rm -rf /var/tmp; }")
        for name, entries in (("link", self.links), ("put", self.files)):
            for path in here(entries):
                unless = "" if path in self.replaced else f"has {shlex.quote(path)} || "
                lines.append(unless + shlex.join([name, path, entries[path]]))
        mode = "" if shared else "-m 777 "
        lines += [f"mkdir -p {mode}{shlex.quote(path)}" for path in here(self.folders)]
        return "\n".join(lines + self.commands * shared)

    def put(self, path: str, text: str) -> None:
        """A program at a site's path, unless that is one of the system's own."""
        if place := self.place(absolute(path)):
            self.files[place] = text

    def add_own(self, own: Mapping[str, str], names: Collection[str]) -> None:
        """The user's take the place of what is there, also of the folder's files: `names`."""
        for name, command in own.items():
            paths = [absolute(name) if "/" in name else f"{BIN}/{name}"]
            if name in names or name.endswith(".py"):
                paths.append(absolute(name))
            if name == "python":
                paths.append(f"{PYTHON_FOLDER}/python")
            text = f"{BASH}{command}\n"
            if name.endswith(".py"):
                arguments = f"['bash', '--posix', '-c', {text!r}, *sys.argv]"
                text = f"#!/usr/bin/python3\nimport os, sys\nos.execv('/bin/bash', {arguments})\n"
            for path in paths:
                self.files[self.place(path) or path] = text
                self.replaced.add(self.place(path) or path)
            self.adaptations.append(f"your stand-in for {name} runs: {command}")

    def place(self, path: str) -> str | None:
        """Where a site's path is kept, after mapping its top. None for the system's own paths."""
        if f"{path}/".startswith((f"{HOME}/", f"{WORK}/")):
            return path
        if local := NODE_LOCAL.match(path):
            if local[0] not in self.links:
                self.links[local[0]] = "/tmp"
                self.adaptations.append(f"made {local[0]} node-local scratch, like /tmp")
            return "/tmp" + path.removeprefix(local[0])
        taken = _PARTLY_TAKEN.match(path)
        if _OF_THE_SYSTEM.match(path) or path == "/" or (taken and not taken[2]):
            return None
        top = taken[0] if taken else "/" + path.split("/")[1]
        if top not in self.links:
            self.links[top] = MAPPED + top
            self.adaptations.append(f"put {top} on the shared filesystem")
        return MAPPED + path


def program(*parts: str) -> str:
    """A script for bash, from those files of programs/."""
    folder = Path(__file__).with_name("programs")
    return BASH + "".join((folder / f"{part}.sh").read_text() for part in parts)
