"""Settings under Slurm's own key names, and what the harness needs of some of them."""

from collections.abc import Iterable, Iterator, Mapping

#: Lists in which the harness needs entries of its own, which a site's entries join.
MERGED = (
    "AccountingStorageTRES",
    "AuthInfo",
    "GresTypes",
    "JobSubmitPlugins",
    "PreemptParameters",
    "SchedulerParameters",
    "SlurmctldParameters",
    "SlurmdParameters",
)

_ENDINGS = "slurmfault reads the end of every attempt from Slurm's completion log"
_ADDRESSES = "slurmfault names the cluster's hosts, and waits for the daemons at their usual ports"


class Settings(Mapping[str, str]):
    """A mapping that cannot change and can be hashed. Like Slurm, it ignores the case of keys."""

    def __init__(self, pairs: Iterable[tuple[str, str]] = ()) -> None:
        self._pairs = {key.lower(): (key, value) for key, value in pairs}

    def __getitem__(self, key: str) -> str:
        return self._pairs[key.lower()][1]

    def __iter__(self) -> Iterator[str]:
        return (key for key, _ in self._pairs.values())

    def __len__(self) -> int:
        return len(self._pairs)

    def __hash__(self) -> int:
        return hash(frozenset(self.items()))

    def __repr__(self) -> str:
        return repr(dict(self))

    def __or__(self, other: Mapping[str, str]) -> "Settings":
        return Settings([*self.items(), *other.items()])


#: Keys for which only the harness's own value works: that value, and the reason.
RESERVED = {
    key.lower(): (value, reason)
    for key, value, reason in (
        ("JobCompType", "jobcomp/filetxt", _ENDINGS),
        ("JobCompLoc", "/run/slurmfault/completions", _ENDINGS),
        ("SlurmctldHost", "slurmctld", _ADDRESSES),
        ("ControlMachine", "slurmctld", _ADDRESSES),
        ("SlurmctldPort", "6817", _ADDRESSES),
        ("SlurmdPort", "6818", _ADDRESSES),
        ("AccountingStoragePort", "6819", _ADDRESSES),
        ("PlugStackConfig", "/etc/slurm/plugstack.conf", "faults reach tasks through a plugin"),
    )
}


def merge(theirs: str, ours: str) -> str:
    """Join two lists of options. Where both have an option, theirs stands."""
    given = [option for option in theirs.split(",") if option]
    names = {option.partition("=")[0].lower() for option in given}
    kept = [o for o in ours.split(",") if o and o.partition("=")[0].lower() not in names]
    return ",".join(given + kept)
