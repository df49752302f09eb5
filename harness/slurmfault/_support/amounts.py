"""Slurm's ways to write a time and a size."""

import math
import re

_UNITS = "KMGTP"


def seconds(text: str) -> int | None:
    """Of [DAYS-][HOURS:]MINUTES:SECONDS. None for UNLIMITED and its kin."""
    if not (match := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", text)):
        return None
    days, hours, minutes, rest = (int(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + rest


def as_time(count: float) -> str:
    minutes, rest = divmod(int(count), 60)
    days, hours = divmod(minutes // 60, 24)
    return f"{days}-" * bool(days) + f"{hours:02}:{minutes % 60:02}:{rest:02}"


def size(text: str, unit: str = "M") -> int | None:
    """In bytes. `unit` is that of a bare number, and "" for bytes."""
    if not (match := re.match(rf"(\d+(?:\.\d+)?)([{_UNITS}]?)", text)):
        return None
    unit = match[2] or unit
    return int(float(match[1]) * 1024 ** (_UNITS.index(unit) + 1 if unit else 0))


def as_size(count: float) -> str:
    """Rounded up, as --mem takes it."""
    megabytes = math.ceil(count / (1 << 20))
    is_round = megabytes >= 10 * 1024 or (megabytes and not megabytes % 1024)
    return f"{math.ceil(megabytes / 1024)}G" if is_round else f"{megabytes}M"
