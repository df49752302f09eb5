"""Hide the passwords and tokens that URLs carry, in text that someone else may read."""

import re

HIDDEN = "****"

_AFTER_SCHEME = re.compile(r"(?<=://)\S+")
_USER = re.compile(
    # The name goes too, since a token often stands there. A password may have a bare / ? or #,
    # which is the very thing that gets a URL quoted in an error. A port is no password.
    r"""(?:^|(?<=://))(?:[^/:'"]{0,2048}:(?!\d+[/'"]|/)[^@]{0,4096}@|[^/@'"]{1,4096}@)"""
    r"""(?:[^/@'"]{0,256}@)*"""
)
# As conda's channels, Cloudsmith and Gemfury take a token.
_IN_PATH = re.compile(
    r"""(?:(?<=/t/)|(?<=dl\.cloudsmith\.io/)(?!public/|basic/))[^/'"]+"""
    r"""|(?<=\.fury\.io/)[\w-]{16,}(?=/)"""
)
_IN_QUERY = re.compile(
    r"""([?&;][\w.-]{0,40}(?:token|key|secret|pass|pwd|auth|sig|credential)[\w.-]{0,40}=)"""
    r"""[^&#'"`)]+""",
    re.IGNORECASE,
)


def without_credentials(text: str) -> str:
    """Return the text with `****` for each login and token in a URL. The rest stays as it is."""
    return _AFTER_SCHEME.sub(_hidden, text)


def _hidden(match: re.Match[str]) -> str:
    is_ssh = match.string.endswith("ssh://", 0, match.start())

    def hidden(user: re.Match[str]) -> str:
        is_only_a_name = user[0] == "git@" or (is_ssh and not user.start() and ":" not in user[0])
        return user[0] if is_only_a_name else f"{HIDDEN}@"

    url = _USER.sub(hidden, match[0])
    return _IN_QUERY.sub(rf"\1{HIDDEN}", _IN_PATH.sub(HIDDEN, url))
