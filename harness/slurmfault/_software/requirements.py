"""Read `Site.pip`, whose entries are lines of a requirements file, and the files that they name."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from slurmfault._base.errors import UsageError
from slurmfault._software import store

_COMMENT = re.compile(r"(^|\s)#.*")
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_INDEX_URL = re.compile(r"(?:-i|--index-url)[=\s]*(\S+://\S+).*")
_OPTION = re.compile(
    r"(?:--(?P<long>requirement|constraint|editable|find-links)[=\s]|-(?P<short>[rcef]))"
    r"\s*(?P<value>.+)"
)
_LOCAL = re.compile(
    r"(?:[\w.-]+(?P<named_extras>\[.*?\])?\s*@\s*(?=[./]|file://))?"
    r"(?P<path>.+?)(?P<extras>\[[\w\s,.-]*\])?(?P<marker>\s*;.*)?"
)
_ARCHIVES = (".whl", ".tar.gz", ".zip")


@dataclass(frozen=True)
class LocalProject:
    directory: Path
    #: As written, such as `[test]` and ` ; python_version > "3.9"`, or empty.
    extras: str
    marker: str


@dataclass
class Requirements:
    """Every line, with included files read in and relative paths made absolute."""

    lines: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    projects: list[LocalProject] = field(default_factory=list)
    #: Of the wheels and source archives that `lines` name.
    digests: list[str] = field(default_factory=list)
    #: What each `${NAME}` in a URL stood for, which is how tokens get there.
    variables: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def index_url(self) -> str:
        """The index that the lines ask for in place of PyPI, if any."""
        found = filter(None, map(_INDEX_URL.fullmatch, self.lines))
        return next((match[1].strip("\"'") for match in found), "")


def read(entries: tuple[str, ...], root: Path) -> Requirements:
    """Relative paths start at `root`, except that a file includes others relative to itself."""
    reader = _Reader(root)
    for entry in entries:
        is_file_name = entry.endswith((".txt", ".in")) and not entry.startswith("-")
        reader.add(f"-r {entry}" if is_file_name else entry, reader.found.lines, within=())
    return reader.found


class _Reader:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.found = Requirements()

    def add(self, line: str, into: list[str], within: tuple[Path, ...]) -> None:
        used = {name: os.environ[name] for name in _VARIABLE.findall(line) if name in os.environ}
        line = _VARIABLE.sub(lambda name: used.get(name[1], name[0]), line.strip())
        if "://" in line:
            self.found.variables |= used
        option = _OPTION.fullmatch(line)
        if option is None:
            self._add_requirement(line, into)
            return
        letter, value = (option["long"] or option["short"])[0], option["value"].strip("\"'")
        base = within[-1].parent if within else self.root
        if letter == "e":
            self._add_requirement(value, into)
        elif "://" in value:
            into.append(line)
        elif letter == "f":
            into.append(f"--find-links {_absolute(value, base).as_uri()}")
        else:
            into = self.found.constraints if letter == "c" else into
            self._add_file(_absolute(value, base), into, within)

    def _add_file(self, path: Path, into: list[str], within: tuple[Path, ...]) -> None:
        if path in within:
            raise UsageError(f"The requirements file {path} includes itself. Remove that line.")
        try:
            text = path.read_text(encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise UsageError(
                f"Cannot read the requirements file {path}: {error}\n"
                f"  It must be UTF-8 text, and a relative path in pip= starts at {self.root}."
            ) from None
        uncommented = "\n".join(_COMMENT.sub("", line) for line in text.splitlines())
        for line in uncommented.replace("\\\n", " ").splitlines():
            if line.strip():
                self.add(line, into, (*within, path))

    def _add_requirement(self, line: str, into: list[str]) -> None:
        local = _LOCAL.fullmatch(line)
        if local is None or line.startswith("-") or not _is_path(local["path"]):
            into.append(line)
            return
        path = _absolute(local["path"], self.root)
        extras = local["extras"] or local["named_extras"] or ""
        marker = f" {local['marker'].strip()}" if local["marker"] else ""
        if path.is_file():
            into.append(f"{path.as_uri()}{extras}{marker}")
            self.found.digests.append(store.file_digest(path))
        else:
            require_project(path, repr(line), f"A relative path in pip= starts at {self.root}.")
            self.found.projects.append(LocalProject(path, extras, marker))


def require_project(path: Path, what: str, remedy: str = "Correct that path.") -> None:
    if not ((path / "pyproject.toml").is_file() or (path / "setup.py").is_file()):
        problem = "has no pyproject.toml or setup.py" if path.is_dir() else "does not exist"
        raise UsageError(f"Cannot install {what}: {path} {problem}.\n  {remedy}")


def _is_path(text: str) -> bool:
    if text.startswith((".", "/", "~", "file://")):
        return True
    return "://" not in text and ("/" in text or text.endswith(_ARCHIVES))


def _absolute(text: str, base: Path) -> Path:
    if text.startswith("file://"):
        text = unquote(text.removeprefix("file://"))
    return (base / os.path.expanduser(text)).resolve()
