"""Slurm's ways to write a time and a size."""

import math
import re

_UNITS = "KMGTP"


def seconds(time: str) -> int | None:
    """Of a time such as 30 (minutes), 1:30:00 or 2-12. None for UNLIMITED and its kin."""
    if not (match := re.fullmatch(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?", time, re.ASCII)):
        return None
    days, first, second, third = (int(part or 0) for part in match.groups())
    has_hours = match[1] or match[4]
    return 86400 * days + (3600 * first + 60 * second + third if has_hours else 60 * first + second)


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
