"""A path as a job's user writes it, and as the cluster has it."""

import posixpath
import re

from slurmfault._protocol.paths import HOME, WORK

#: Holds the site's paths. A reset of the cluster empties it.
MAPPED = f"{HOME}/.site"


def absolute(path: str) -> str:
    return posixpath.normpath(posixpath.join(WORK, re.sub(r"^~(?=/|$)", HOME, path)))


def shown(path: str) -> str:
    path = path.removeprefix(MAPPED).removeprefix(f"{WORK}/")
    return "~" + path.removeprefix(HOME) if path.startswith(HOME) else path
