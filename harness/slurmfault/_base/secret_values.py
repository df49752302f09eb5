"""Keep the values of `--env` out of what other people may read."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any, TypeVar

from slurmfault._base.secrets import without_credentials

_SECRET_NAME = re.compile(
    r"TOKEN(?!S|IZ)|SECRET|PASS(?!ES)|CREDENTIAL|COOKIE|APIKEY|(\b|_)(KEY|AUTH|PIN|PWD?|JWT)(\b|_)",
    re.IGNORECASE,
)
_SMALL_NUMBER = re.compile(r"-?\d{1,6}(\.\d{1,6})?(e-?\d\d?)?|")
# Hiding these would only make a log hard to read: a short value, a number, a word and a path.
_ORDINARY = re.compile(
    r".{0,7}|[\d.e+-]{1,12}|[a-z_-]{1,16}|(\.{0,2}|~)/[\w./-]*|[\w./-]+\.[a-z]{1,6}", re.DOTALL
)
_SHORTEST_HIDDEN = 4

_T = TypeVar("_T")


def is_safe_to_store(name: str, value: str) -> bool:
    """Only a small number is, such as the count of steps that makes a job short."""
    return bool(_SMALL_NUMBER.fullmatch(value)) and not _SECRET_NAME.search(name)


class SecretValues:
    """Those of some variables, as a job or a client may print them."""

    def __init__(self, env: Mapping[str, str]) -> None:
        secret = [
            (name, value)
            for name, value in sorted(env.items(), key=lambda item: -len(item[1]))
            if len(value.strip()) >= _SHORTEST_HIDDEN
            and (_SECRET_NAME.search(name) or not _ORDINARY.fullmatch(value))
        ]
        self._names = [name for name, _ in secret]
        # A report wraps its lines.
        patterns = (r"\s+".join(map(re.escape, value.split())) for _, value in secret)
        self._pattern = re.compile("|".join(f"({each})" for each in patterns) or "(?!)")

    def hidden(self, content: _T) -> _T:
        """A copy with $NAME for each value, and without the credentials in URLs.

        `content` is text, or any nesting of lists, tuples, dicts and dataclasses.
        """
        copy: Any = content
        if isinstance(content, str):
            copy = without_credentials(self._pattern.sub(self._name_of, content))
        elif isinstance(content, dict):
            copy = {key: self.hidden(value) for key, value in content.items()}
        elif isinstance(content, list | tuple):
            copy = getattr(content, "_make", type(content))(map(self.hidden, content))
        elif dataclasses.is_dataclass(content) and not isinstance(content, type):
            copy = dataclasses.replace(content, **self.hidden(vars(content)))
        result: _T = copy
        return result

    def _name_of(self, match: re.Match[str]) -> str:
        return f"${self._names[(match.lastindex or 1) - 1]}"
