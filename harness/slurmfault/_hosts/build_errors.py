"""Explain a build that failed, in the words of the program that failed."""

import itertools
import re
from collections.abc import Iterable

from slurmfault._base import settings
from slurmfault._base.errors import HostError, SlurmfaultError, UsageError
from slurmfault._base.text import for_terminal

_MOST_LINES = 25
# What apt, dpkg and our scripts begin a complaint with. Indented lines continue it.
_COMPLAINT = re.compile(r"E: |Err:|dpkg: error|slurmfault: trying |.* unmet dependencies:")
_ENGINE_NOISE = re.compile(
    r" ---> |Step \d+/|Removing intermediate|The command .* returned a"
    r"|STEP \d+/|--> |building at STEP"
)

# The first that matches decides.
_REMEDIES: tuple[tuple[str, type[SlurmfaultError], str], ...] = (
    (
        "No space left|enough free space",
        HostError,
        "Free some space. `slurmfault clean` removes old images and software.",
    ),
    (
        "base image is unusable",
        UsageError,
        "docs/software.md says what a base image needs.",
    ),
    (
        # bullseye's security suite has expired for good, and the build does not use it.
        r"Release file for (?!\S*bullseye-security)\S+ is expired",
        HostError,
        "The Debian mirror's index has expired. If it is frozen on purpose, set "
        f"{settings.ACCEPT_EXPIRED_INDEX}=1; signatures are still checked.",
    ),
    (
        "Temporary failure resolving|Could not (resolve|connect)|Unable to connect|"
        "Connection (failed|timed out)|407 +Proxy",
        HostError,
        "The mirror cannot be reached from a container. Check the engine's DNS, and http_proxy.",
    ),
    (
        "offers Slurm|No source of packages",
        HostError,
        f"Name a mirror that has this release in {settings.DEBIAN_FALLBACKS}, "
        "or choose another version.",
    ),
    (
        "Unable to locate package|no installation candidate|' was not found",
        UsageError,
        "Check the name and version against the packages of that Debian or Ubuntu release.",
    ),
    (
        "remove is disabled",
        UsageError,
        "One of these conflicts with a package that the cluster needs. Leave it out.",
    ),
)


def explain(title: str, output: Iterable[str]) -> SlurmfaultError:
    """The error for a step such as "building X". It has a remedy only where the cause is known."""
    lines = [line for line in for_terminal("\n".join(output)).splitlines() if line.strip()]
    own = list(itertools.filterfalse(_ENGINE_NOISE.match, lines))
    shown = _complaints(own) or own[-12:] or lines[-1:]
    if len(shown) > _MOST_LINES:
        shown = [*shown[:5], "...", *shown[5 - _MOST_LINES :]]
    text = "\n".join(lines).rpartition("slurmfault: trying ")[2]
    kind, remedy = next(
        ((kind, [remedy]) for sign, kind, remedy in _REMEDIES if re.search(sign, text)),
        (HostError, []),
    )
    return kind("\n  ".join([f"{title[0].upper()}{title[1:]} failed:", *shown, *remedy]))


def _complaints(lines: list[str]) -> list[str]:
    found, continues = [], False
    for line in lines:
        continues = bool(_COMPLAINT.match(line)) or (continues and line.startswith(" "))
        if continues:
            found.append(line)
    # dpkg only names the package whose script failed. The script's own words come just before.
    first = next((i for i, line in enumerate(lines) if line.startswith("dpkg: error")), 0)
    return list(dict.fromkeys([*lines[max(0, first - 4) : first], *found]))
