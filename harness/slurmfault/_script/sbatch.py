"""Read the options of sbatch, from its command line or from `#SBATCH` lines.

`check` also runs this file in the cluster, so it imports only the standard library of Python 3.9.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

#: The size in bytes above which Slurm refuses a batch script, unless the site raises it.
LARGEST_SCRIPT = 4 * 1024 * 1024

_SHORT = {
    **{"a": "array", "A": "account", "b": "begin", "B": "extra-node-info", "c": "cpus-per-task"},
    **{"C": "constraint", "d": "dependency", "D": "chdir", "e": "error", "F": "nodefile"},
    **{"G": "gpus", "i": "input", "J": "job-name", "L": "licenses", "m": "distribution"},
    **{"M": "clusters", "n": "ntasks", "N": "nodes", "o": "output", "p": "partition", "q": "qos"},
    **{"S": "core-spec", "t": "time", "w": "nodelist", "x": "exclude", "h": "help"},
    **{"H": "hold", "k": "no-kill", "O": "overcommit", "s": "oversubscribe", "Q": "quiet"},
    **{"v": "verbose", "V": "version", "W": "wait"},
}
_WITHOUT_VALUE = {
    *("contiguous", "exclusive", "get-user-env", "hold", "ignore-pbs", "nice", "no-kill"),
    *("no-requeue", "oom-kill-step", "overcommit", "oversubscribe", "parsable", "propagate"),
    *("quiet", "reboot", "requeue", "spread-job", "test-only", "use-min-nodes", "verbose", "wait"),
    *("consolidate-segments", "external", "help", "resv-ports", "spread-segments", "stepmgr"),
    *("usage", "version"),
}
#: Options that name one site's hardware, clusters or calendar.
SITE_SPECIFIC = {
    *("bb", "bbf", "begin", "cluster", "cluster-constraint", "clusters", "core-spec", "cpu-freq"),
    *("cores-per-socket", "deadline", "exclude", "extra-node-info", "gpu-freq", "gpus-per-socket"),
    *("gres-flags", "licenses", "network", "nodefile", "nodelist", "ntasks-per-socket", "prefer"),
    *("reboot", "reservation", "sockets-per-node", "switches", "thread-spec", "threads-per-core"),
    *("tmp", "wckey", "container", "container-id", "container-type", "segment"),
}
_KNOWN = {
    *_SHORT.values(),
    *_WITHOUT_VALUE,
    *SITE_SPECIFIC,
    *("cpus-per-gpu", "export", "gpus-per-node", "gpus-per-task", "gres", "mem", "mem-per-cpu"),
    *("mem-per-gpu", "ntasks-per-node", "acctg-freq", "batch", "comment", "context", "delay-boot"),
    *("export-file", "extra", "gid", "gpu-bind", "hint", "kill-on-invalid-dep", "mail-type"),
    *("mail-user", "mcs-label", "mem-bind", "mem-update", "mincpus", "ntasks-per-core"),
    *("ntasks-per-gpu", "ntasks-per-tres", "open-mode", "power", "priority", "profile"),
    *("resources", "runtime", "signal", "time-min", "tres-bind", "tres-per-task", "uid"),
    *("wait-all-nodes", "wrap"),
}
_ALIASES = {"tasks-per-node": "ntasks-per-node", "workdir": "chdir"}
# Of the options that sites' plugins add, those known to take a value.
_PLUGIN_VALUES = re.compile(
    r"image|volume|module|uenv|view|environment|container-(image|mounts|name|workdir|env|save)"
)
# SBATCH_NAME stands for --name, but for these.
_VARIABLES = {"ARRAY_INX": "array", "MEM_PER_NODE": "mem", "TIMELIMIT": "time"}
_VARIABLES |= {"BURST_BUFFER": "bb", "CPU_FREQ_REQ": "cpu-freq", "REQ_SWITCH": "switches"}
_WITH_VARIABLE = {
    *("account", "cluster-constraint", "clusters", "constraint", "container", "core-spec"),
    *("cpus-per-gpu", "error", "export", "gpu-freq", "gpus", "gpus-per-node", "gpus-per-socket"),
    *("gpus-per-task", "gres", "gres-flags", "job-name", "mem-per-cpu", "mem-per-gpu", "network"),
    *("output", "partition", "qos", "reservation", "signal", "thread-spec", "threads-per-core"),
    "wckey",
}
_PBS = {"A": "account", "q": "partition", "o": "output", "e": "error", "N": "job-name"}
_PBS |= {"J": "array", "t": "array", "d": "chdir", "w": "chdir"}
_PBS_RESOURCES = {"nodes": "nodes", "select": "nodes", "walltime": "time", "mem": "mem"}
_PBS_RESOURCES |= dict.fromkeys(("ppn", "ncpus", "mpiprocs"), "ntasks-per-node")
_PBS_RESOURCES |= {"naccelerators": "gpus-per-node", "proc": "constraint"}
_BSUB = {"c": "chdir", "e": "error", "J": "job-name", "o": "output", "q": "partition"}
_BSUB |= {"M": "mem-per-cpu", "n": "ntasks", "W": "time"}
#: sbatch takes the second too, with a complaint.
PREFIXES = ("#SBATCH", "#SLURM")
# A # starts a comment even inside a word.
_WORD = re.compile(r"""\s*((?:\\.|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\s#"'\\])+)""")


class Option(NamedTuple):
    name: str
    """The long name in full."""
    value: str
    words: Sequence[str]


#: Stands between the options of two parts of a heterogeneous job.
NEXT_PART = Option(":", "", [":"])


def parts_of(*sources: Sequence[Option]) -> list[dict[str, str]]:
    """The values for each part of a job. A later source, as the command line is, overrides."""
    return [{option.name: option.value for option in part} for part in _parts(sources)]


def joined(*sources: Sequence[Option]) -> list[Option]:
    """The options of all sources, part by part."""
    return [option for part in _parts(sources) for option in (NEXT_PART, *part)][1:]


def _parts(sources: Sequence[Sequence[Option]]) -> list[list[Option]]:
    parts: list[list[Option]] = [[]]
    for source in sources:
        index = 0
        for option in source:
            if option == NEXT_PART:
                index += 1
                parts += [[]] * (index == len(parts))
            else:
                parts[index].append(option)
    return parts


def starts_a_part(line: str) -> bool:
    return line.startswith(PREFIXES) and line.lower().split()[1:2] in (["hetjob"], ["packjob"])


def parse(words: Sequence[str], *, has_script: bool = True) -> tuple[list[Option], list[str]]:
    """Split sbatch's arguments into its options, and the script with its own arguments."""
    options, rest = [], deque(words)
    while rest and (rest[0] == ":" or (rest[0].startswith("-") and rest[0] not in ("-", "--"))):
        used = [rest.popleft()]
        if used == NEXT_PART.words:
            options.append(NEXT_PART)
            continue
        if used[0].startswith("--"):
            name, equals, value = used[0][2:].partition("=")
            longer = [known for known in _KNOWN if known.startswith(name)]
            name = longer[0] if len(longer) == 1 else _ALIASES.get(name, name)
            takes_next = not equals and name not in _WITHOUT_VALUE
            if takes_next and name not in _KNOWN and not _PLUGIN_VALUES.fullmatch(name):
                takes_next = not has_script and bool(rest) and not rest[0].startswith("-")
        else:
            name, value = _SHORT.get(used[0][1], used[0][1]), used[0][2:]
            if value and name in _WITHOUT_VALUE and name != "no-kill":  # joined, as in -vN2
                rest.appendleft(f"-{value}")
                used, value = [used[0][:2]], ""
            takes_next = not value and name in _KNOWN and name not in _WITHOUT_VALUE
        if takes_next and rest:
            value = rest.popleft()
            used.append(value)
        options.append(Option(name, value, used))
    return options, list(rest)


def is_of_a_plugin(option: Option) -> bool:
    """Whether Slurm itself has no such option, nor one that it could be a misspelling of."""
    if len(option.name) < 2 or any(known.startswith(option.name) for known in _KNOWN):
        return False
    if _PLUGIN_VALUES.fullmatch(option.name) or option.name.startswith("container-"):
        return True  # although Slurm has a --container-id
    import difflib  # here, since each call of sbatch in a check loads this file

    return not difflib.get_close_matches(option.name, _KNOWN, n=1, cutoff=0.8)


def directive(line: str) -> list[Option]:
    """The options on one line of a script. None, unless it starts with one of `PREFIXES`."""
    for prefix in PREFIXES:
        if line.startswith(prefix):
            return parse(_words(line[len(prefix) :]), has_script=False)[0]
    return []


def comment_of(line: str) -> str:
    """What follows the options on a line that has some."""
    end = 1
    while found := _WORD.match(line, end):
        end = found.end()
    return line[end:]


def header_length(lines: Sequence[str]) -> int:
    """The number of lines before the first command, at which sbatch stops reading directives."""
    is_command = (bool(line.strip()) and not line.lstrip().startswith("#") for line in lines)
    return next((index for index, stops in enumerate(is_command) if stops), len(lines))


def options_of(script: str) -> list[Option]:
    """What sbatch takes from a script: its own directives, then those of LSF or else of PBS."""
    lines = script.split("\n")
    header = lines[: header_length(lines)]
    options = [o for s in header for o in ([NEXT_PART] if starts_a_part(s) else directive(s))]
    if any(option.name == "ignore-pbs" for option in options):
        return options
    if lsf := _foreign("#BSUB", lines):
        return options + [option for words in lsf for option in _of_lsf(words)]
    return options + [option for words in _foreign("#PBS", lines) for option in _of_pbs(words)]


def _foreign(prefix: str, lines: Sequence[str]) -> list[list[str]]:
    """The words of another scheduler's directives, which may follow up to 100 commands."""
    found, commands = [], 0
    for line in lines:
        commands += bool(line) and not line.startswith("#")
        if line.startswith(prefix) and commands <= 100:
            found.append(_words(line[len(prefix) :]))
    return found


def variables(env: Mapping[str, str]) -> dict[str, Option]:
    """The SBATCH_* variables that bear on what a site must have, each with its option."""
    found = {}
    for variable, value in env.items():
        prefix, _, key = variable.partition("_")
        name = _VARIABLES.get(key, key.lower().replace("_", "-"))
        if prefix == "SBATCH" and value and (key in _VARIABLES or name in _WITH_VARIABLE):
            found[variable] = _option(name, value)
    return found


def _option(name: str, value: str) -> Option:
    return Option(name, value, [f"--{name}={value}"])


def _of_lsf(words: list[str]) -> list[Option]:
    options = []
    for index, word in enumerate(words):
        value = word[2:] * (word != "-cwd") or "".join(words[index + 1 : index + 2])
        if word == "-x":
            options.append(Option("exclusive", "", ["--exclusive"]))
        elif word.startswith("-") and (name := _BSUB.get(word[1:2])):
            if name == "ntasks":  # as in MIN,MAX
                value = value.rpartition(",")[2]
            elif name == "mem-per-cpu" and value.isdecimal():
                value += "K"
            options.append(_option(name, value))
    return options


def _of_pbs(words: list[str]) -> list[Option]:
    options = []
    for index, word in enumerate(words):
        value = word[2:] or "".join(words[index + 1 : index + 2])
        if word.startswith("-l"):
            for key, amount in re.findall(r"(\w+)=(\d[\d:]*\d(?![^,])|[^:,]+)", value):
                if key in _PBS_RESOURCES:
                    options.append(_option(_PBS_RESOURCES[key], amount))
        elif word.startswith("-") and word[1:2] in _PBS:
            options.append(_option(_PBS[word[1]], value))
    return options


def _words(text: str) -> list[str]:
    def unquoted(found: re.Match[str]) -> str:
        return found[1] or re.sub(r"\\(.)", r"\1", found[0][1:-1])

    words, end = [], 0
    while found := _WORD.match(text, end):
        words.append(re.sub(r"""\\(.)|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""", unquoted, found[1]))
        end = found.end()
    return [] if text[end:].lstrip().startswith(("'", '"')) else words
