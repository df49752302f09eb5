"""Read slurm.conf, and the output of scontrol and sacctmgr, into keys and values."""

import glob
import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from slurmfault._base.errors import UsageError
from slurmfault._base.files import read_whole
from slurmfault._base.text import decode, without_escapes
from slurmfault._site import limits
from slurmfault._site.importing.report import Report

#: Values by key in lower case.
Entry = dict[str, str]

_LARGEST = 64 << 20
_MOST_LINES = 2_000_000
_MOST_KEYS = 5000
_MOST_FILES = 2000
_DEEPEST_INCLUDE = 32
_LONGEST_PATH = 1024
_WHAT_TO_GIVE = (
    "Give a slurm.conf, or a file with what this prints: scontrol show config; "
    "scontrol show partition; scontrol show node; sacctmgr -P show qos"
)
# slurm.conf has one of these, and slurmdbd.conf, a job's script and its environment have none.
_SIGN_OF_SLURM_CONF = re.compile(
    r"clustername|control(machine|addr)|slurmctld|slurmd(port|spooldir|timeout)|slurm_version$"
)
_ANY_SIGN = re.compile(r"(?:(?:node|partition|cluster)name|slurmctldhost)[ \t]*=|name *\|")
# Other files of Slurm's have NodeName lines too, with one of these keys.
_OF_OTHER_FILES = {
    **dict.fromkeys(("name", "file", "autodetect", "multiplefiles"), "gres.conf"),
    **dict.fromkeys(("basepath", "autobasepath"), "job_container.conf"),
    "helper": "helpers.conf",
}
_OUR_TABLE = re.compile(r"\[\s*tool\.slurmfault[].]")
_TEMPLATE = re.compile(r"\{%|<%(?!=)")
_REPEATABLE = ("prolog", "epilog", "prologslurmctld", "epilogslurmctld")
_PAIR = re.compile(
    r'(?<!\S)([A-Za-z][\w/:]*)[ \t]*\+?=(?:[ \t]*"([^"]*)"|(?:[ \t]+(?![\w/:]+=))?(\S*))'
)
_PRINTED_SETTING = re.compile(r"([A-Za-z][\w\[\]]*)\s+= ?(.*)")
_INCLUDE = re.compile(r"include\s+(\S+)", re.IGNORECASE)
_COMMENT = re.compile(r"(?<!\\)#.*")
_QUOTING = re.compile(r"(> ?)+")
_STARTS = {"nodename": "nodes", "partitionname": "partitions", "nodeset": "node_sets"}
_OTHER_LINES = ("downnodes", "frontendname", "poweraction")
# Only scontrol prints these. It continues an entry on indented lines, which slurm.conf cannot.
_PRINTED_ONLY = re.compile(r"\b(CPUAlloc|CPUTot|TotalCPUs|TotalNodes)=", re.IGNORECASE)
# Their values run to the end of the line, and may look like more keys.
_FREE_TEXT = re.compile(r"\b(Reason|Comment|Extra)=(?!\").*", re.IGNORECASE)


@dataclass
class Source:
    settings: Entry = field(default_factory=dict)
    nodes: list[Entry] = field(default_factory=list)
    partitions: list[Entry] = field(default_factory=list)
    node_sets: list[Entry] = field(default_factory=list)
    qos: list[Entry] = field(default_factory=list)
    spelling: dict[str, str] = field(default_factory=dict)
    """Each key as the file has it, by its lower case."""
    cgroup: Entry | None = None
    """From a cgroup.conf beside the file, if there is one."""
    is_printed: bool = False
    """Whether scontrol has printed its nodes or partitions."""


