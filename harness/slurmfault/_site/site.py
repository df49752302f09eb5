"""What a user says of a cluster."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from slurmfault._base.errors import UsageError
from slurmfault._base.validate import require_count, require_flag, require_one_of
from slurmfault._site.keys import NAME, RESERVED, Settings, Tables, checked_settings, checked_tables
from slurmfault._site.nodes import NodeGroup, checked_groups, count_real
from slurmfault._site.packages import (
    DEFAULT,
    Environment,
    Modules,
    checked_apt,
    checked_packages,
    require_image_name,
)
from slurmfault._site.site_files import Content, SiteFiles

_Tables = Mapping[str, Mapping[str, str | int]]

_FLAGS = (
    "accounting",
    "preempt_signal",
    "memory_limits",
    "private_tmp",
    "shortcuts",
    "ssh",
    "rest",
)
_LISTS_WITH_ITEMS = ("partitions", "accounts", "qos")
# Keys that would define, or change, another partition or QOS.
_REFUSED_KEYS = {"partitions": ("PartitionName",), "qos": ("Name", "Names", "Where", "Set")}
_NODE_SHAPE = ("CPUs", "Procs", "Sockets", "SocketsPerBoard", "CoresPerSocket")


@dataclass(frozen=True, kw_only=True)
class Site:
    """What a cluster looks like to its users. docs/sites.md explains each field."""

    nodes: int = 2
    cpus: int = 40
    memory_mb: int = 192_000
    gpus: int = 4
    gpu_types: Sequence[str] = ()
    features: Sequence[str] = ()
    node_groups: _Tables = field(default_factory=dict)
    partitions: Sequence[str] | _Tables = ("normal",)
    accounts: Sequence[str] = ("research",)
    qos: Sequence[str] | _Tables = ("normal",)
    groups: Sequence[str] = ()
    accounting: bool = True
    preempt_mode: str = "requeue"
    grace_time: int = 0
    preempt_signal: bool = False
    host_memory_mb: int = 2048
    memory_limits: bool = True
    private_tmp: bool = False
    shm_mb: int = 256
    attribute_cache: float = 3
    shortcuts: bool = True
    ssh: bool = False
    rest: bool = False
    config: Mapping[str, str | int] = field(default_factory=dict, hash=False)
    files: Mapping[str, Content] = field(default_factory=dict)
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
            ("shm_mb", 1),
        ):
            require_count(name, getattr(self, name), least=least)
        for name in _FLAGS:
            require_flag(name, getattr(self, name))
        if (
            type(self.attribute_cache) not in (int, float)
            or not 0 <= self.attribute_cache < math.inf
        ):
            raise UsageError(
                f"attribute_cache must be seconds, 0 or more, not {self.attribute_cache!r}."
            )
        require_one_of("preempt_mode", self.preempt_mode, ("requeue", "cancel", "suspend"))
        require_image_name(self.base_image)
        lists = ("gpu_types", "features", "groups", *_LISTS_WITH_ITEMS)
        groups = checked_groups(self.node_groups)
        checked = {
            **{name: _names(name, getattr(self, name)) for name in lists},
            **{name: checked_packages(name, getattr(self, name)) for name in ("pip", "conda")},
            "node_groups": groups,
            "nodes": count_real(groups) if groups else self.nodes,
            "config": _config(self.config),
            "files": SiteFiles(self.files),
            "modules": Modules(self.modules),
            "apt": checked_apt(self.apt),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @classmethod
    def from_slurm(cls, path: str | os.PathLike[str], /, **fields: Any) -> "Site":
        """A small copy of a real site, from its slurm.conf or from what its commands print.

        `fields` are set on top, and `nodes` among them is how many nodes are to be real.
        `slurmfault site FILE` says what is kept, changed and dropped.
        """
        from slurmfault._site.importing import import_site

        return import_site(path, fields).site


def environments(site: Site) -> tuple[Environment, ...]:
    default = Environment(DEFAULT, tuple(map(str, site.pip)), tuple(site.conda))
    modules = Modules(site.modules).environments
    return (default, *modules) if site.pip or site.conda else modules


def node_groups(site: Site) -> list[NodeGroup]:
    """Its own groups, or else the one that `nodes` and its kin describe."""
    shape = Settings({"Sockets": 1, "CoresPerSocket": site.cpus, "ThreadsPerCore": 1}.items())
    memory = Settings([("RealMemory", site.memory_mb)])
    if site.node_groups:
        return [
            NodeGroup(
                names, (memory if any(k in own for k in _NODE_SHAPE) else shape | memory) | own
            )
            for names, own in Tables.of(site.node_groups).items()
        ]
    kinds = [f"gpu:{kind}" for kind in site.gpu_types] or ["gpu"]
    gres = ",".join(f"{kind}:{site.gpus}" for kind in kinds if site.gpus)
    lists = {"Gres": gres, "Features": ",".join(site.features)}
    return [NodeGroup(f"c[1-{site.nodes}]", shape | memory | {k: v for k, v in lists.items() if v})]


def _names(field_name: str, names: object) -> tuple[str, ...] | Tables:
    has_tables = isinstance(names, Mapping) and field_name in _REFUSED_KEYS
    if not isinstance(names, list | tuple | Mapping) or isinstance(names, Mapping) != has_tables:
        raise UsageError(f"{field_name} must be a list of names, such as [{names!r}].")
    if not names and field_name in _LISTS_WITH_ITEMS:
        raise UsageError(f"{field_name} needs at least one name; the first is the default.")
    marks = "_ . + - @" if field_name in ("gpu_types", "groups") else "_ . + - @ :"
    for name in names:
        if (
            not isinstance(name, str)
            or not NAME.fullmatch(name)
            or (":" in name and ":" not in marks)
        ):
            raise UsageError(f"{field_name} has {name!r}. Use letters, digits and {marks} only.")
    if isinstance(names, Mapping):
        return checked_tables(field_name, names, _REFUSED_KEYS[field_name])
    return tuple(dict.fromkeys(names))


def _config(config: object) -> dict[str, str]:
    checked = checked_settings("config", config)
    for key, value in checked.items():
        ours, reason = RESERVED.get(key.lower(), (value, ""))
        if value != ours:
            raise UsageError(f"config cannot set {key}, because {reason}. Leave it out.")
    if not NAME.fullmatch(checked.get("ClusterName", "linux")):
        raise UsageError("config['ClusterName'] must be one word of letters, digits and _ . -")
    return dict(checked)
