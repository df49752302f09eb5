"""Pass pip's index and certificate settings on to uv, which reads only its own."""

import configparser
import os
import sys
from pathlib import Path

from slurmfault._base.errors import UsageError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_UV_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL")
_UV_INDEX_KEYS = {"index", "index-url", "extra-index-url"}
_VARIABLES_BY_PIP_KEY = {
    "client-cert": ("SSL_CLIENT_CERT",),
    "cert": ("SSL_CERT_FILE",),
    "keyring-provider": ("UV_KEYRING_PROVIDER",),
    "proxy": ("HTTP_PROXY", "HTTPS_PROXY"),
    "trusted-host": ("UV_INSECURE_HOST",),
}


class PipSettings:
    """How to run uv for a project in `root`. Where both name an index, uv's own setting wins."""

    def __init__(self, root: Path) -> None:
        self.root = root
        pip = _read_pip_settings()
        # Index URLs may hold passwords, so they travel in variables and not on a command line.
        self.environment = {**os.environ, "UV_PYTHON_DOWNLOADS": "never"}
        self.options = []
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
        if self._uv_indexes:
            return
        if pip.get("no-index", "").lower() in ("1", "true", "yes", "on"):
            self.options.append("--no-index")
        if "index-url" in pip:
            self.environment["UV_DEFAULT_INDEX"] = pip["index-url"]
        if "extra-index-url" in pip:
            self.environment["UV_EXTRA_INDEX_URL"] = pip["extra-index-url"]
            # pip takes the best version on any index, and such a setting was written for pip.
            self.environment.setdefault("UV_INDEX_STRATEGY", "unsafe-best-match")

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
            raise UsageError(f"Cannot read pip's configuration: {error}") from None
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


def _read_uv_indexes(root: Path) -> list[object]:
    found: list[object] = [os.environ[name] for name in _UV_INDEX_VARIABLES if os.environ.get(name)]
    folders = [root, *root.parents]
    homes = [_user_config_directory(), *_system_config_directories(), Path("/etc")]
    files = [folder / name for folder in folders for name in ("uv.toml", "pyproject.toml")]
    files += [home / "uv/uv.toml" for home in homes]
    if "UV_CONFIG_FILE" in os.environ:
        files = [Path(os.environ["UV_CONFIG_FILE"])]
    for path in files:
        try:
            table = tomllib.loads(path.read_text(encoding="utf-8"))
        except (OSError, ValueError):
            continue  # uv reports a broken file itself
        if path.name == "pyproject.toml":
            table = table.get("tool", {}).get("uv", {})
        for section in (table, table.get("pip", {})):
            found += [section[name] for name in sorted(_UV_INDEX_KEYS) if name in section]
    return found


def _user_config_directory() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _system_config_directories() -> list[Path]:
    return [Path(name) for name in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]