def read(path: Path, report: Report) -> Source:
    text = _text(path)
    source = Source(is_printed=bool(_PRINTED_ONLY.search(text)))
    parser = _Parser(source, path, report)
    # To parse the longest log that was given by mistake would take many seconds.
    if len(text) < limits.LONGEST_VALUE or _ANY_SIGN.search(text.lower()):
        parser.parse(path, text)
    is_slurm = any(map(_SIGN_OF_SLURM_CONF.match, source.settings))
    if not (is_slurm or source.nodes or source.partitions or source.qos):
        other = "slurmdbd.conf" if "dbdhost" in source.settings else parser.other_file
        problem = f"is a {other}, which describes no site" if other else "has no settings of Slurm"
        raise UsageError(f"{path} {problem}. {_WHAT_TO_GIVE}")
    if os.path.isfile(beside := path.with_name("cgroup.conf")):
        lines = (_COMMENT.sub("", line) for line in _lines(_text(beside)))
        source.cgroup = {parser.key(key): value for line in lines for key, value in _pairs(line)}
    return source


def _text(path: Path) -> str:
    try:
        text = without_escapes(decode(read_whole(path, most_bytes=_LARGEST)))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    # As a web page or a mail program leaves them.
    return unicodedata.normalize("NFKC", text).translate({0x200B: "", 0x201C: '"', 0x201D: '"'})


def _lines(text: str) -> Iterator[str]:
    pending = ""
    for line in text.splitlines():
        if quoting := _QUOTING.match(line):
            line = line[quoting.end() :]
        bare = _COMMENT.sub("", line).rstrip()
        if bare.endswith("\\"):
            pending += bare[:-1]
        else:
            yield pending + line
            pending = ""
    yield pending


def _pairs(line: str) -> list[tuple[str, str]]:
    return [(key, quoted or plain) for key, quoted, plain in _PAIR.findall(line)]


