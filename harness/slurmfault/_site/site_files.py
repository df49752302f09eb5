"""`Site.files`: a site's own files on every host, such as hooks and wrappers."""

import os
import posixpath
from collections.abc import Iterator, Mapping
from pathlib import Path

from slurmfault._base import settings
from slurmfault._base.errors import UsageError
from slurmfault._base.files import read_whole
from slurmfault._base.validate import require_text
from slurmfault._protocol.paths import COMMANDS, MOUNT, SLURM_COMMANDS, VOLUME
from slurmfault._protocol.requests import File
from slurmfault._site import limits

Content = str | os.PathLike[str] | Mapping[str, str]

_LARGEST = 16 << 20
_OF_THE_HARNESS = "the harness needs its own"
_REFUSED = {
    MOUNT: "each test starts with an empty shared filesystem; use the cluster's write_text",
    "/etc/slurm/slurm.conf": "it is written from the site; use Site.from_slurm or config",
    "/etc/slurm/gres.conf": "it is written from each node's Gres",
    "/etc/slurm/slurmdbd.conf": _OF_THE_HARNESS,
    **dict.fromkeys(("/etc/hosts", "/etc/passwd", "/etc/ld.so.preload"), _OF_THE_HARNESS),
    **dict.fromkeys((VOLUME, SLURM_COMMANDS, "/opt/slurmfault"), _OF_THE_HARNESS),
    **dict.fromkeys(("/run/slurmfault", "/proc", "/sys", "/dev"), _OF_THE_HARNESS),
}
_REFUSED |= {
    f"{folder}/{command}": f"a wrapper goes in /usr/local/bin/{command}, and can call that file"
    for folder in ("/usr/bin", "/bin")
    for command in COMMANDS
}


class SiteFiles(Mapping[str, str | Path]):
    """Text, or the local file to read it from, by path. It cannot change, and can be hashed."""

    def __init__(self, given: object) -> None:
        if not isinstance(given, Mapping):
            raise UsageError(f"files must be a dict from paths to their text, not {given!r}.")
        self._contents = {_checked_path(p): _checked_content(p, c) for p, c in given.items()}

    def __getitem__(self, path: str) -> str | Path:
        return self._contents[path]

    def __iter__(self) -> Iterator[str]:
        return iter(self._contents)

    def __len__(self) -> int:
        return len(self._contents)

    def __hash__(self) -> int:
        return hash(frozenset(self.items()))

    def __repr__(self) -> str:
        return repr(self._contents)

    def peek(self, path: str) -> bytes:
        """A file's content, if it can be had now without waiting or using it up."""
        content = self.get(path, "")
        if isinstance(content, Path) and not os.path.isfile(settings.project_root() / content):
            return b""
        return _file(path, content).content

    def read(self) -> dict[str, File]:
        return {path: _file(path, content) for path, content in self.items()}


def _checked_path(path: object) -> str:
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else ""
    if not text.startswith("/") or text.endswith("/") or "\0" in text:
        raise UsageError(
            f"files has {path!r}. Give a file's whole path, such as /etc/slurm/prolog."
        )
    plain = posixpath.normpath("/" + text.lstrip("/"))
    for refused, reason in _REFUSED.items():
        if f"{plain}/".startswith(f"{refused}/"):
            raise UsageError(f"files cannot have {plain}: {reason}.")
    return plain


def _checked_content(path: object, content: object) -> str | Path:
    if isinstance(content, Mapping) and list(content) == ["path"]:  # as TOML has it
        content = Path(str(content["path"]))
    if isinstance(content, os.PathLike):
        require_text(f"The path for files[{path!r}]", os.fspath(content))
        return Path(content)
    if not isinstance(content, str):
        raise UsageError(
            f"files[{path!r}] must be text or a Path, or in TOML {{ path = '...' }}, "
            f"not {content!r}."
        )
    return content


def _file(path: str, content: str | Path) -> File:
    is_program = False
    if isinstance(content, str):
        data = content.encode(errors="surrogateescape")
        limits.require_at_most(f"The size of files[{path!r}] in bytes", len(data), _LARGEST)
    else:
        local = settings.project_root() / content
        try:
            data, is_program = read_whole(local, most_bytes=_LARGEST), os.access(local, os.X_OK)
        except OSError as error:
            raise UsageError(f"Cannot read {local} for {path}: {error.strerror}.") from None
    if (script := data.removeprefix(b"\xef\xbb\xbf")).startswith(b"#!"):
        # As a Windows editor saves it, the kernel would not find the interpreter.
        data, is_program = script.replace(b"\r\n", b"\n"), True
    return File(path, data, 0o755 if is_program else 0o644)
