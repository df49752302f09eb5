"""Read the options of sbatch, from its command line or from `#SBATCH` lines.

`check` also runs this file in the cluster, so it imports only the standard library of Python 3.9.
"""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import NamedTuple

#: The size in bytes above which Slurm refuses a batch script, unless the site raises it.
LARGEST_SCRIPT = 4 * 1024 * 1024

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
#: Options that name one site's hardware, clusters or calendar.
SITE_SPECIFIC = {
    *("bb", "bbf", "begin", "cluster", "cluster-constraint", "clusters", "core-spec", "cpu-freq"),
    *("cores-per-socket", "deadline", "exclude", "extra-node-info", "gpu-freq", "gpus-per-socket"),
    *("gres-flags", "licenses", "network", "nodefile", "nodelist", "ntasks-per-socket", "prefer"),
    *("reboot", "reservation", "sockets-per-node", "switches", "thread-spec", "threads-per-core"),
    *("tmp", "wckey"),
}
_KNOWN = {
    *_SHORT.values(),
    *_WITHOUT_VALUE,
    *SITE_SPECIFIC,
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
