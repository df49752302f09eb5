"""sbatch's `--signal`, with which a job asks to be warned of its time limit."""

import re
from dataclasses import dataclass

# Linux's numbers, whatever this machine is.
_NAMES = (
    "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP "
    "TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"
)
_BY_NUMBER = {str(number): name for number, name in enumerate(_NAMES.split(), 1)}
_VALUE = re.compile(r"(R?)(B?)(R?):?\s*(\w+)\s*(?:@\s*\+?(\d{0,5}))?", re.IGNORECASE | re.ASCII)
_DEFAULT_NOTICE = 60


@dataclass(frozen=True)
class TimeWarning:
    signal: str
    notice: int
    """Seconds before the limit."""
    is_for_script: bool = True
    """Or else it goes to the job's steps."""
    overlaps_reservations: bool = False

    def __str__(self) -> str:
        flags = ("R" if self.overlaps_reservations else "") + ("B" if self.is_for_script else "")
        return f"{flags}:{self.signal}@{self.notice}".removeprefix(":")


def signal_name(text: str) -> str:
    """USR1 for each of usr1, SIGUSR1 and 10."""
    return _BY_NUMBER.get(text.lstrip("0"), text.upper().removeprefix("SIG"))


def parse(value: str) -> TimeWarning | None:
    """None for a value that sbatch refuses."""
    if not (found := _VALUE.fullmatch(value)):
        return None
    notice = _DEFAULT_NOTICE if found[5] is None else int(found[5] or 0)
    return TimeWarning(signal_name(found[4]), notice, bool(found[2]), bool(found[1] or found[3]))
