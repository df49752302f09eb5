"""The catalog: signatures, their advice and their rules, read from TOML files."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from slurmfault._base import toml
from slurmfault._base.errors import UsageError
from slurmfault._base.files import read_whole
from slurmfault._base.text import decode
from slurmfault._base.validate import require_one_of, require_text
from slurmfault._signatures.cleanup import normalize
from slurmfault._signatures.rules import RowInContext, Rule, pattern

ANY = "*"
TOPICS = (
    *("scheduler", "submission", "nodes", "resources", "crashes", "filesystem"),
    *("batch", "software", "network", "parallel"),
)

_SCHEMA = 1
_LARGEST_FILE = 16 << 20
_SHORTEST_PHRASE = 4
_LONGEST_PHRASE = 200
_ADVICE = ("causes", "checks", "fixes", "non_fixes")
_RELATIONS = ("follows", "overrides")
_PATTERNS = ("line", "unless", "near", "unless_near", "around")
_FLAGS = ("proved", "conclusive", "catch_all", "transient")
_SIGNATURE_KEYS = ("id", "symptom", "scenario", "rule", "advice", *_FLAGS, *_ADVICE, *_RELATIONS)
_RULE_KEYS = ("phrases", "until", "tentative", "final", "repeated", "before", *_PATTERNS)
_ADVICE_KEYS = ("line", "around", "symptom", "scenario", "follows", "transient", *_ADVICE)


class ForOneProgram(str):
    """A sentence of advice that is given only if the log has this sign of its program."""

    sign: re.Pattern[str]


@dataclass(frozen=True)
class Advice:
    """What to say of one wording of a signature. A field that is None stays the signature's."""

    line: str | None
    around: str | None
    symptom: str | None
    causes: tuple[str, ...] | None
    checks: tuple[str, ...] | None
    fixes: tuple[str, ...] | None
    non_fixes: tuple[str, ...] | None
    scenario: str | None
    """Empty if the signature's scenario does not show this wording."""
    follows: tuple[str, ...] | None
    transient: bool | None

    def applies(self, place: RowInContext) -> bool:
        return (self.line is None or place.matches(pattern(self.line))) and (
            self.around is None or place.has_around(pattern(self.around))
        )


@dataclass(frozen=True)
class Signature:
    """A named symptom. docs/diagnose.md describes each field."""

    id: str
    symptom: str
    causes: tuple[str, ...]
    checks: tuple[str, ...]
    fixes: tuple[str, ...]
    non_fixes: tuple[str, ...]
    scenario: str | None
    proved: bool
    conclusive: bool
    catch_all: bool
    transient: bool
    follows: tuple[str, ...]
    overrides: tuple[str, ...]
    rules: tuple[Rule, ...]
    advice: tuple[Advice, ...]

    def advice_for(self, place: RowInContext) -> Advice | None:
        return next((advice for advice in self.advice if advice.applies(place)), None)

    def following(self, advice: Advice | None) -> "Signature":
        """Return this signature with the fields that the advice replaces."""
        given = {key: getattr(advice, key, None) for key in _ADVICE_KEYS if key not in _PATTERNS}
        changes: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
        return replace(self, **changes)

    def for_the_programs_in(self, text: str) -> "Signature":
        def applies(sentence: str) -> bool:
            return not isinstance(sentence, ForOneProgram) or bool(sentence.sign.search(text))

        kept: dict[str, Any] = {
            key: tuple(map(str, filter(applies, getattr(self, key)))) for key in _ADVICE
        }
        return replace(self, **kept)


Catalog = Mapping[str, Signature]


@cache
def topic(name: str) -> Catalog:
    """Return the built-in entries of one of `TOPICS`, or of "script"."""
    path = Path(__file__).with_name("entries") / f"{name}.toml"
    entries = _read(path.read_text(encoding="utf-8"))
    return {entry.id: entry for entry in entries}


@cache
def built_in() -> Catalog:
    """Return every built-in signature that a log can show."""
    return {entry.id: entry for name in TOPICS for entry in topic(name).values()}


def with_site_entries(paths: Iterable[str | os.PathLike[str]]) -> Catalog:
    """Return the built-in catalog and a site's files as one. Raises `UsageError` for a bad file."""
    catalog = dict(built_in())
    for path in paths:
        try:
            entries = _read(decode(read_whole(path, most_bytes=_LARGEST_FILE)))
            for entry in entries:
                known = catalog.get(entry.id)
                catalog[entry.id] = _extended(known, entry) if known else entry
            for entry in entries:
                _check_site_entry(catalog[entry.id], catalog)
        except OSError as error:
            raise UsageError(f"Cannot read the catalog {path}: {error.strerror}.") from None
        except ValueError as error:
            raise UsageError(f"In the catalog {path}: {error}") from None
        except RecursionError:
            raise UsageError(f"In the catalog {path}: brackets are nested too deeply.") from None
    return catalog


def site_files() -> tuple[str, ...]:
    """Return the catalog files that SLURMFAULT_CATALOG names."""
    return tuple(filter(None, os.environ.get("SLURMFAULT_CATALOG", "").split(os.pathsep)))


def _extended(known: Signature, site: Signature) -> Signature:
    lists = (*_ADVICE, *_RELATIONS, "rules")
    joined: dict[str, Any] = {key: getattr(site, key) + getattr(known, key) for key in lists}
    return replace(
        known,
        symptom=site.symptom or known.symptom,
        scenario=site.scenario or known.scenario,
        advice=site.advice + tuple(_extended_advice(advice, site) for advice in known.advice),
        **joined,
    )