class _Parser:
    def __init__(self, source: Source, top: Path, report: Report) -> None:
        self.other_file = ""
        """The name of another of Slurm's files, if lines of it were met."""
        self._source = source
        self._top = top
        self._report = report
        self._read = {os.path.realpath(top)}
        self._depth = self._includes = self._line_count = self._size = 0
        self._entry: Entry | None = None
        """The node or partition that further lines of scontrol's output belong to."""
        self._columns: list[str] = []
        self._defaults: dict[str, Entry] = {kind: {} for kind in _STARTS}

    def parse(self, path: Path, text: str) -> None:
        self._size += len(text)
        self._line_count += text.count("\n")
        self._limit("count of characters", self._size, _LARGEST)
        self._limit("count of lines", self._line_count, _MOST_LINES)
        for line in _lines(text):
            self._limit("length of a line", len(line), limits.LONGEST_VALUE)
            if line and not self._take_table_row(line.strip()):
                self._take(path, _COMMENT.sub("", line).strip())

    def _limit(self, what: str, count: int, most: int) -> None:
        if count > most:
            what = f"In {self._top}, with what it includes, the {what}"
            limits.require_at_most(what, count, most, "Check that it is the right file.")

    def _take_table_row(self, line: str) -> bool:
        cells = [cell.strip() for cell in line.split("|")] if "|" in line else []
        if len(cells) > 1 and cells[0].lower() == "name":
            self._columns = [self.key(cell) for cell in cells]
        elif self._columns and len(cells) == len(self._columns):
            self._source.qos.append(dict(zip(self._columns, cells, strict=True)))
        elif len(cells) > max(3, len(self._columns) // 2) and self._columns:
            why = "its row has another count of columns than the heading; paste it unwrapped"
            self._report.drop(f"the QOS {cells[0][:60]}", why)
        elif re.match(r"Name\s+Priority\s", line, re.IGNORECASE):
            self._report.drop(
                "the QOS table", "its columns are cut short; print it with sacctmgr -P"
            )
        else:
            return False
        return True

    def _take(self, path: Path, line: str) -> None:
        first = line.partition("=")[0].strip().lower()
        if _OUR_TABLE.match(line):
            raise UsageError(
                f"{path} is slurmfault's own table, which needs no import. Give it to --site, "
                "under a name that ends in .toml."
            )
        if _TEMPLATE.match(line):
            raise UsageError(f"{path} is a template: it has {line[:60]!r}. Give the finished file.")
        if include := _INCLUDE.fullmatch(line):
            self._include(path, include[1].strip('"'))
        elif first in _STARTS:
            self._start_entry(first, self._entry_of(line))
        elif first in _OTHER_LINES:
            self._report.drop(
                line.partition("=")[0], "every node of the copy starts up and healthy"
            )
        elif (printed := _PRINTED_SETTING.fullmatch(line)) and not _has_pairs_after(printed):
            self._source.settings[self.key(printed[1])] = printed[2].strip('" ')
        elif not _PAIR.match(line):
            pass  # a prompt, a heading or prose
        elif self._entry is not None and self._source.is_printed:
            self._entry.update(self._entry_of(line))
        else:
            self._set(self._entry_of(line))

    def _set(self, entry: Entry) -> None:
        settings = self._source.settings
        for key, value in entry.items():
            is_further = key in _REPEATABLE and settings.get(key, value) != value
            settings[self.key(f"{key}[{len(settings)}]") if is_further else key] = value

    def key(self, key: str) -> str:
        lower = key.lower()
        self._source.spelling.setdefault(lower, key)
        self._limit("count of different keys", len(self._source.spelling), _MOST_KEYS)
        return lower

    def _entry_of(self, line: str) -> Entry:
        pairs = _pairs(_FREE_TEXT.sub("", line) if self._source.is_printed else line)
        return {self.key(key): value for key, value in pairs}

    def _start_entry(self, kind: str, entry: Entry) -> None:
        others = (_OF_OTHER_FILES[key] for key in entry if key in _OF_OTHER_FILES)
        if other := next(others, ""):
            self.other_file = other
            self._report.drop(f"the lines of {other}", "the copy writes that file itself")
        elif kind not in entry:
            pass  # prose that starts with the key's name
        elif not entry[kind]:
            name = self._source.spelling[kind]
            raise UsageError(f"In {self._top}, a line has {name}= with no name. Correct it.")
        elif entry[kind].upper() == "DEFAULT":
            self._defaults[kind].update(entry)
        else:
            self._entry = self._defaults[kind] | entry
            getattr(self._source, _STARTS[kind]).append(self._entry)

    def _include(self, parent: Path, name: str) -> None:
        self._includes += 1
        self._limit("count of Include lines", self._includes, _MOST_FILES)
        wanted = name.replace("%c", self._source.settings.get("clustername", ""))
        if not (files := _find(wanted, parent.parent, self._top.parent)):
            why = f"it was not found; put it beside {parent.name}"
            self._report.drop(f"Include {name[:200]}", why)
        for file in files:
            if os.path.realpath(file) in self._read:
                self._report.drop(f"Include {name} in {parent.name}", "that file was read before")
                continue
            self._read.add(os.path.realpath(file))
            self._depth += 1
            self._limit("count of files", len(self._read), _MOST_FILES)
            self._limit("depth of includes", self._depth, _DEEPEST_INCLUDE)
            self.parse(file, _text(file))
            self._depth -= 1


def _find(name: str, folder: Path, top: Path) -> list[Path]:
    """A site's files are mostly copied side by side, away from the paths that they name."""
    wanted = Path(name)
    if len(name) > _LONGEST_PATH or "\0" in name or not wanted.name:
        return []
    tails = (top.joinpath(*wanted.parts[index:]) for index in range(1, len(wanted.parts)))
    relative = [] if wanted.is_absolute() else [folder / wanted]
    for place in (*relative, *tails, "/" / wanted):
        # A pattern among the folders could make this walk the whole machine.
        matches = glob.glob(os.path.join(glob.escape(str(place.parent)), place.name))
        if files := sorted(Path(each) for each in matches if os.path.isfile(each)):
            return files
    return []


def _has_pairs_after(printed: re.Match[str]) -> bool:
    """Whether `Key = value` is a line of slurm.conf that goes on with more settings."""
    return bool(re.search(r"\s[A-Za-z]+\s*=", printed[2]))
