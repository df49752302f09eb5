"""The sacctmgr commands that turn the image's database into a site's."""

import re

from slurmfault._protocol.paths import USER
from slurmfault._site import preemption
from slurmfault._site.keys import Settings, Tables
from slurmfault._site.preemption import PREEMPTOR
from slurmfault._site.site import Site

Command = tuple[str, ...]

# What cluster/setup/accounting.sh has made.
_CLUSTER, _ACCOUNT, _QOS = "linux", "research", "normal"

# sacctmgr cannot purge anything under an hour old.
_FORGET = """BEGIN NOT ATOMIC
FOR history IN (
    SELECT table_name AS name FROM information_schema.tables
    WHERE table_schema = DATABASE() AND table_type = 'BASE TABLE' AND table_name REGEXP
        '_(job|job_env|job_script|step|suspend|event|resv|last_ran|hour|day|month)_table$'
) DO EXECUTE IMMEDIATE CONCAT('DELETE FROM `', history.name, '`');
END FOR;
END"""
#: Takes all jobs, events and usage out of the database. slurmdbd must not be running.
FORGET_HISTORY = ("mariadb", "--skip-ssl", "--delimiter=$$", "slurm_acct_db", "-e", _FORGET)


def cluster_name(site: Site) -> str:
    return Settings(site.config.items()).get("ClusterName", _CLUSTER).lower()


def names(site: Site) -> list[Command]:
    """Make the cluster, its accounts and its QOS. slurmctld needs them when it starts."""
    commands: list[Command] = []
    is_new = cluster_name(site) != _CLUSTER
    cluster = f"Cluster={cluster_name(site)}"
    if is_new:
        commands.append(("add", "cluster", cluster_name(site)))
    if accounts := ",".join(name for name in site.accounts if is_new or name != _ACCOUNT):
        commands.append(("add", "account", f"Names={accounts}", cluster))
        commands.append(("add", "user", USER, f"Accounts={accounts}", cluster))
    if site.users:
        others = ",".join(site.users)
        commands.append(
            ("add", "user", f"Names={others}", f"Accounts={','.join(site.accounts)}", cluster)
        )
    user = ("modify", "user", "where", f"Name={','.join([USER, *site.users])}", cluster, "set")
    if site.accounts[0] != _ACCOUNT or is_new or site.users:
        commands.append((*user, f"DefaultAccount={site.accounts[0]}"))
    new_qos = [name for name in site.qos if name.lower() != _QOS]
    if added := new_qos + [PREEMPTOR] * preemption.needs_qos(site):
        commands.append(("add", "qos", ",".join(added)))
    if new_qos:
        commands.append((*user, f"QOS={','.join(site.qos)}", f"DefaultQOS={next(iter(site.qos))}"))
    if preemption.needs_qos(site):
        commands.append(
            ("modify", "user", "where", "Name=root", cluster, "set", f"QOS+={PREEMPTOR}")
        )
    return commands


def limits(site: Site) -> list[Command]:
    """Set each QOS's keys. The database knows a kind of resource only once slurmctld has run."""
    tables = dict(Tables.of(site.qos))
    if preemption.plugin(site) == "qos":
        grace = Settings([("GraceTime", site.grace_time)] * bool(site.grace_time))
        tables = {name: grace | table for name, table in tables.items()}
        preempted = ",".join(preemption.preemptable_qos(site))
        # With a Priority, it would shrink the share of PriorityWeightQOS that each other one has.
        tables[PREEMPTOR] = Settings([("Preempt", preempted)])
    return [
        ("modify", "qos", "where", f"Name={name}", "set", *(f"{k}={v}" for k, v in table.items()))
        for name, table in tables.items()
        if table
    ]


def resources(site: Site) -> list[str]:
    """The kinds of resource that the site's limits and weights name, which Slurm must track."""
    tables = (*Tables.of(site.qos).values(), *Tables.of(site.partitions).values(), site.config)
    values = (
        str(value) for table in tables for key, value in table.items() if "tres" in key.lower()
    )
    found = (name for value in values for name in re.findall(r"(?i)(?:gres|license)/[^=,]+", value))
    return [
        "/".join([kind.lower(), name]) for kind, _, name in (each.partition("/") for each in found)
    ]
