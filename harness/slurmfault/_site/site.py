"""What a user says of a cluster."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from slurmfault._base.errors import UsageError
from slurmfault._base.secrets import without_credentials
from slurmfault._base.validate import require_count, require_flag, require_one_of
from slurmfault._protocol.paths import USER
from slurmfault._site import cgroups, hostlist, limits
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
    "preempt_by_tier",
    "memory_limits",
    "private_tmp",
    "shortcuts",
    "ssh",
    "rest",
    "dns",
    "shared_software",
    "simulate_gpus",
)
_COUNTS = {
    "nodes": (1, limits.MOST_REAL_NODES),
    "cpus": (1, limits.MOST_CPUS),
    "memory_mb": (1, limits.MOST_MEGABYTES),
    "gpus": (0, limits.MOST_GPUS),
    "gpu_memory_mb": (1, limits.MOST_MEGABYTES),
    "grace_time": (0, limits.MOST_SECONDS),
    "host_memory_mb": (256, limits.MOST_MEGABYTES),
    "shm_mb": (1, limits.MOST_MEGABYTES),
}
_LISTS_WITH_ITEMS = ("partitions", "accounts", "qos")
# Keys that would define, or change, another partition or QOS.
_REFUSED_KEYS = {"partitions": ("PartitionName",), "qos": ("Name", "Names", "Where", "Set")}
#: What `node_groups` says in their place, with the keys that say it there.
_OF_LIKE_NODES = {"nodes": "names", "gpus": "Gres", "gpu_types": "Gres", "features": "Features"}
_USER_NAME = re.compile(r"[a-z_][a-z0-9_-]{0,31}")
_NODE_SHAPE = ("CPUs", "Procs", "Sockets", "SocketsPerBoard", "CoresPerSocket")


@dataclass(frozen=True, kw_only=True, repr=False)
class Site:
    """What a cluster looks like to its users. docs/sites.md explains each field."""

    nodes: int = 2
    cpus: int = 40
    memory_mb: int = 192_000
    gpus: int = 4
    gpu_types: Sequence[str] = ()
    simulate_gpus: bool = False
    gpu_memory_mb: int = 16_384
    features: Sequence[str] = ()
    node_groups: _Tables = field(default_factory=dict)
    partitions: Sequence[str] | _Tables = ("normal",)
    accounts: Sequence[str] = ("research",)
    qos: Sequence[str] | _Tables = ("normal",)
    groups: Sequence[str] = ()
    users: Sequence[str] = ()
    accounting: bool = True
    preempt_mode: str = "requeue"
    grace_time: int = 0
    preempt_signal: bool = False
    preempt_by_tier: bool = True
    host_memory_mb: int = 2048
    memory_limits: bool = True
    private_tmp: bool = False
    shm_mb: int = 256
    attribute_cache: float = 3
    shortcuts: bool = True
    ssh: bool = False
    rest: bool = False
    dns: bool = False
    config: Mapping[str, str | int] = field(default_factory=dict, hash=False)
    files: Mapping[str, Content] = field(default_factory=dict)
    pip: Sequence[str | os.PathLike[str]] = ()
    conda: Sequence[str] = ()
    modules: Mapping[str, Mapping[str, Sequence[str]]] = field(default_factory=dict)
    apt: Sequence[str] = ()
    shared_software: bool = False
    base_image: str | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            limits.require_printable(name, value)
        for name, (least, most) in _COUNTS.items():
            require_count(name, getattr(self, name), least=least)
            limits.require_at_most(name, getattr(self, name), most)
        for name in _FLAGS:
            require_flag(name, getattr(self, name))
        if (
            type(self.attribute_cache) not in (int, float)
            or not 0 <= self.attribute_cache < math.inf
        ):
            raise UsageError(
                f"attribute_cache must be seconds, 0 or more, not {self.attribute_cache!r}."
            )
        limits.require_at_most("attribute_cache", self.attribute_cache, limits.MOST_SECONDS)
        require_one_of("preempt_mode", self.preempt_mode, ("requeue", "cancel", "suspend"))
        if self.preempt_mode == "suspend" and not self.preempt_by_tier:
            raise UsageError(
                'preempt_mode="suspend" needs preempt_by_tier=True, as Slurm would suspend no job. '
                "Leave one of the two out."
            )
        require_image_name(self.base_image)
        lists = ("gpu_types", "features", "groups", *_LISTS_WITH_ITEMS)
        groups = checked_groups(self.node_groups)
        if groups:
            _require_no_like_nodes(self, count_real(groups))
        checked = {
            **{name: _names(name, getattr(self, name)) for name in lists},
            **{name: checked_packages(name, getattr(self, name)) for name in ("pip", "conda")},
            "users": _users(self.users, self.groups),
            "node_groups": groups,
            "nodes": count_real(groups) if groups else self.nodes,
            "config": _config(self.config),
            "files": SiteFiles(self.files),
            "modules": Modules(self.modules),
            "apt": checked_apt(self.apt),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        _require_possible(self)

    def __repr__(self) -> str:
        """pytest shows this in tracebacks, and a URL in `pip` or `conda` may hold a password."""
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"Site({without_credentials(fields)})"

    @classmethod
    def from_slurm(cls, path: str | os.PathLike[str], /, **fields: Any) -> "Site":
        """A small copy of a real site, from its slurm.conf or from what its commands print.

        `fields` are set on top, and `nodes` among them is how many nodes are to be real.
        `slurmfault site FILE` says what is kept, changed and dropped.
        """
        from slurmfault._site.importing import import_site

        return import_site(path, fields).site


def with_fields(site: Site, fields: Mapping[str, Any]) -> Site:
    """New groups take the place of like nodes. Old groups may have more nodes than are asked."""
    fields = dict(fields)
    if fields.get("node_groups"):
        fields = {name: getattr(Site, name) for name in _OF_LIKE_NODES} | fields
    elif site.node_groups and "node_groups" not in fields:
        is_enough = fields.get("nodes") in range(1, site.nodes + 1)
        fields |= {"nodes": site.nodes} if is_enough else {}
    return replace(site, **fields)


def is_described(site: Site) -> bool:
    """Whether it has nodes or limits of its own, as a copy of a real site has."""
    return bool(site.node_groups) or any(isinstance(t, Tables) for t in (site.partitions, site.qos))


def environments(site: Site) -> tuple[Environment, ...]:
    default = Environment(DEFAULT, tuple(map(str, site.pip)), tuple(site.conda))
    modules = Modules(site.modules).environments
    return (default, *modules) if site.pip or site.conda else modules


def binds_tasks(site: Site) -> bool:
    return "affinity" in Settings(site.config.items()).get("TaskPlugin", "")


def confines_cores(site: Site) -> bool:
    return cgroups.is_on(
        cgroups.parse(SiteFiles(site.files).peek(cgroups.CONF) or b""), "ConstrainCores"
    )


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


def _require_no_like_nodes(site: Site, real: int) -> None:
    for name, key in _OF_LIKE_NODES.items():
        given = getattr(site, name)
        if given not in (getattr(Site, name), real if name == "nodes" else []):
            raise UsageError(
                f"{name}={given!r} contradicts node_groups, whose {key} say that. Leave {name} out."
            )


def _require_possible(site: Site) -> None:
    groups = node_groups(site)
    for group in groups:
        group.require_possible()
        if site.simulate_gpus and group.is_real:
            what = f"The count of simulated GPUs of each node of {group.hostlist[:80]}"
            limits.require_at_most(what, len(group.gpu_types), limits.MOST_SIMULATED_GPUS)
    claimed = max(group.processors for group in groups if group.is_real)
    if binds_tasks(site) and claimed > (real := os.cpu_count() or 1):
        raise UsageError(
            f"TaskPlugin=task/affinity binds tasks to this machine's {real} processors, and a node "
            f"claims {claimed}. Set cpus={real}, or leave that plugin out."
        )
    everywhere, members = sum(len(group.names) for group in groups), 0
    for table in Tables.of(site.partitions).values():
        listed = table.get("Nodes", "ALL")
        members += everywhere if listed.upper() == "ALL" else len(hostlist.expand(listed))
        what = "The count of nodes in all partitions together"
        limits.require_at_most(what, members, limits.MOST_PARTITION_MEMBERS)
    if content := SiteFiles(site.files).peek(cgroups.CONF):
        cgroups.parse(content)


def _names(field_name: str, names: object) -> tuple[str, ...] | Tables:
    has_tables = isinstance(names, Mapping) and field_name in _REFUSED_KEYS
    if not isinstance(names, list | tuple | Mapping) or isinstance(names, Mapping) != has_tables:
        raise UsageError(f"{field_name} must be a list of names, such as [{names!r}].")
    if not names and field_name in _LISTS_WITH_ITEMS:
        raise UsageError(f"{field_name} needs at least one name; the first is the default.")
    limits.require_at_most(f"The count of {field_name}", len(names), limits.MOST_ENTRIES)
    marks = "_ . + - @" if field_name in ("gpu_types", "groups") else "_ . + - @ :"
    for name in names:
        if (
            not isinstance(name, str)
            or not NAME.fullmatch(name)
            or (":" in name and ":" not in marks)
        ):
            raise UsageError(
                f"{field_name} has {name!r:.80}. Use letters, digits and {marks} only, "
                f"{limits.LONGEST_NAME} at most."
            )
    if isinstance(names, Mapping):
        tables = checked_tables(field_name, names, _REFUSED_KEYS[field_name])
        if any(tables.values()):  # empty tables say what a list does, so they become one
            return tables
    return tuple(dict.fromkeys(names))


def _users(names: object, groups: object) -> tuple[str, ...]:
    users = tuple(_names("users", names))
    for name in users:
        if not _USER_NAME.fullmatch(name):
            raise UsageError(f"users has {name!r:.80}. Use up to 32 of a-z, 0-9, _ and -.")
        if name in (USER, "root", *_names("groups", groups)):
            raise UsageError(f"users has {name!r}, which names a user or a group already.")
    return users


def _config(config: object) -> dict[str, str]:
    checked = checked_settings("config", config)
    cgroups.require_possible("config", checked)
    if cgroups.is_on(checked, "ConstrainCores"):
        raise UsageError(f"config cannot set ConstrainCores. Put it in files[{cgroups.CONF!r}].")
    for key, value in checked.items():
        ours, reason = RESERVED.get(key.lower(), (value, ""))
        if value != ours:
            raise UsageError(f"config cannot set {key}, because {reason}. Leave it out.")
    if not NAME.fullmatch(checked.get("ClusterName", "linux")):
        raise UsageError("config['ClusterName'] must be one word of letters, digits and _ . -")
    return dict(checked)


def with_config(site: Site, settings: Mapping[str, str | int]) -> Site:
    """These keys of slurm.conf take the place of the site's own, however it spells them."""
    return replace(site, config=dict(Settings(site.config.items()) | settings))


def with_software(
    site: Site, pip: Sequence[str], conda: Sequence[str], apt: Sequence[str], base_image: str | None
) -> Site:
    """The packages join the site's own."""
    return replace(
        site,
        pip=[*site.pip, *pip],
        conda=[*site.conda, *conda],
        apt=[*site.apt, *apt],
        base_image=base_image or site.base_image,
    )
