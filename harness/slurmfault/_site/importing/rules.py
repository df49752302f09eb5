"""Which of Slurm's keys an import keeps, and in what form every supported release takes each."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from slurmfault._base import amounts
from slurmfault._base.errors import UsageError
from slurmfault._site import keys, limits
from slurmfault._site.importing.reader import Entry
from slurmfault._site.importing.report import Owner, Report

#: Gives the value to write, or None for one that no release would take.
Convert = Callable[[str], str | None]

#: How scontrol and sacctmgr print a key that is not set.
UNSET = ("", "(null)", "n/a", "none", "null")
NOT_IMPORTED = "slurmfault does not import it; add it to the table if your jobs depend on it"


class Rule(NamedTuple):
    convert: Convert
    usual: tuple[str, ...] = ()
    """Values, in lower case, that mean the same as leaving the key out."""
    is_list: bool = False
    """Whether `convert` is for each of the options, of which some may be kept and others not."""
    unset: tuple[str, ...] = UNSET


def text(value: str) -> str | None:
    return value if keys.is_value(value) else None


def up_to(most: int) -> Convert:
    def convert(value: str) -> str | None:
        if value.lower() in ("unlimited", "infinite"):
            return "UNLIMITED"
        # scontrol prints some with a unit, such as `30 sec`.
        if not (match := re.fullmatch(r"(\d+)(k?)(?: \w+)?", value, re.IGNORECASE | re.ASCII)):
            return None
        count = int(match[1]) * (1024 if match[2] else 1)
        limits.require_at_most("it", count, most, "Slurm refuses that too; correct it.")
        return str(count)

    return convert


#: For Slurm's keys of 16 and of 32 bits, and those that count megabytes.
short, number, megabytes = map(up_to, (2**16 - 1, 2**32 - 1, limits.MOST_MEGABYTES))


def time(value: str) -> str | None:
    if value.lower() in ("unlimited", "infinite", "-1"):
        return "UNLIMITED"
    if (seconds := amounts.seconds(value)) is None:
        return None
    limits.require_at_most("its count of minutes", seconds // 60, 2**32 - 1)
    return amounts.as_time(seconds)


def yes_or_no(value: str) -> str | None:
    answers = dict.fromkeys(("yes", "y", "up", "true", "1"), "YES")
    return (answers | dict.fromkeys(("no", "n", "down", "false", "0"), "NO")).get(value.lower())


def one_of(*choices: str, **renamed: str) -> Convert:
    known = {choice.lower(): choice for choice in choices} | renamed
    return lambda value: known.get(value.lower())


def some_of(*choices: str, usual: tuple[str, ...] = (), **renamed: str) -> Rule:
    """Keep those options of a list that are known. One that ends in = takes a number."""
    known = one_of(*choices, **renamed)

    def convert(option: str) -> str | None:
        name, mark, rest = option.partition("=")
        spelt = known(name + mark)
        return spelt + rest if spelt and re.fullmatch(r"[0-9]*", rest) else None

    return Rule(convert, usual, is_list=True)


def matching(pattern: str, usual: tuple[str, ...] = ()) -> Rule:
    """Keep those options of a list that match."""
    compiled = re.compile(pattern, re.IGNORECASE | re.ASCII)
    return Rule(lambda option: option if compiled.fullmatch(option) else None, usual, is_list=True)


def apply(rules: Mapping[str, Rule], entry: Entry, owner: Owner, report: Report) -> dict[str, str]:
    """Take the keys that `rules` has out of `entry`, and return them in the rules' order."""
    found = {}
    for key, rule in rules.items():
        given = entry.pop(key.lower(), "").strip()
        if given.lower() in (*rule.usual, *rule.unset):
            continue
        where = f"{key} of the {owner.kind} {owner.name}".strip()
        limits.require_no_long_number(where, given)
        parts = keys.options(given) if rule.is_list else [given]
        try:
            converted = {part: rule.convert(part) for part in parts}
        except UsageError as error:
            raise UsageError(f"{where}: {error}") from None
        if unknown := ",".join(part for part, value in converted.items() if value is None):
            why = "slurmfault does not import that value"
            report.drop(owner.label(f"{key}={unknown[:200]}"), why)
        value = ",".join(dict.fromkeys(filter(None, converted.values())))
        if value and value.lower() not in rule.usual:
            found[key] = value
            report.read(owner, key, value)
    return found


def with_job_defaults(given: Entry) -> Entry:
    """scontrol prints DefCpuPerGPU and DefMemPerGPU inside one key."""
    entry = dict(given)
    pairs = (each.partition("=") for each in keys.options(entry.pop("jobdefaults", "")))
    return entry | {key.lower(): value for key, _, value in pairs if value}


def withdraw(table: dict[str, str], key: str, why: str, owner: Owner, report: Report) -> None:
    table.pop(key, None)
    report.explain(owner, key, why)


def prefer_memory_per_node(table: dict[str, str], owner: Owner, report: Report) -> None:
    for kind in ("Def", "Max"):
        if f"{kind}MemPerNode" in table:
            why = f"Slurm ignores it beside {kind}MemPerNode"
            withdraw(table, f"{kind}MemPerCPU", why, owner, report)


COUNT = Rule(number, ("0", "unlimited"))
MEMORY = Rule(megabytes, ("0", "unlimited"))
NO = Rule(yes_or_no, ("no",))
NAMES = matching(keys.NAME.pattern)
