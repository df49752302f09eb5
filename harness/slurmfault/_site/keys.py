"""Settings under Slurm's own key names, and what the harness needs of some of them."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from slurmfault._base.errors import UsageError
from slurmfault._site import limits

#: Lists in which the harness needs entries of its own, which a site's entries join.
MERGED = (
    "AccountingStorageTRES",
    "AuthAltParameters",
    "AuthAltTypes",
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

#: Of a partition, an account, a QOS or a group.
NAME = re.compile(rf"\w[\w.+@:-]{{0,{limits.LONGEST_NAME - 1}}}", re.ASCII)
_KEY = re.compile(r"[A-Za-z][A-Za-z0-9]*")
# A value with spaces is written in quotes. Slurm has no way to put a quote inside those.
_WORD = r"[^\s\\#\"\x00-\x1f\x7f]+"
_VALUE = re.compile(rf"{_WORD}( +(?!\w+=){_WORD})*")


class Settings(Mapping[str, str]):
    """A mapping that cannot change and can be hashed. Like Slurm, it ignores the case of keys."""

    def __init__(self, pairs: Iterable[tuple[str, object]] = ()) -> None:
        self._pairs = {key.lower(): (key, str(value)) for key, value in pairs}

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

    def __or__(self, other: Mapping[str, object]) -> "Settings":
        return Settings([*self.items(), *other.items()])

    def without(self, *keys: str) -> "Settings":
        unwanted = {key.lower() for key in keys}
        return Settings(pair for name, pair in self._pairs.items() if name not in unwanted)

    def words(self) -> list[str]:
        """As a configuration file has them."""
        return [f'{k}="{v}"' if " " in v else f"{k}={v}" for k, v in self.items()]


class Tables(Mapping[str, Settings]):
    """Settings by name, in order. It cannot change, and can be hashed."""

    def __init__(self, pairs: Iterable[tuple[str, Settings]] = ()) -> None:
        self._tables = dict(pairs)

    @classmethod
    def of(cls, given: Collection[str]) -> "Tables":
        """For a field that is either a list of names or such tables."""
        return given if isinstance(given, cls) else cls((name, Settings()) for name in given)

    def __getitem__(self, name: str) -> Settings:
        return self._tables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)

    def __eq__(self, other: object) -> bool:
        # The first partition and the first QOS are the defaults.
        return isinstance(other, Mapping) and list(self.items()) == list(other.items())

    def __hash__(self) -> int:
        return hash(tuple(self.items()))

    def __repr__(self) -> str:
        return repr(self._tables)


def is_value(text: str) -> bool:
    return bool(_VALUE.fullmatch(text))


def checked_settings(where: str, given: object, refused: Collection[str] = ()) -> Settings:
    """Refuse whatever could add a line or a setting to a file, and the keys in `refused`."""
    if not isinstance(given, Mapping):
        raise UsageError(f"{where} must be a dict of Slurm's keys and values, not {given!r}.")
    limits.require_printable(where, given)
    limits.require_at_most(f"The count of keys in {where}", len(given), limits.MOST_ENTRIES)
    for key, value in given.items():
        if not isinstance(key, str) or not _KEY.fullmatch(key):
            raise UsageError(f"{where} has the key {key!r}. Use one of Slurm's own names.")
        if key.lower() in map(str.lower, refused):
            raise UsageError(f"{where} cannot set {key}, which slurmfault sets. Leave it out.")
        limits.require_at_most(
            f"The length of {where}[{key!r}]", len(str(value)), limits.LONGEST_VALUE
        )
        limits.require_no_long_number(f"{where}[{key!r}]", str(value))
        if type(value) not in (str, int) or not is_value(str(value)):
            raise UsageError(
                f"{where}[{key!r}] is {value!r}. Use a whole number, or one line of text without "
                "quotes, backslashes or #. Give each setting a key of its own."
            )
    return Settings(given.items())


def checked_tables(where: str, given: Mapping[str, object], refused: Collection[str]) -> Tables:
    return Tables(
        (name, checked_settings(f"{where}[{name!r}]", table, refused))
        for name, table in given.items()
    )


def options(value: str) -> list[str]:
    return [option.strip() for option in value.split(",") if option.strip()]


def merge(theirs: str, ours: str) -> str:
    """Join two lists of options. Where both have an option, theirs stands."""
    names = {option.partition("=")[0].lower() for option in options(theirs)}
    kept = [each for each in options(ours) if each.partition("=")[0].lower() not in names]
    return ",".join(options(theirs) + kept)
