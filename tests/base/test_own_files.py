"""A report replaces only an earlier one of its own kind."""

import os
from pathlib import Path

import pytest

from slurmfault import UsageError
from slurmfault._cli import main
from slurmfault._report import page

MINE = {"test_mine.py": "def test_a(): pass\n", "index.html": "<!doctype html>\n<p>mine"}


def write_page(title, path):
    page.write(page.Page(title=title, columns=("a", "b", "c"), cases=[]), path)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name, text in {**MINE, "job.sh": "#!/bin/sh\ntrue\n"}.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "link.html").symlink_to("index.html")
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    assert {name: (tmp_path / name).read_text() for name in MINE} == MINE


@pytest.mark.parametrize("name", [*MINE, "link.html"])
@pytest.mark.parametrize("command", ["check", "audit"])
def test_html_refuses_a_file_of_the_users(folder, capsys, command, name):
    assert main([command, "--html", name, "job.sh"]) == 2
    assert f"{name} exists, and is no page" in capsys.readouterr().err


def test_pytest_refuses_a_test_that_was_taken_for_the_pages_name(pytester):
    test = pytester.makepyfile(test_mine=MINE["test_mine.py"])
    before = test.read_text()

    result = pytester.runpytest("--slurmfault-html", "test_mine.py")

    assert (result.ret, test.read_text()) == (pytest.ExitCode.USAGE_ERROR, before)


def test_a_file_that_appeared_during_the_run_is_kept(folder):
    with pytest.raises(UsageError, match="is no page"):
        write_page("late", folder / "index.html")


def test_a_page_replaces_an_empty_file_and_an_earlier_page(tmp_path):
    (path := tmp_path / "page").touch()

    write_page("first title", path)
    write_page("second title", path)
    write_page("unwanted", Path(os.devnull))

    assert "second title" in path.read_text()
    assert "first title" not in path.read_text()