def _extended_advice(advice: Advice, site: Signature) -> Advice:
    """A site's own words also go in front of the advice for one wording."""
    lists = (key for key in _ADVICE if getattr(advice, key) is not None)
    joined: dict[str, Any] = {key: getattr(site, key) + getattr(advice, key) for key in lists}
    symptom, scenario = site.symptom or advice.symptom, site.scenario or advice.scenario
    return replace(advice, symptom=symptom, scenario=scenario, **joined)


def _check_site_entry(entry: Signature, catalog: Catalog) -> None:
    if not entry.symptom or not entry.rules:
        raise UsageError(
            f"The new signature {entry.id!r} needs a symptom and a [[signature.rule]]."
        )
    later = filter(None, (rule.before for rule in entry.rules))
    followed = (name for advice in entry.advice for name in advice.follows or ())
    for other in (*entry.follows, *entry.overrides, *later, *followed):
        require_one_of("signature", other, [*catalog, ANY])
    for part in (*entry.rules, *entry.advice):
        for source in filter(None, (getattr(part, key, None) for key in _PATTERNS)):
            try:
                pattern(source)
            except (re.error, OverflowError) as error:
                raise UsageError(
                    f"{source!r}, in {entry.id!r}, is not a regular expression: {error}."
                ) from None


def _read(text: str) -> list[Signature]:
    document = toml.loads(text)
    if document.get("schema") != _SCHEMA:
        found = f"schema {document['schema']!r}" if "schema" in document else "no schema"
        raise UsageError(f"It has {found}; this slurmfault reads files with `schema = {_SCHEMA}`.")
    _check_keys(document, ("schema", "signature"))
    return [_signature(table) for table in _tables(document, "signature")]


def _signature(table: dict[str, Any]) -> Signature:
    _check_keys(table, _SIGNATURE_KEYS)
    name = table.get("id")
    if not isinstance(name, str) or not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
        raise UsageError(f"id must be lower-case words joined by hyphens, not {name!r}.")
    return Signature(
        id=name,
        symptom=_text(table, "symptom") or "",
        scenario=_text(table, "scenario"),
        proved=_flag(table, "proved"),
        conclusive=_flag(table, "conclusive"),
        catch_all=_flag(table, "catch_all"),
        transient=_flag(table, "transient"),
        advice=tuple(_advice(name, advice) for advice in _tables(table, "advice")),
        rules=tuple(_rule(name, rule) for rule in _tables(table, "rule")),
        **{key: _texts(table, key) for key in _RELATIONS},
        **{key: _sentences(table, key) for key in _ADVICE},
    )


def _advice(signature: str, table: dict[str, Any]) -> Advice:
    _check_keys(table, _ADVICE_KEYS)
    if not table.keys() & {"line", "around"}:
        raise UsageError(f"An advice table of {signature!r} needs `line` or `around`.")
    return Advice(
        line=_text(table, "line"),
        around=_text(table, "around"),
        symptom=_text(table, "symptom"),
        scenario="" if table.get("scenario") == "" else _text(table, "scenario"),
        follows=_texts(table, "follows") if "follows" in table else None,
        transient=_flag(table, "transient") if "transient" in table else None,
        **{key: _sentences(table, key) if key in table else None for key in _ADVICE},
    )


def _rule(signature: str, table: dict[str, Any]) -> Rule:
    _check_keys(table, _RULE_KEYS)
    phrases, until = _texts(table, "phrases"), _texts(table, "until")
    if not phrases:
        raise UsageError(f"A rule of {signature!r} has no phrases.")
    for phrase in (*phrases, *until):
        if not _SHORTEST_PHRASE <= len(normalize(phrase.encode())) <= _LONGEST_PHRASE:
            raise UsageError(
                f"The phrase {phrase!r} must have {_SHORTEST_PHRASE} to {_LONGEST_PHRASE} "
                "ASCII letters or digits."
            )
    return Rule(
        signature=signature,
        phrases=phrases,
        until=until,
        tentative=_flag(table, "tentative"),
        final=_flag(table, "final"),
        repeated=_flag(table, "repeated"),
        before=_text(table, "before"),
        **{key: _text(table, key) for key in _PATTERNS},
    )


def _check_keys(table: dict[str, Any], allowed: tuple[str, ...]) -> None:
    for key in table:
        require_one_of("key", key, allowed)


def _tables(table: dict[str, Any], key: str) -> list[dict[str, Any]]:
    value = table.get(key, [])
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise UsageError(f"{key} must be an array of tables, written with double brackets.")
    return value


def _text(table: dict[str, Any], key: str) -> str | None:
    if key not in table:
        return None
    require_text(key, table[key])
    return str(table[key])


def _texts(table: dict[str, Any], key: str) -> tuple[str, ...]:
    value = table.get(key, [])
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise UsageError(f"{key} must be a list of strings, not {value!r}.")
    return tuple(value)


def _sentences(table: dict[str, Any], key: str) -> tuple[str, ...]:
    def sentence(item: object) -> object:
        if not isinstance(item, dict):
            return item
        if item.keys() != {"text", "if"}:
            raise UsageError(f"A table in {key} needs exactly `text` and `if`.")
        made = ForOneProgram(_text(item, "text"))
        try:
            made.sign = pattern(str(_text(item, "if")))
        except (re.error, OverflowError) as error:
            raise UsageError(f"{item['if']!r} is not a regular expression: {error}.") from None
        return made

    value = table.get(key, [])
    return _texts({key: [*map(sentence, value)] if isinstance(value, list) else value}, key)


def _flag(table: dict[str, Any], key: str) -> bool:
    value = table.get(key, False)
    if not isinstance(value, bool):
        raise UsageError(f"{key} must be true or false, not {value!r}.")
    return value
