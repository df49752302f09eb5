"""The scenarios that ship with the package."""

from dataclasses import dataclass
from pathlib import Path

from slurmfault._base.settings import data_directory


@dataclass(frozen=True)
class Scenario:
    folder: Path

    @property
    def readme(self) -> str:
        return (self.folder / "README.md").read_text(encoding="utf-8")

    @property
    def summary(self) -> str:
        """A README's first line is "# name: summary"."""
        return self.readme.splitlines()[0].partition(": ")[2]


def by_name() -> dict[str, Scenario]:
    readmes = sorted(data_directory("scenarios").glob("*/README.md"))
    return {readme.parent.name: Scenario(readme.parent) for readme in readmes}
