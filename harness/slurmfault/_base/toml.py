"""Read TOML, for which Python 3.10 needs a package."""

import sys
from pathlib import Path
from typing import Any

from slurmfault._base.errors import UsageError
from slurmfault._base.files import read_whole
from slurmfault._base.text import decode

if sys.version_info >= (3, 11):
    from tomllib import loads
else:
    from tomli import loads

__all__ = ["loads", "read"]


def read(path: Path) -> dict[str, Any]:
    """A file of the user's."""
    try:
        return loads(decode(read_whole(path, most_bytes=16 << 20)))
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"Cannot read {path}: {error}. It must be TOML.") from None
