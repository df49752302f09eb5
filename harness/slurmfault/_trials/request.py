"""What is to be checked."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from slurmfault._base.errors import UsageError
from slurmfault._base.files import read_whole
from slurmfault._base.validate import require_seconds, require_text
from slurmfault._script import shell
from slurmfault._script.sbatch import LARGEST_SCRIPT
from slurmfault._site import defaults
from slurmfault._site.site import Site, with_software
from slurmfault._trials.comparison import Tolerance

StrPath = str | os.PathLike[str]

_MOST_PATHS_TRIED = 1000


@dataclass(frozen=True, kw_only=True)
class Request:
    command: Sequence[str]
    """Submits the job, from `folder`."""
    folder: Path
    results: Sequence[str] = ()
    progress: str | None = None
    until: str | None = None
    verify: str | None = None
    tolerance: float = 0
    ignore: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    pip: Sequence[str] = ()
    conda: Sequence[str] = ()
    apt: Sequence[str] = ()
    base_image: str | None = None
    data: Mapping[str, str] = field(default_factory=dict)
    """Paths that the job only reads, each with its file or folder here, or "" for the same path."""
    paths: Mapping[str, str] = field(default_factory=dict)
    """Site paths, each with the part of `folder` that it stands for, or "" for an empty folder."""
    stand_ins: Mapping[str, str] = field(default_factory=dict)
    """Programs, by name or path, each with the shell command that runs in its place."""
    exclude: Sequence[str] = ()
    timeout: float = 600

    def __post_init__(self) -> None:
        for name in ("command", "results", "exclude", "ignore", "pip", "conda", "apt"):
            if isinstance(words := getattr(self, name), str):
                raise UsageError(f"{name} must be a list, such as [{words!r}].")
        for text in (*self.command[:1], *self.results, *self.exclude):
            require_text("A command, result or pattern", text)
        require_seconds("timeout", self.timeout)
        if not os.path.isdir(self.folder):
            raise UsageError(f"{self.folder} is not a folder.")
        if self.verify is not None:
            require_text("verify", self.verify)
        for name in self.env:
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                raise UsageError(f"{name!r} cannot be the name of a variable.")
        for name, command in self.stand_ins.items():
            if not re.fullmatch(r"[\w.+@~/-]*\w", name):
                raise UsageError(f"{name!r} cannot be the name or the path of a program.")
            require_text(f"The stand-in for {name}", command)
        for path, part in self.paths.items():
            if not path.startswith(("/", "~/")) or not path.strip("/~."):
                raise UsageError(f"Cannot map {path!r}. Give an absolute path, as /scratch/me.")
            inside = Path(os.path.realpath(self.folder / part))
            if not (os.path.exists(inside) and inside.is_relative_to(self.folder.resolve())):
                raise UsageError(f"Cannot map {path} to {part!r}, which is not in {self.folder}.")
        for path in self.data:
            if not path.strip("/~.") or ".." in path.split("/"):
                raise UsageError(f"Cannot put data at {path!r}. Give a path such as /data/images.")
            if not os.path.exists(self.source_of(path)):
                raise UsageError(
                    f"There is no {self.source_of(path)}. Say where this machine has the data: "
                    f"--data {shlex.quote(f'{path}=LOCAL')}"
                )
        if type(self.tolerance) not in (int, float) or not 0 <= self.tolerance < 1:
            raise UsageError(
                f"tolerance must be a fraction below 1, such as 1e-6, not {self.tolerance!r}."
            )
        for name in ("progress", "until"):
            if (pattern := getattr(self, name)) is not None:
                _require_pattern(name, pattern)
        for pattern in self.ignore:
            _require_pattern("ignore", pattern)

    def source_of(self, path: str) -> Path:
        """Where this machine has the data for one of the job's paths."""
        return self.folder / os.path.expanduser(self.data[path] or path)

    def software_on(self, site: Site | None) -> Site:
        """That site, or else the default one, with the software that this asks for."""
        if not isinstance(site, Site | None):
            raise UsageError(f"site must be a Site, such as Site.from_slurm(FILE), not {site!r}.")
        return with_software(
            site or defaults.site(), self.pip, self.conda, self.apt, self.base_image
        )

    @property
    def allowed(self) -> Tolerance:
        return Tolerance(self.tolerance, self.ignore)

    @property
    def title(self) -> str:
        is_plain = len(self.command) == 2 and self.command[0] == "sbatch"
        return self.command[1] if is_plain else shlex.join(self.command)


def _require_pattern(name: str, pattern: str) -> None:
    require_text(name, pattern)
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise UsageError(f"{name} {pattern!r} is no regular expression: {error}.") from None


def submission_of(job: StrPath | Sequence[str], folder: StrPath | None) -> tuple[list[str], Path]:
    """The command that submits a script or is given as words, and the folder that it runs in."""
    if isinstance(job, str | os.PathLike):
        return _submission_of_script(job, folder)
    if not (command := list(job)):
        raise UsageError("Give a batch script, or a command that submits one.")
    return command, Path(os.path.abspath(folder or "."))


def _submission_of_script(script: StrPath, folder: StrPath | None) -> tuple[list[str], Path]:
    path = Path(os.path.abspath(script))
    try:
        text = os.fsdecode(read_whole(path, most_bytes=LARGEST_SCRIPT))
    except OSError as error:
        raise UsageError(
            f"Cannot read {script}: {error.strerror}. Give a batch script, or a command after --."
        ) from None
    root = Path(os.path.abspath(folder)) if folder else _submitted_from(path, text)
    if not path.is_relative_to(root):
        raise UsageError(f"{script} is not in {root}.")
    name = str(path.relative_to(root))
    return ["sbatch", f"./{name}" if name.startswith("-") else name], root


def _submitted_from(script: Path, text: str) -> Path:
    """The script's folder, unless it names the current one, or files found only from there."""
    here = Path.cwd()
    code = shell.without_comment_lines(text)
    found = re.findall(r"(?<![\w/.-])[\w./-]{0,1000}\w\.\w+", code)
    paths = [*dict.fromkeys(found)][:_MOST_PATHS_TRIED]
    # Of /home/me/project/src/train.py, this machine may have src/train.py.
    names = [path.split("/", depth)[-1] for path in paths if ".." not in path for depth in range(9)]
    names = [name for name in names if not name.startswith("/")]
    is_from_here = any(
        os.path.isfile(here / name) and not os.path.exists(script.parent / name) for name in names
    )
    # Not the user's home, whose name is in most of their paths.
    is_named = here != Path.home() and re.search(rf"\w/{re.escape(here.name)}(?![\w.-])", text)
    return here if script.is_relative_to(here) and (is_from_here or is_named) else script.parent
