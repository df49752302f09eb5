"""Our scenarios and the project's own, read from their folders without running them."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from slurmfault._base.errors import UsageError
from slurmfault._base.settings import data_directory, project_root
from slurmfault._base.text import decode
from slurmfault._signatures.catalog import site_files

OWN = "own"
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
    OWN: "This project's own",
}


@dataclass(frozen=True)
class Scenario:
    folder: Path
    is_own: bool = False

    @property
    def name(self) -> str:
        return self.folder.name

    @cached_property
    def readme(self) -> str:
        return decode((self.folder / "README.md").read_bytes())

    @property
    def summary(self) -> str:
        """A README's first line is "# name: summary"."""
        return self.readme.partition("\n")[0].lstrip("# ").split(": ", 1)[-1].strip()

    @property
    def group(self) -> str:
        """A README's last line is "**Group.** name", with a key of `GROUPS`."""
        return OWN if self.is_own else self.readme.rpartition("**Group.**")[2].strip()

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
        bodies = (_parsed(path).body for path in sorted(self.folder.glob("test_*.py")))
        return ast.Module([node for body in bodies for node in body], [])


def _parsed(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes())
    except (SyntaxError, ValueError, OSError) as error:
        raise UsageError(f"Cannot read the scenario's {path}: {error}") from None


def own_folder() -> Path:
    return project_root() / "scenarios"


def built_in() -> dict[str, Scenario]:
    return _in(data_directory("scenarios"), is_own=False)


def by_name() -> dict[str, Scenario]:
    """Also those beside each of the site's catalogs, and the project's. The later ones win."""
    found = built_in()
    for folder in (*(Path(file).parent / "scenarios" for file in site_files()), own_folder()):
        if folder.resolve() != data_directory("scenarios").resolve():
            found |= _in(folder.resolve(), is_own=True)
    return found


def _in(folder: Path, *, is_own: bool) -> dict[str, Scenario]:
    folders = sorted(readme.parent for readme in folder.glob("*/README.md"))
    return {each.name: Scenario(each, is_own) for each in folders if any(each.glob("test_*.py"))}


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
