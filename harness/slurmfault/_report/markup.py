"""Build HTML in which a string is always text."""

import html
from collections.abc import Iterable

from slurmfault._base.text import for_terminal


class Markup(str):
    """What `tag` has made, and so the only kind of string that is not escaped."""


Content = str | None | Iterable["Content"]


def tag(name: str, *content: Content, **attributes: object) -> Markup:
    """An element. A trailing _ on an attribute's name is dropped, as in `class_`."""
    written = "".join(
        f' {key.rstrip("_")}="{_escaped(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{name}{written}>{_joined(content)}</{name}>")


def _joined(content: Content) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Markup) else _escaped(content)
    return "".join(map(_joined, content or ()))


def _escaped(text: str) -> str:
    return html.escape(for_terminal(text))
