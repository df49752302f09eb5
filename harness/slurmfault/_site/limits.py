"""How large a site may be. docs/sites.md states each of these."""

import re
from collections.abc import Mapping

from slurmfault._base.errors import UsageError

#: Each is a container.
MOST_REAL_NODES = 1000
#: Slurm's own MAX_SLURM_NODES.
MOST_NODES = 65_536
#: Of all partitions together, with a node counted once for each that it is in.
MOST_PARTITION_MEMBERS = 2_000_000
#: On one node. Slurm counts them in 16 bits, of which it keeps the top values for itself.
MOST_CPUS = 65_533
#: On one node. Each is a file.
MOST_GPUS = 1024
MOST_SIMULATED_GPUS = 63  # a job's GPUs are the bits of one number
MOST_MEGABYTES = 1 << 40
MOST_SECONDS = 365 * 86400
#: Of the names in one list, or the keys in one table.
MOST_ENTRIES = 2000
LONGEST_NAME = 255
LONGEST_VALUE = 1 << 20

_MOST_DIGITS = 20
_DEEPEST = 8
_LONG_NUMBER = re.compile(rf"(?<!\w)\d{{{_MOST_DIGITS + 1}}}")


def require_at_most(what: str, count: float, most: int, remedy: str = "Give less.") -> None:
    if count > most:
        raise UsageError(f"{what} is {count:,}, and the limit is {most:,}. {remedy}")


def require_no_long_number(what: str, text: str) -> None:
    if _LONG_NUMBER.search(text):
        raise _too_many_digits(what)


def require_printable(what: str, value: object, depth: int = 0) -> None:
    """Refuse what Python could not even quote in another check's message."""
    if depth > _DEEPEST:
        raise UsageError(f"{what} has lists or tables more than {_DEEPEST} deep. Flatten it.")
    if isinstance(value, int) and abs(value) >= 10**_MOST_DIGITS:
        raise _too_many_digits(what)
    if isinstance(value, Mapping):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple | set):
        for inner in value:
            require_printable(what, inner, depth + 1)


def _too_many_digits(what: str) -> UsageError:
    return UsageError(
        f"{what} has a number of more than {_MOST_DIGITS} digits, which Slurm cannot hold. "
        "Correct it."
    )
