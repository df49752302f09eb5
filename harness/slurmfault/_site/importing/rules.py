"""Which of Slurm's keys an import keeps, and in what form every supported release takes each."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from slurmfault._site import keys
from slurmfault._site.importing.reader import Entry
from slurmfault._site.importing.report import Report

#: Gives the value to write, or None for one that no release would take.
Convert = Callable[[str], str | None]

#: How scontrol and sacctmgr print a key that is not set.
UNSET = ("", "(null)", "n/a", "none", "null")


class Rule(NamedTuple):
    convert: Convert
    usual: tuple[str, ...] = ()
    """Values, in lower case, that mean the same as leaving the key out."""


def text(value: str) -> str | None:
    return value if keys.is_value(value) else None


def number(value: str) -> str | None:
    """scontrol prints some with a unit, such as `30 sec`."""
    match = re.fullmatch(r"(\d{1,18})(?: \w+)?|unlimited|infinite", value, re.IGNORECASE)
    return match and (str(int(match[1])) if match[1] else "UNLIMITED")


def time(value: str) -> str | None:
    if value.lower() in ("unlimited", "infinite", "-1"):
        return "UNLIMITED"
    if not re.fullmatch(r"(\d{1,5}-)?\d{1,9}(:\d{1,9}){0,2}", value):
        return None
    days, rest = divmod(keys.seconds(value), 86400)
    return f"{days}-" * bool(days) + f"{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}"


def yes_or_no(value: str) -> str | None:
    answers = dict.fromkeys(("yes", "y", "up", "true", "1"), "YES")
    return (answers | dict.fromkeys(("no", "n", "down", "false", "0"), "NO")).get(value.lower())


def one_of(*choices: str, **renamed: str) -> Convert:
    known = {choice.lower(): choice for choice in choices} | renamed
    return lambda value: known.get(value.lower())


def some_of(*choices: str) -> Convert:
    """Keep those options of a list that are known. One that ends in = takes a value."""
    known = {choice.lower(): choice for choice in choices}

    def convert(value: str) -> str | None:
        parts = (option.partition("=") for option in keys.options(value))
        kept = (
            known[name.lower() + mark] + rest
            for name, mark, rest in parts
            if name.lower() + mark in known
        )
        return text(",".join(sorted(set(kept))))

    return convert


def names(value: str) -> str | None:
    found = keys.options(value)
    return ",".join(found) if found and all(map(keys.NAME.fullmatch, found)) else None


def apply(
    rules: Mapping[str, Rule], entry: Entry, report: Report, where: str = ""
) -> dict[str, str]:
    """Take the keys that `rules` has out of `entry`, and return them in the rules' order."""
    kept = {}
    for key, rule in rules.items():
        given = entry.pop(key.lower(), "").strip()
        if given.lower() in UNSET or given.lower() in rule.usual:
            continue
        value = rule.convert(given)
        if value is None:
            report.drop(
                f"{where}{key}={given[:60]}", "the value is unknown, or has no meaning here"
            )
        elif value.lower() not in rule.usual:
            kept[key] = value
            report.keep(where + key)
            if left_out := _options_left_out(given, value):
                report.drop(f"{where}{key}={left_out}", "these options have no meaning in the copy")
    return kept


def _options_left_out(given: str, kept: str) -> str:
    lost = [each for each in keys.options(given) if each.lower() not in keys.options(kept.lower())]
    return ",".join(lost) if len(keys.options(given)) > len(keys.options(kept)) else ""


COUNT = Rule(number, ("0", "unlimited"))
SELECT_OPTIONS = (
    *(f"CR_{unit}{memory}" for unit in ("CPU", "Core", "Socket") for memory in ("", "_Memory")),
    "CR_Memory",
)
