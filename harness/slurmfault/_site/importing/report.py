"""What an import kept, changed and dropped, and what the file left unknown."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

#: The things concerned, by the reason.
Reasons = dict[str, dict[str, None]]

_PLURALS = {"site": "", "node": "nodes' ", "partition": "partitions' ", "QOS": "QOS' "}


class Owner(NamedTuple):
    """What a key is set for: the site, or a node, a partition or a QOS with its name."""

    kind: str
    name: str = ""

    def label(self, key: str) -> str:
        return _PLURALS[self.kind] + key


SITE = Owner("site")


@dataclass
class Report:
    """Nothing can declare a key kept. `settle` finds that by looking in the finished site."""

    kept: list[str] = field(default_factory=list)
    changed: Reasons = field(default_factory=dict)
    dropped: Reasons = field(default_factory=dict)
    unknown: Reasons = field(default_factory=dict)
    _read: dict[str, dict[Owner, tuple[str, str]]] = field(default_factory=dict)
    _whys: dict[tuple[Owner, str], str] = field(default_factory=dict)

    def change(self, what: str, why: str) -> None:
        self.changed.setdefault(why, {})[what] = None

    def drop(self, what: str, why: str) -> None:
        self.dropped.setdefault(why, {})[what] = None

    def assume(self, what: str, why: str) -> None:
        self.unknown.setdefault(why, {})[what] = None

    def read(self, owner: Owner, key: str, value: str) -> None:
        """Note a value that the real site has."""
        self._read.setdefault(owner.label(key), {})[owner] = key, value

    def explain(self, owner: Owner, key: str, why: str) -> None:
        """Give the reason, in case the copy turns out not to have the value that was read."""
        self._whys[owner, key] = why

    def settle(self, settings_of: Callable[[Owner], Mapping[str, str]]) -> None:
        """Compare each value that was read with the one that the copy's Slurm will get."""
        for label, values in self._read.items():
            lost = [
                (owner, key)
                for owner, (key, value) in values.items()
                if settings_of(owner).get(key, "").lower() != value.lower()
            ]
            if not lost:
                self.kept.append(label)
            for owner, key in lost:
                is_named = owner.name and len(lost) < len(values)
                what = f"{key} of the {owner.kind} {owner.name}" if is_named else label
                why = self._whys.get((owner, key), "the site's other settings rule it out")
                (self.change if key in settings_of(owner) else self.drop)(what, why)
            if 0 < len(lost) < len(values):
                self.kept.append(f"the other {label}")
