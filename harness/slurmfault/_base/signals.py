"""Linux's signal numbers, whatever machine runs the test."""

import signal

from slurmfault._base.validate import require_one_of

SIGNALS = {
    "HUP": 1,
    "INT": 2,
    "QUIT": 3,
    "ABRT": 6,
    "BUS": 7,
    "KILL": 9,
    "USR1": 10,
    "SEGV": 11,
    "USR2": 12,
    "TERM": 15,
    "CONT": 18,
    "STOP": 19,
}


def signal_name(given: str | int) -> str:
    """TERM for "TERM", "SIGTERM", `signal.SIGTERM` and 15."""
    by_number: dict[object, str] = {number: name for name, number in SIGNALS.items()}
    name = given.name if isinstance(given, signal.Signals) else by_number.get(given, str(given))
    require_one_of("signal", name.removeprefix("SIG"), SIGNALS)
    return name.removeprefix("SIG")


def signal_number(given: str | int) -> int:
    return SIGNALS[signal_name(given)]
