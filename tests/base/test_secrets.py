"""Credentials in URLs are hidden, and nothing else is."""

import logging
import sys

import pytest

from slurmfault import UsageError
from slurmfault._base import progress
from slurmfault._base.secrets import without_credentials


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("at https://bob:pw@host/simple.", "at https://****@host/simple."),
        ("git+https://ghp_abc@host/a.git@v1", "git+https://****@host/a.git@v1"),
        ("https://abc:x-oauth-basic@host/a", "https://****@host/a"),
        ("https://bob@corp.org:p@ss@host:8/a", "https://****@host:8/a"),
        ("https://bob:a/b#c?d'e@host/a", "https://****@host/a"),
        ("ssh://bob:pw@host", "ssh://****@host"),
        ("https://bob:1234@host/a", "https://****@host/a"),
        ("['http://a:b@one/c::x','http://c:d@two']", "['http://****@one/c::x','http://****@two']"),
        ("http://one/a,http://c:d@two/b", "http://one/a,http://****@two/b"),
        ("https://host/t/ab-12/lab/noarch", "https://host/t/****/lab/noarch"),
        ("https://dl.cloudsmith.io/abc/lab/x", "https://dl.cloudsmith.io/****/lab/x"),
        ("https://host/a?v=1&private_token=abc", "https://host/a?v=1&private_token=****"),
        ("(https://host/a?X-Amz-Signature=f0)", "(https://host/a?X-Amz-Signature=****)"),
    ],
)
def test_a_credential_is_hidden(text, shown):
    assert without_credentials(text) == shown
    assert without_credentials(shown) == shown


@pytest.mark.parametrize(
    "text",
    [
        "git+ssh://git@host/a.git@v1",
        "ssh://someone@host:22",
        "git+https://host:8443/a.git@v1",
        "tool @ https://host/a.whl#sha256=f0",
        "see https://host, or write to me@host",
        "docker://ubuntu/tools@sha256:f0",
        "file:///tmp/a@b",
        "cp /t/a b",
    ],
)
def test_other_text_stays(text):
    assert without_credentials(text) == text


def test_no_error_progress_line_or_log_has_one(caplog, capsys):
    url = "https://bob:hunter2@host/simple"

    with caplog.at_level(logging.DEBUG, "slurmfault"), progress.task(f"reading {url}") as task:
        task.run([sys.executable, "-c", f"print({url!r})"])

    for text in (str(UsageError(url)), task.detail, caplog.text, capsys.readouterr().err):
        assert "https://****@host/simple" in text
        assert "hunter2" not in text
