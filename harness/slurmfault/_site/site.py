"""The description of a cluster."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from slurmfault._base.errors import UsageError
from slurmfault._base.validate import require_count, require_flag, require_one_of
from slurmfault._site.keys import RESERVED
from slurmfault._site.packages import (
    DEFAULT,
    Environment,
    Modules,
    checked_apt,
    checked_packages,
    require_image_name,
)

# These go into slurm.conf and onto sacctmgr's command line, neither of which can quote.
_NAME = re.compile(r"\w[\w.+-]*", re.ASCII)
_KEY = re.compile(r"[A-Za-z][A-Za-z0-9]*")
_VALUE = re.compile(r"[^\s\\#\"\x00-\x1f\x7f]+")
_LISTS_WITH_ITEMS = ("partitions", "accounts", "qos")


@dataclass(frozen=True, kw_only=True)
class Site:
    """What a cluster looks like to its users. docs/writing-a-test.md explains each field."""

    nodes: int = 2
    cpus: int = 40
    memory_mb: int = 192_000
    gpus: int = 4
    gpu_types: Sequence[str] = ()
    features: Sequence[str] = ()
    partitions: Sequence[str] = ("normal",)
    accounts: Sequence[str] = ("research",)
    qos: Sequence[str] = ("normal",)
    accounting: bool = True
    preempt_mode: str = "requeue"
    grace_time: int = 0
    preempt_signal: bool = False
    host_memory_mb: int = 2048
    config: Mapping[str, str | int] = field(default_factory=dict, hash=False)
    pip: Sequence[str | os.PathLike[str]] = ()
    conda: Sequence[str] = ()
    modules: Mapping[str, Mapping[str, Sequence[str]]] = field(default_factory=dict)
    apt: Sequence[str] = ()
    base_image: str | None = None

    def __post_init__(self) -> None:
        for name, least in (
            ("nodes", 1),
            ("cpus", 1),
            ("memory_mb", 1),
            ("gpus", 0),
            ("grace_time", 0),
            ("host_memory_mb", 256),
        ):
            require_count(name, getattr(self, name), least=least)
        require_flag("accounting", self.accounting)
        require_flag("preempt_signal", self.preempt_signal)
        require_one_of("preempt_mode", self.preempt_mode, ("requeue", "cancel", "suspend"))
        for name in ("gpu_types", "features", *_LISTS_WITH_ITEMS):
            object.__setattr__(self, name, _names(name, getattr(self, name)))
        object.__setattr__(self, "config", _config(self.config))
        for name in ("pip", "conda"):
            object.__setattr__(self, name, checked_packages(name, getattr(self, name)))
        object.__setattr__(self, "modules", Modules(self.modules))
        object.__setattr__(self, "apt", checked_apt(self.apt))
        require_image_name(self.base_image)


def environments(site: Site) -> tuple[Environment, ...]:
    default = Environment(DEFAULT, tuple(map(str, site.pip)), tuple(site.conda))
    modules = Modules(site.modules).environments
    return (default, *modules) if site.pip or site.conda else modules


def node_names(site: Site) -> tuple[str, ...]:
    return tuple(f"c{number}" for number in range(1, site.nodes + 1))


def _names(field_name: str, names: object) -> tuple[str, ...]:
    if not isinstance(names, list | tuple):
        raise UsageError(f"{field_name} must be a list of names, such as [{names!r}].")
    if not names and field_name in _LISTS_WITH_ITEMS:
        raise UsageError(f"{field_name} needs at least one name; the first is the default.")
    for name in names:
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise UsageError(f"{field_name} has {name!r}. Use letters, digits and _ . + - only.")
    return tuple(dict.fromkeys(names))


def _config(config: object) -> dict[str, str]:
    if not isinstance(config, Mapping):
        raise UsageError(f"config must be a dict, such as {{'KillWait': 10}}, not {config!r}.")
    for key, value in config.items():
        if not isinstance(key, str) or not _KEY.fullmatch(key):
            raise UsageError(f"config has the key {key!r}. Use a name from slurm.conf.")
        if type(value) not in (str, int) or not _VALUE.fullmatch(str(value)):
            raise UsageError(
                f"config[{key!r}] is {value!r}. Use a whole number, or one word without "
                "white space, quotes, backslashes or #."
            )
        ours, reason = RESERVED.get(key.lower(), (str(value), ""))
        if str(value) != ours:
            raise UsageError(f"config cannot set {key}, because {reason}. Leave it out.")
    return {key: str(value) for key, value in config.items()}
