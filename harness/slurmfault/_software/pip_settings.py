"""Pass pip's index and certificate settings on to uv, which reads only its own."""

import configparser
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from slurmfault._base import toml
from slurmfault._base.errors import UsageError
from slurmfault._base.secrets import without_credentials
from slurmfault._software.requirements import Requirements
from slurmfault._software.sources import Table

_DEFAULT_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL")
_UV_INDEX_VARIABLES = (*_DEFAULT_VARIABLES, "UV_INDEX", "UV_EXTRA_INDEX_URL")
# A shorter value is no token, and would be found in other words.
_SHORTEST_SECRET = 8
_VARIABLES_BY_PIP_KEY = {
    "client-cert": ("SSL_CLIENT_CERT",),
    "cert": ("SSL_CERT_FILE",),
    "keyring-provider": ("UV_KEYRING_PROVIDER",),
    "proxy": ("HTTP_PROXY", "HTTPS_PROXY"),
    "trusted-host": ("UV_INSECURE_HOST",),
}


class PipSettings:
    """How to run uv for a project in `root`, with the `indexes` that the user's projects declare.

    Every index that any setting names is asked. Of the default ones, which stand in for PyPI, that
    of the requirements wins, then uv's, a project's, and pip's.
    """

    def __init__(
        self, root: Path, indexes: Sequence[Table] = (), wanted: Requirements | None = None
    ) -> None:
        self.root = root
        self._wanted = wanted or Requirements()
        pip = _read_pip_settings()
        # Index URLs may hold passwords, so they travel in variables and not on a command line.
        # A URL that uv had broken over two lines would not be recognized in its output.
        self.environment = {**os.environ, "UV_PYTHON_DOWNLOADS": "never", "UV_NO_WRAP": "1"}
        self.options: list[str] = []
        for name, variables in _VARIABLES_BY_PIP_KEY.items():
            if name in pip:
                self.environment |= dict.fromkeys(variables, os.path.expanduser(pip[name]))
        if pip.get("keyring-provider") in ("auto", "import"):
            del self.environment["UV_KEYRING_PROVIDER"]  # uv knows neither
        if timeout := pip.get("timeout") or pip.get("default-timeout"):
            self.environment.setdefault("UV_HTTP_TIMEOUT", timeout.partition(".")[0])
        if links := _usable_links(pip.get("find-links", "")):
            self.environment.setdefault("UV_FIND_LINKS", ",".join(links))

        self._uv_indexes = _read_uv_indexes(root)
        self._add_indexes([each for each in indexes if each not in self._uv_indexes], pip)

    def _add_indexes(self, of_projects: list[Table], pip: dict[str, str]) -> None:
        asked = [each for each in (*self._uv_indexes, *of_projects) if not each.get("explicit")]
        has_default = any(each.get("default") for each in self._uv_indexes)
        for index in (each for each in of_projects if not each.get("explicit")):
            named = f"{index['name']}={index['url']}" if "name" in index else index["url"]
            if index.get("format") == "flat":
                self._append("UV_FIND_LINKS", index["url"], separator=",")
            elif index.get("default") and not has_default:
                self.environment["UV_DEFAULT_INDEX"], has_default = named, True
            else:
                self._append("UV_INDEX", named)
        is_offline = pip.get("no-index", "").lower() in ("1", "true", "yes", "on")
        if is_offline and not (self._uv_indexes or of_projects):
            self.options.append("--no-index")
        if "index-url" in pip and not has_default:
            self.environment["UV_DEFAULT_INDEX"] = pip["index-url"]
        if "extra-index-url" in pip:
            self._append("UV_EXTRA_INDEX_URL", pip["extra-index-url"])
            # pip takes the best version on any index. A name on one of uv's must come from there.
            if not asked:
                self.environment.setdefault("UV_INDEX_STRATEGY", "unsafe-best-match")
        if url := self._wanted.index_url:
            self.environment.pop("UV_INDEX_URL", None)
            self.environment["UV_DEFAULT_INDEX"] = url

    def _append(self, variable: str, value: str, separator: str = " ") -> None:
        self.environment[variable] = separator.join(
            filter(None, [self.environment.get(variable), value])
        )

    def hide(self, text: str) -> str:
        """Take the credentials out of what uv has printed or recorded."""
        for name, value in self._wanted.variables.items():
            if len(value) >= _SHORTEST_SECRET and "://" not in value:
                text = text.replace(value, f"${{{name}}}")
        return without_credentials(text)

    @property
    def sources(self) -> object:
        """The settings that decide where packages come from, for a cache key."""
        variables = (*_UV_INDEX_VARIABLES, "UV_FIND_LINKS", "UV_EXCLUDE_NEWER")
        return [self._uv_indexes, self.options, [self.environment.get(name) for name in variables]]


def _read_pip_settings() -> dict[str, str]:
    parser = configparser.RawConfigParser()
    named = os.environ.get("PIP_CONFIG_FILE")
    if named != os.devnull:
        files = [directory / "pip/pip.conf" for directory in _system_config_directories()]
        files.append(Path("/etc/pip.conf"))
        if not (named and os.path.exists(named)):
            files += [Path.home() / ".pip/pip.conf", _user_config_directory() / "pip/pip.conf"]
        files += [Path(sys.prefix, "pip.conf"), *([Path(named)] if named else [])]
        try:
            parser.read(files)
        except (configparser.Error, UnicodeDecodeError) as error:
            # It quotes the line at fault, which may hold a password.
            where = " ".join(re.sub(r"""(?m)(?<=\]): ['"].*|^['"].*""", "", str(error)).split())
            raise UsageError(f"Cannot read pip's configuration: {where}") from None
    sections = [name for name in ("global", "install") if parser.has_section(name)]
    found = [item for section in sections for item in parser.items(section)]
    found += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {
        name.lower().replace("_", "-"): " ".join(value.splitlines()).strip()
        for name, value in found
        if value
    }


def _usable_links(text: str) -> list[str]:
    # pip ignores a directory that is missing, while uv stops.
    links = [os.path.expanduser(link) for link in text.split()]
    return [link for link in links if "://" in link or os.path.exists(link)]


def _read_uv_indexes(root: Path) -> list[Table]:
    """Those that uv finds by itself, each as an entry of [[tool.uv.index]]."""
    found: list[Table] = [
        {"url": os.environ[name], "default": name in _DEFAULT_VARIABLES}
        for name in _UV_INDEX_VARIABLES
        if os.environ.get(name)
    ]
    folders = [root, *root.parents]
    homes = [_user_config_directory(), *_system_config_directories(), Path("/etc")]
    files = [folder / name for folder in folders for name in ("uv.toml", "pyproject.toml")]
    files += [home / "uv/uv.toml" for home in homes]
    if "UV_CONFIG_FILE" in os.environ:
        files = [Path(os.environ["UV_CONFIG_FILE"])]
    is_project_read = False
    for path in files:
        try:
            table = toml.loads(path.read_text(encoding="utf-8"))
            if path.name == "pyproject.toml":
                table = table["tool"]["uv"]
            if path.parent in folders:  # of these, uv reads only the nearest
                if is_project_read:
                    continue
                is_project_read = True
            for section in (table, table.get("pip", {})):
                found += map(dict, section.get("index", []))
                found += ({"url": url} for url in section.get("extra-index-url", []))
                if "index-url" in section:
                    found.append({"url": section["index-url"], "default": True})
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            continue  # uv reports a broken file itself
    return found


def _user_config_directory() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _system_config_directories() -> list[Path]:
    return [Path(name) for name in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]
