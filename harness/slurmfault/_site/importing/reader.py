"""Read slurm.conf, and the output of scontrol and sacctmgr, into keys and values."""

import glob
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from slurmfault._base.errors import UsageError
from slurmfault._base.files import read_whole
from slurmfault._base.text import decode, without_escapes
from slurmfault._site.importing.report import Report

#: Values by key in lower case.
Entry = dict[str, str]

_LARGEST = 64 << 20
_MOST_FILES = 2000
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
    cgroup: Entry = field(default_factory=dict)
    """From a cgroup.conf beside the file."""


def read(path: Path, report: Report) -> Source:
    source = Source()
    text = _text(path)
    _Parser(source, path, report, is_printed=bool(_PRINTED_ONLY.search(text))).parse(path, text)
    is_slurm = any(key.startswith(("slurm", "clustername", "control")) for key in source.settings)
    if not (is_slurm or source.nodes or source.partitions or source.qos):
        raise UsageError(
            f"{path} has no settings of Slurm. Give a slurm.conf, or a file with what this prints: "
            "scontrol show config; scontrol show partition; scontrol show node; "
            "sacctmgr -P show qos"
        )
    if (beside := path.with_name("cgroup.conf")).is_file():
        pairs = (pair for line in _lines(_text(beside)) for pair in _pairs(_COMMENT.sub("", line)))
        source.cgroup = {key.lower(): value for key, value in pairs}
    return source


def _text(path: Path) -> str:
    try:
        text = without_escapes(decode(read_whole(path, most_bytes=_LARGEST)))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    # As a web page or a mail program leaves them.
    return text.translate({0xA0: " ", 0x200B: "", 0x201C: '"', 0x201D: '"'})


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
    def __init__(self, source: Source, top: Path, report: Report, *, is_printed: bool) -> None:
        self._source = source
        self._folder = top.parent
        self._report = report
        self._is_printed = is_printed
        self._read = {top.resolve()}
        self._entry: Entry | None = None
        """The node or partition that further lines of scontrol's output belong to."""
        self._columns: list[str] = []
        self._defaults: dict[str, Entry] = {kind: {} for kind in _STARTS}

    def parse(self, path: Path, text: str) -> None:
        for line in _lines(text):
            if not self._take_table_row(line.strip()):
                self._take(path, _COMMENT.sub("", line).strip())

    def _take_table_row(self, line: str) -> bool:
        cells = [cell.strip() for cell in line.split("|")] if "|" in line else []
        if len(cells) > 1 and cells[0].lower() == "name":
            self._columns = [self._key(cell) for cell in cells]
        elif self._columns and len(cells) == len(self._columns):
            self._source.qos.append(dict(zip(self._columns, cells, strict=True)))
        elif re.match(r"Name\s+Priority\s", line, re.IGNORECASE):
            self._report.drop(
                "the QOS table", "its columns are cut short; print it with sacctmgr -P"
            )
        else:
            return False
        return True

    def _take(self, path: Path, line: str) -> None:
        first = line.partition("=")[0].strip().lower()
        if include := _INCLUDE.fullmatch(line):
            self._include(path, include[1].strip('"'))
        elif first in _STARTS:
            self._start_entry(first, self._entry_of(line))
        elif first in _OTHER_LINES:
            self._report.drop(
                line.partition("=")[0], "every node of the copy starts up and healthy"
            )
        elif (printed := _PRINTED_SETTING.fullmatch(line)) and not _has_pairs_after(printed):
            self._source.settings[self._key(printed[1])] = printed[2].strip('" ')
        elif not _PAIR.match(line):
            pass  # a prompt, a heading or prose
        elif self._entry is not None and self._is_printed:
            self._entry.update(self._entry_of(line))
        else:
            self._source.settings.update(self._entry_of(line))

    def _key(self, key: str) -> str:
        lower = key.lower()
        self._source.spelling.setdefault(lower, key)
        return lower

    def _entry_of(self, line: str) -> Entry:
        pairs = _pairs(_FREE_TEXT.sub("", line) if self._is_printed else line)
        return {self._key(key): value for key, value in pairs}

    def _start_entry(self, kind: str, entry: Entry) -> None:
        if entry.get(kind, "").upper() == "DEFAULT":
            self._defaults[kind].update(entry)
        else:
            self._entry = self._defaults[kind] | entry
            getattr(self._source, _STARTS[kind]).append(self._entry)

    def _include(self, parent: Path, name: str) -> None:
        """A site's files are mostly copied side by side, away from the paths that they name."""
        wanted = Path(name.replace("%c", self._source.settings.get("clustername", "")))
        tails = (Path(*wanted.parts[index:]) for index in range(1, len(wanted.parts)))
        relative = [] if wanted.is_absolute() else [(parent.parent, wanted)]
        places = [*relative, *((self._folder, tail) for tail in tails), (Path("/"), wanted)]
        patterns = (str(Path(glob.escape(str(folder))) / tail) for folder, tail in places)
        matches = (sorted(filter(Path.is_file, map(Path, glob.glob(each)))) for each in patterns)
        files = next(filter(None, matches), [])
        if not files:
            why = f"it was not found; put it beside {parent.name}"
            self._report.drop(f"Include {name}", why)
        for file in files:
            if file.resolve() not in self._read:
                self._read.add(file.resolve())
                if len(self._read) > _MOST_FILES:
                    raise UsageError(f"{parent} includes more than {_MOST_FILES} files.")
                self.parse(file, _text(file))


def _has_pairs_after(printed: re.Match[str]) -> bool:
    """Whether `Key = value` is a line of slurm.conf that goes on with more settings."""
    return bool(re.search(r"\s[A-Za-z]+\s*=", printed[2]))
