"""What an import kept, changed and dropped."""

from dataclasses import dataclass, field


@dataclass
class Report:
    """Each of `changed` and `dropped` has the things concerned, by the reason."""

    kept: dict[str, None] = field(default_factory=dict)
    changed: dict[str, dict[str, None]] = field(default_factory=dict)
    dropped: dict[str, dict[str, None]] = field(default_factory=dict)

    def keep(self, what: str) -> None:
        self.kept[what] = None

    def change(self, what: str, why: str) -> None:
        self.changed.setdefault(why, {})[what] = None

    def drop(self, what: str, why: str) -> None:
        self.dropped.setdefault(why, {})[what] = None
