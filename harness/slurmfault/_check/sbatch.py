#!/usr/bin/python3 -IS
"""Read sbatch's options. Run as a program, this file stands in front of the cluster's sbatch.

There it records each submission, and leaves out the options that only make sense at another site.
So it imports only the standard library of Python 3.9.
"""

from __future__ import annotations

import json
import os
import shlex
import signal
import sys
import time
from collections.abc import Sequence
from typing import NamedTuple

RECORDS = "/srv/cluster/submissions"
#: Holds the variables, with commas, that are all that a job submitted by this command is to get.
EXPORT_ONLY = "SLURMFAULT_EXPORT_ONLY"

_SHORT = {
    **{"a": "array", "A": "account", "b": "begin", "B": "extra-node-info", "c": "cpus-per-task"},
    **{"C": "constraint", "d": "dependency", "D": "chdir", "e": "error", "F": "nodefile"},
    **{"G": "gpus", "i": "input", "J": "job-name", "L": "licenses", "m": "distribution"},
    **{"M": "clusters", "n": "ntasks", "N": "nodes", "o": "output", "p": "partition", "q": "qos"},
    **{"S": "core-spec", "t": "time", "w": "nodelist", "x": "exclude"},
}
_WITHOUT_VALUE = {
    *("contiguous", "exclusive", "get-user-env", "hold", "ignore-pbs", "nice", "no-kill"),
    *("no-requeue", "oom-kill-step", "overcommit", "oversubscribe", "parsable", "propagate"),
    *("quiet", "reboot", "requeue", "spread-job", "test-only", "use-min-nodes", "verbose", "wait"),
}
_OF_ANOTHER_SITE = {
    *("bb", "bbf", "begin", "cluster", "cluster-constraint", "clusters", "core-spec", "cpu-freq"),
    *("cores-per-socket", "deadline", "exclude", "extra-node-info", "gpu-freq", "gpus-per-socket"),
    *("gres-flags", "licenses", "network", "nodefile", "nodelist", "ntasks-per-socket", "prefer"),
    *("reboot", "reservation", "sockets-per-node", "switches", "thread-spec", "threads-per-core"),
    *("tmp", "wckey"),
}
_KNOWN = {
    *_SHORT.values(),
    *_WITHOUT_VALUE,
    *_OF_ANOTHER_SITE,
    *("cpus-per-gpu", "export", "gpus-per-node", "gpus-per-task", "gres", "mem", "mem-per-cpu"),
    *("mem-per-gpu", "ntasks-per-node"),
}
_ALIASES = {"tasks-per-node": "ntasks-per-node", "workdir": "chdir"}


class Option(NamedTuple):
    name: str
    """The long name in full."""
    value: str
    words: Sequence[str]


def parse(words: Sequence[str]) -> tuple[list[Option], list[str]]:
    """Split sbatch's arguments into its options, and the script with its own arguments."""
    options, rest = [], list(words)
    while rest and rest[0].startswith("-") and rest[0] not in ("-", "--"):
        used = [rest.pop(0)]
        if used[0].startswith("--"):
            name, equals, value = used[0][2:].partition("=")
            longer = [known for known in _KNOWN if known.startswith(name)]
            name = longer[0] if len(longer) == 1 else _ALIASES.get(name, name)
            takes_next = not equals and name not in _WITHOUT_VALUE
        else:
            name, value = _SHORT.get(used[0][1], used[0][1]), used[0][2:]
            takes_next = not value and used[0][1] in _SHORT
        if takes_next and rest:
            value = rest.pop(0)
            used.append(value)
        options.append(Option(name, value, used))
    return options, rest


def directive(line: str) -> list[Option]:
    """The options on one line of a script. None, unless it starts with #SBATCH."""
    if not line.startswith("#SBATCH"):
        return []
    try:
        return parse(shlex.split(line[len("#SBATCH") :], comments=True))[0]
    except ValueError:
        return []


def portable(option: Option) -> Sequence[str]:
    """The option's words, without what only its own site has."""
    if option.name == "gres":
        kinds = option.value.split(",")
        gpus = [kind for kind in kinds if kind.startswith(("gpu", "gres:gpu", "$"))]
        if gpus != kinds:
            return [f"--gres={','.join(gpus)}"] if gpus else []
    return [] if option.name in _OF_ANOTHER_SITE else option.words


def _script(rest: list[str]) -> str:
    if not rest:
        content = sys.stdin.buffer.read()
        copy = os.memfd_create("script")
        os.pwrite(copy, content, 0)
        os.dup2(copy, 0)
        return os.fsdecode(content)
    try:
        with open(rest[0], errors="replace") as file:
            return file.read(1 << 20)
    except OSError:
        return ""  # sbatch will say so


def _stripped(options: list[Option], kept: str) -> str:
    exports = [option.value for option in options if option.name == "export"]
    listed = [name for export in exports[-1:] for name in export.split(",")]
    names = [name for name in [*listed, *kept.split(",")] if name.upper() not in ("ALL", "NONE")]
    return f"--export={','.join(filter(None, names)) or 'NONE'}"


def main() -> None:
    given, rest = parse(sys.argv[1:])
    has_script = not any(option.name in ("wrap", "help", "version", "V", "h") for option in given)
    lines = _script(rest).splitlines() if has_script else []
    options = [option for line in lines for option in directive(line)] + given
    words = [word for option in given for word in portable(option)]
    kept = os.environ.pop(EXPORT_ONLY, None)
    if kept is not None:
        words.append(_stripped(options, kept))
    record = {
        "words": [word for option in options for word in option.words],
        "stripped": kept is not None,
        "by": os.environ.get("SLURM_ARRAY_JOB_ID") or os.environ.get("SLURM_JOB_ID"),
    }
    with open(f"{RECORDS}/{time.monotonic_ns():020}", "w") as file:
        print(json.dumps(record), file=file)
    for changed_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(changed_by_python, signal.SIG_DFL)
    os.execv("/usr/bin/sbatch", ["sbatch", *words, *rest])


if __name__ == "__main__":
    main()
