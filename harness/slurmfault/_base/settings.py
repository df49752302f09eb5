"""Settings that come from the environment, and the places where the package keeps things."""

import math
import os
from pathlib import Path

from slurmfault._base.errors import UsageError

ACCEPT_EXPIRED_INDEX = "SLURMFAULT_ACCEPT_EXPIRED_INDEX"
DEBIAN_FALLBACKS = "SLURMFAULT_DEBIAN_FALLBACKS"

#: Set by the plugin for the length of a run.
pytest_root: Path | None = None
#: Set by --site or --slurmfault-site, likewise.
site_file: Path | None = None


def project_root() -> Path:
    """Where the user's pyproject.toml is, and where a site's relative paths start."""
    return pytest_root or Path.cwd()


def accepts_expired_index() -> bool:
    return os.environ.get(ACCEPT_EXPIRED_INDEX) == "1"


def engine() -> str | None:
    """The engine to use on a machine that has both."""
    name = os.environ.get("SLURMFAULT_ENGINE") or None
    if name not in (None, "docker", "podman"):
        raise UsageError(f"SLURMFAULT_ENGINE must be docker or podman, not {name!r}.")
    return name


def slowdown() -> float:
    """The factor by which every deadline and shortened timer is stretched."""
    text = os.environ.get("SLURMFAULT_SLOWDOWN") or "1"
    try:
        if 1 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise UsageError(f"SLURMFAULT_SLOWDOWN must be a number, 1 or more, not {text!r}.")


def cache_directory() -> Path:
    """Holds locks, downloads and the records of installed software. It is safe to delete."""
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "slurmfault"
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(
            f"Cannot create {path}: {error.strerror}. Set XDG_CACHE_HOME to a writable folder."
        ) from None
    return path


def data_directory(name: str) -> Path:
    """`cluster` or `scenarios`: inside an installed wheel, or at the top of a checkout."""
    package = Path(__file__).parents[1]
    packaged = package / "_data" / name
    return packaged if packaged.is_dir() else package.parent.parent / name
