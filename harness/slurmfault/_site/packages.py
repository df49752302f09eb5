"""The software fields of a `Site`, checked and frozen."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from slurmfault._base.errors import UsageError
from slurmfault._base.validate import require_one_of, require_text

#: The environment that `Site.pip` and `Site.conda` make.
DEFAULT = "default"

_MODULE_NAME = re.compile(r"\w[\w.+-]*(/\w[\w.+-]*)*", re.ASCII)
# NAME, NAME=VERSION or NAME/SUITE. To apt, a name that ends with - is one to remove.
_APT_PACKAGE = re.compile(r"[a-z0-9][a-z0-9+.-]*[a-z0-9+](:\w+)?([=/][\w.+~:*-]*[\w*~])?", re.ASCII)
_IMAGE_NAME = re.compile(r"[A-Za-z0-9]([\w.:@-]|/(?=[a-z0-9]))*", re.ASCII)


@dataclass(frozen=True)
class Environment:
    """Packages that are installed together, under one prefix."""

    name: str
    pip: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()


def checked_packages(name: str, value: object) -> tuple[str, ...]:
    if isinstance(value, str | bytes) or not isinstance(value, Sequence):
        example = f"[{value!r}]" if isinstance(value, str) else "['numpy']"
        raise UsageError(f"{name} must be a list, such as {example}, not {value!r}.")
    entries = [os.path.join(".", item) if isinstance(item, os.PathLike) else item for item in value]
    for entry in entries:
        require_text(f"Each entry of {name}", entry)
        if len(entry.strip().splitlines()) != 1:
            raise UsageError(f"Each entry of {name} must be one line of text, not {entry!r}.")
    return tuple(entry.strip() for entry in entries)


def checked_apt(value: object) -> tuple[str, ...]:
    packages = checked_packages("apt", value)
    for package in packages:
        if not _APT_PACKAGE.fullmatch(package):
            raise UsageError(
                f"apt has {package!r}. Each entry names one package in lower case, such as "
                "'openmpi-bin' or 'mpich=4.0.2-3'."
            )
    return packages


def require_image_name(name: object) -> None:
    if name is not None and not (isinstance(name, str) and _IMAGE_NAME.fullmatch(name)):
        raise UsageError(f"base_image must name an image, such as 'my-site:latest', not {name!r}.")


class Modules(Mapping[str, Mapping[str, Sequence[str]]]):
    """`Site.modules`, as a mapping that cannot change and can be hashed."""

    def __init__(self, value: object) -> None:
        if not isinstance(value, Mapping):
            raise UsageError(
                "modules must map names to packages, such as "
                f"{{'julia/1.10': {{'conda': ['julia=1.10']}}}}, not {value!r}."
            )
        self.environments = tuple(_checked_module(*item) for item in value.items())
        for name in self:
            if inner := next((other for other in self if other.startswith(f"{name}/")), None):
                raise UsageError(f"The modules {name!r} and {inner!r} clash. Give both a version.")

    def __getitem__(self, name: str) -> Mapping[str, Sequence[str]]:
        module = {environment.name: environment for environment in self.environments}[name]
        return {"pip": module.pip, "conda": module.conda}

    def __iter__(self) -> Iterator[str]:
        return (environment.name for environment in self.environments)

    def __len__(self) -> int:
        return len(self.environments)

    def __hash__(self) -> int:
        return hash(frozenset(self.environments))

    def __repr__(self) -> str:
        return repr(dict(self))


def _checked_module(name: object, packages: object) -> Environment:
    if not isinstance(name, str) or not _MODULE_NAME.fullmatch(name) or DEFAULT in name.split("/"):
        raise UsageError(
            f"{name!r} cannot name a module. Use letters, digits and . _ + -, as NAME or "
            f"NAME/VERSION, and not the word {DEFAULT!r}."
        )
    if not isinstance(packages, Mapping):
        raise UsageError(
            f"modules[{name!r}] must be such as {{'pip': ['numpy']}}, not {packages!r}."
        )
    for installer in packages:
        require_one_of(f"key of modules[{name!r}]", installer, ("pip", "conda"))
    return Environment(
        name,
        pip=checked_packages(f"modules[{name!r}]['pip']", packages.get("pip", ())),
        conda=checked_packages(f"modules[{name!r}]['conda']", packages.get("conda", ())),
    )
