"""Build HTML in which a string is always text."""

from collections.abc import Iterable

from markupsafe import Markup, escape

from slurmfault._base.text import for_terminal

Content = str | None | Iterable["Content"]


def tag(name: str, *content: Content, **attributes: object) -> Markup:
    """Return an element. A trailing _ on an attribute's name is dropped, as in `class_`."""
    written = Markup().join(
        Markup(' {}="{}"').format(key.rstrip("_"), _joined(str(value)))
        for key, value in attributes.items()
        if value is not None
    )
    return Markup("<{0}{1}>{2}</{0}>").format(name, written, _joined(content))


def _joined(content: Content) -> Markup:
    if isinstance(content, str):
        return content if isinstance(content, Markup) else escape(for_terminal(content))
    return Markup().join(map(_joined, content or ()))
