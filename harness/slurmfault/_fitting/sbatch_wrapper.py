#!/usr/bin/python3 -IS
"""Run as a program, this file stands in front of the cluster's sbatch.

There it records each submission, and leaves out the options that only make sense at another site.
So it runs on Python 3.9, with only the standard library and `_script/sbatch.py`.
"""

from __future__ import annotations

import json
import math
import os
import re
import shlex
import signal
import sys
import time
from collections.abc import Callable, Mapping, Sequence

#: Where the cluster has its copy of the one module that this program imports.
LIBRARY = "/usr/local/lib/slurmfault-check"
if __name__ == "__main__":
    sys.path.append(LIBRARY)

from slurmfault._script.sbatch import (  # noqa: E402
    NEXT_PART,
    SITE_SPECIFIC,
    Option,
    directive,
    is_of_a_plugin,
    joined,
    options_of,
    parse,
    parts_of,
    variables,
)

#: Where a site's own wrapper goes, which this program then runs.
SITE_WRAPPER = f"{LIBRARY}/sbatch"
RECORDS = "/srv/cluster/submissions"
#: Holds the variables, with commas, that are all that a job submitted by this command is to get.
EXPORT_ONLY = "SLURMFAULT_EXPORT_ONLY"
#: The nodes claim far more processors than the machine has.
MOST_TASKS_AT_ONCE = 4
_LARGEST_UNTHROTTLED = 8
_MOST_NODES = 16
_NODES_INSTEAD = 2
_TASKS_ON_A_LARGE_NODE = 256


def portable(option: Option) -> Sequence[str]:
    """The option's words, without what only its own site has."""
    if option.name == "gres":
        kinds = option.value.split(",")
        gpus = [kind.rstrip(":") for kind in kinds if re.match(r"(gres[:/])?gpu(:|$)|\$", kind)]
        if gpus != kinds:
            return [f"--gres={','.join(gpus)}"] if gpus else []
    is_foreign = option.name in SITE_SPECIFIC or is_of_a_plugin(option)
    is_blank = not option.value and option.words[-1].endswith("=")
    return (
        [] if is_foreign or is_blank or is_placeholder(option.name, option.value) else option.words
    )


def is_placeholder(name: str, value: str) -> bool:
    """Whether a script that is handed round leaves it to its user, as in --account=<yours>."""
    if name in ("account", "partition", "qos"):
        return not re.fullmatch(r"\w[\w.+@:, -]*|.*\$.*", value, re.ASCII)
    return name != "wrap" and value.startswith("<")


def count_of(options: Mapping[str, str], name: str) -> int:
    found = re.match(r"\d+", options.get(name, ""))
    return int(found[0]) if found else 0


def node_count(options: Mapping[str, str]) -> int:
    per_node = count_of(options, "ntasks-per-node") or _TASKS_ON_A_LARGE_NODE
    return count_of(options, "nodes") or math.ceil(count_of(options, "ntasks") / per_node) or 1


def fewer_nodes(options: Mapping[str, str]) -> dict[str, str]:
    """For a job too wide for one machine, the options that give it a few nodes like its own."""
    nodes = node_count(options)
    if nodes <= _MOST_NODES:
        return {}
    totals = {"nodes": str(_NODES_INSTEAD)}
    for name in ("ntasks", "gpus"):
        kind, colon, total = options.get(name, "").rpartition(":")
        if total.isdecimal():
            totals[name] = f"{kind}{colon}{math.ceil(int(total) / nodes) * _NODES_INSTEAD}"
    return totals


def portable_line(line: str, kept: Callable[[Option], Sequence[str]] = portable) -> str:
    options = directive(line)
    if all(kept(option) == option.words for option in options):
        return line
    words = [word for option in options for word in kept(option)]
    return f"#SBATCH {shlex.join(words)}\n" if words else f"#{line}"


def tasks_to_throttle(array: str) -> int:
    """The size of an array that would start too many tasks at once, or else 0."""
    indices, _, limit = array.partition("%")
    ranges = re.findall(r"(\d+)(?:-(\d+)(?::([1-9]\d*))?)?", indices)
    size = sum(
        (int(last or first) - int(first)) // int(step or 1) + 1 for first, last, step in ranges
    )
    is_limited = limit.isdecimal() and 0 < int(limit) <= MOST_TASKS_AT_ONCE
    return size if size > _LARGEST_UNTHROTTLED and not is_limited else 0


def _script(rest: list[str]) -> tuple[str, list[str]]:
    """The script's text, and the arguments under which sbatch finds a portable copy of it."""
    rest = rest[1:] if rest[:1] == ["--"] else rest
    try:
        with open(rest[0] if rest else 0, "rb", closefd=bool(rest)) as file:
            text = os.fsdecode(file.read())
    except OSError:
        return "", rest  # sbatch will say so
    changed = "".join(map(portable_line, text.splitlines(keepends=True)))
    if rest and changed == text and os.path.isfile(rest[0]) and not rest[0].startswith("/dev/"):
        return text, ["--", *rest] if rest[0].startswith("-") else rest
    copy = os.memfd_create("script")
    os.pwrite(copy, os.fsencode(changed), 0)
    os.dup2(copy, 0)
    return text, ["/dev/stdin", *rest[1:]] if rest else []


def _stripped(options: list[Option], kept: str) -> str:
    exports = [option.value for option in options if option.name == "export"]
    listed = [name for export in exports[-1:] for name in export.split(",")]
    names = [name for name in [*listed, *kept.split(",")] if name.upper() not in ("ALL", "NONE")]
    return f"--export={','.join(filter(None, names)) or 'NONE'}"


def main() -> None:
    given, rest = parse(sys.argv[1:])
    has_script = not any(option.name in ("wrap", "help", "usage", "version") for option in given)
    text, arguments = _script(rest) if has_script else ("", rest)
    inherited = variables(os.environ)
    options = joined(options_of(text), [*inherited.values()], given)
    values = parts_of(options)[0]
    words: list[str] = []
    for variable, option in inherited.items():
        if portable(option) != option.words:
            del os.environ[variable]
            words += portable(option)
    first_part = given.index(NEXT_PART) if NEXT_PART in given else len(given)
    words += [word for option in given[:first_part] for word in portable(option)]
    if arguments[:1] == ["/dev/stdin"] and "job-name" not in values:
        words.append(f"--job-name={os.path.basename(rest[0])}")
    if tasks_to_throttle(values.get("array", "")):
        words.append(f"--array={values['array'].partition('%')[0]}%{MOST_TASKS_AT_ONCE}")
    words += [f"--{name}={value}" for name, value in fewer_nodes(values).items()]
    kept = os.environ.pop(EXPORT_ONLY, None)
    if kept is not None:
        words.append(_stripped(options, kept))
    words += [word for option in given[first_part:] for word in portable(option)]
    record = {
        "words": [word for option in options for word in option.words],
        "stripped": kept is not None,
        "by": os.environ.get("SLURM_ARRAY_JOB_ID") or os.environ.get("SLURM_JOB_ID"),
    }
    with open(f"{RECORDS}/{time.monotonic_ns():020}", "w") as file:
        print(json.dumps(record), file=file)
    for changed_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(changed_by_python, signal.SIG_DFL)
    os.execv(
        SITE_WRAPPER if os.path.exists(SITE_WRAPPER) else "/usr/bin/sbatch",
        ["sbatch", *words, *arguments],
    )


if __name__ == "__main__":
    main()
