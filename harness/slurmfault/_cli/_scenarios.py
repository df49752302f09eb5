"""The scenarios that ship with the package, read from their folders without running them."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from slurmfault._base.settings import data_directory

GROUPS = {
    "submission": "Slurm refuses the job, or never starts it",
    "scheduler": "Slurm, a node or a daemon interrupts the job",
    "script": "The batch script cannot do its work",
    "software": "A program cannot start, or crashes",
    "resources": "The job runs out of something",
    "files": "Files and filesystems",
    "network": "Networks and parallel programs",
    "gpus": "GPUs, which are simulated",
    "frameworks": "Frameworks that run inside a job",
    "clients": "Tools that submit and watch jobs",
}


@dataclass(frozen=True)
class Scenario:
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @cached_property
    def readme(self) -> str:
        return (self.folder / "README.md").read_text(encoding="utf-8")

    @property
    def summary(self) -> str:
        """A README's first line is "# name: summary"."""
        return self.readme.splitlines()[0].partition(": ")[2]

    @property
    def group(self) -> str:
        """A README's last line is "**Group.** name", with a key of `GROUPS`."""
        return self.readme.rpartition("**Group.**")[2].strip()

    @property
    def is_simulated(self) -> bool:
        """Whether its messages are imitations, which prove no signature."""
        return "**Fidelity.** Simulated" in self.readme

    @cached_property
    def cases(self) -> dict[str, ast.ClassDef]:
        """A folder that serves several related failures has one test class for each."""
        classes = (node for node in self._tests.body if isinstance(node, ast.ClassDef))
        return {case_name(node.name): node for node in classes if node.name.startswith("Test")}

    def signatures(self, *roles: str, case: str | None = None) -> list[str]:
        """Return the ids that the tests of these roles name, in one case or in all."""
        decorators = {f"scenario.{role}" for role in roles}
        named = {
            ast.literal_eval(argument)
            for node in ast.walk(self.cases[case] if case else self._tests)
            if isinstance(node, ast.Call) and ast.unparse(node.func) in decorators
            for argument in node.args
            if isinstance(argument, ast.Constant)
        }
        return sorted(named)

    @property
    def shows(self) -> list[str]:
        """The signatures that its tests make Slurm or a program print."""
        return self.signatures("reproduces", "non_fix")

    def mentions(self, words: Iterable[str]) -> bool:
        """Whether each word is in the README, a case's name or a signature, in any case."""
        text = _searchable(" ".join([self.readme, *self.cases, *self.shows]))
        return all(_searchable(word) in text for word in words)

    @cached_property
    def _tests(self) -> ast.Module:
        modules = sorted(self.folder.glob("test_*.py"))
        return ast.parse("\n".join(path.read_text(encoding="utf-8") for path in modules))


def by_name() -> dict[str, Scenario]:
    readmes = sorted(data_directory("scenarios").glob("*/README.md"))
    return {readme.parent.name: Scenario(readme.parent) for readme in readmes}


def by_group(scenarios: Iterable[Scenario]) -> dict[str, list[Scenario]]:
    """Return the groups that have any of these scenarios, in the order of `GROUPS`."""
    groups: dict[str, list[Scenario]] = {name: [] for name in GROUPS}
    for scenario in scenarios:
        groups[scenario.group].append(scenario)
    return {name: members for name, members in groups.items() if members}


def case_name(class_name: str) -> str:
    """`TestSubmitLimit` is the case `submit_limit`."""
    return "_".join(re.findall(r"[A-Z][^A-Z]*", class_name.removeprefix("Test"))).lower()


def _searchable(text: str) -> str:
    return re.sub(r"[\s_`-]+", " ", text.casefold()).strip()
