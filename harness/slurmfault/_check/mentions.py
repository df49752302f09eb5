"""What scripts, and the log of a run that failed, say of the site that they were written for."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from slurmfault._check import sbatch
from slurmfault._hosts.hosts import USER, WORK

HOME = "/shared/home"
#: Variables that sites set, with the values that they get here.
SITE_VARIABLES = {
    **dict.fromkeys(("SCRATCH", "PSCRATCH", "SCRATCHDIR", "SCRATCH_DIR"), f"/scratch/{USER}"),
    **{name: f"/{name.lower()}/{USER}" for name in ("WORK", "PROJECT", "STORE")},
    **dict.fromkeys(("SLURM_TMPDIR", "LOCAL_SCRATCH", "L_SCRATCH", "JOBSCRATCH"), "/tmp"),
}

_NOT_SHELL = re.compile(r"\.(py|r|jl|pl|ya?ml|toml|json)$", re.I)
_COMMENT = re.compile(r"(?m)(^|\s)#(?!SBATCH).*")
_START = r"(?m)(?:^|[;&|({]|\b(?:then|do|else|if)\b)[ \t]*"
_WORD = r"[\"']?([^\s\"';&|<>()]+)"
_ASSIGNMENT = re.compile(_START + r"(?:export |readonly |local )?(\w+)=" + _WORD)
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?[-=?]([^{}]*))?\})")
_ABSOLUTE = re.compile(r"(?m)(?:^|(?<=[\s\"'=>(,])|(?<=:-)|(?<=:)(?!//))/[A-Za-z][\w.+@/$%{*-]*")
_MODULES = re.compile(
    r"(?m)(?:\bmodule +(?:-\S+ +)*(?:load|add|try-load|swap|switch)|^[ \t]*ml(?: +load)?) +"
    r"([^\n;&|<>)]+)"
)
_NOT_MODULES = {"purge", "list", "reset", "restore", "unload", "use", "avail", "spider", "2", "1"}
_MISSING_MODULES = re.compile(r"module\(s\) are unknown:((?:\s+\"[^\"]+\")+)")
_MISSING_PATH = re.compile(r"No such file or directory|Permission denied|Directory nonexistent")


@dataclass
class Mentions:
    """Paths are absolute, as the job would give them."""

    paths: set[str] = field(default_factory=set)
    folders: set[str] = field(default_factory=set)
    """Paths that must be folders before the job starts."""
    entered: set[str] = field(default_factory=set)
    """Folders that a script changes to, and does not make."""
    made: set[str] = field(default_factory=set)
    """Folders that a script makes."""
    logs: set[str] = field(default_factory=set)
    """Folders in which Slurm opens logs."""
    sourced: set[str] = field(default_factory=set)
    modules: set[str] = field(default_factory=set)
    variables: dict[str, str] = field(default_factory=dict)
    words: set[str] = field(default_factory=set)
    copied: set[str] = field(default_factory=set)
    """The absolute paths in commands that copy or move files."""

    def read_sources(self, sources: Mapping[str, str], env: Mapping[str, str]) -> None:
        texts = {name: _COMMENT.sub("", t.replace("\\\n", " ")) for name, t in sources.items()}
        everything = "\n".join(texts.values())
        shell = "\n".join(text for name, text in texts.items() if not _NOT_SHELL.search(name))
        self.variables = {
            name: value
            for name, value in SITE_VARIABLES.items()
            if re.search(rf"(\$\{{?|env\w*[.\[(]\w*\(?[\"']){name}\b(?!:?[-=]\S*\}})", everything)
            and not re.search(rf"\b{name}=", shell)
            and name not in env
        }
        values = {"HOME": HOME, "USER": USER, "SLURM_SUBMIT_DIR": WORK, "PWD": WORK}
        values |= {**self.variables, **env}
        for name, value in _ASSIGNMENT.findall(shell):
            values[name] = _expanded(value, values)
        shell = _expanded(shell, values)
        for path in _ABSOLUTE.findall("\n".join([_expanded(everything, values), *values.values()])):
            self.add_path(path)
        self.folders.update(self.variables.values())
        self.words = set(re.findall(r"(?<![\w/.#-])[a-z][\w-]*(?![\w/.=-])", shell))
        for names in _MODULES.findall(shell):
            self.modules.update(set(re.sub("[\"']", "", names).split()) - _NOT_MODULES)
        for path in re.findall(_START + r"(?:source|\.) +" + _WORD, shell):
            if path.endswith("activate"):
                self.words.add("activate")
            if "$" not in path and "/" in path:
                self.sourced.add(absolute(path))
        for arguments in re.findall(r"\b(?:cp|rsync|mv)( [^\n;&|>]*)", shell):
            self.copied.update(map(absolute, _ABSOLUTE.findall(arguments)))
        for arguments in re.findall(r"\bmkdir ([^\n;&|>]*)", shell):
            self.made.update(map(absolute, _ABSOLUTE.findall(arguments)))
        for path in re.findall(_START + r"(?:cd|pushd) +" + _WORD, shell):
            if path.startswith("/") and "$" not in path and absolute(path) not in self.made:
                self.entered.add(absolute(path))

    def read_submission(self, options: Mapping[str, str]) -> None:
        start = absolute(options.get("chdir", "."))
        if options.get("chdir", "").startswith("/") and "$" not in start:
            self.entered.add(start)
        for name in options.keys() & {"output", "error"}:
            path = posixpath.join(start, options[name].replace("%u", USER))
            self.logs.add(_fixed_folder(absolute(path)))

    def read_failure(self, log: str) -> None:
        for names in _MISSING_MODULES.findall(log):
            self.modules.update(re.findall(r"\"([^\"]+)\"", names))
        for line in filter(_MISSING_PATH.search, log.splitlines()):
            for path in _ABSOLUTE.findall(re.sub("[\u2018\u2019]", "'", line))[-1:]:
                if not path.startswith((f"{WORK}/", "/run/")):
                    self.add_path(path)
                    if ": cd: " in line:
                        self.folders.add(absolute(path))

    def add_path(self, path: str) -> None:
        path = path.replace("%u", USER)
        if re.search(r"[$%{*]", path):
            self.folders.add(_fixed_folder(path))
        else:
            self.paths.add(absolute(path))


def absolute(path: str) -> str:
    return posixpath.normpath(posixpath.join(WORK, re.sub(r"^~(?=/|$)", HOME, path)))


def submissions_in(texts: Iterable[str]) -> list[dict[str, str]]:
    """The #SBATCH options of each text that has some."""
    found = (
        {option.name: option.value for line in t.splitlines() for option in sbatch.directive(line)}
        for t in texts
    )
    return list(filter(None, found))


def _fixed_folder(path: str) -> str:
    """The deepest folder of a path that no variable or pattern changes."""
    return posixpath.dirname(re.split(r"[$%{*]", path)[0])


def _expanded(text: str, values: Mapping[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        return values.get(found[1] or found[2]) or found[3] or found[0]

    text = re.sub(r"(?<![\w/])~(?=/)", HOME, re.sub(r"\$\(whoami\)", USER, text))
    return _VARIABLE.sub(value, re.sub(r"\"(\$\{?\w+\}?)\"(?=/)", r"\1", text))
