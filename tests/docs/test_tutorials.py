"""The tutorials run as they are written, and print what they show."""

import doctest
import itertools
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

CHECKOUT = Path(__file__).parents[2]
TUTORIALS = [CHECKOUT / "docs/quickstart.md", *sorted(CHECKOUT.glob("docs/tutorial-*.md"))]
# The tests of packages cover the first, and the others are how these tests are run.
NOT_RUN_HERE = re.compile(r"pip install path/to/slurmfault|make (scenarios|test)\b")
ON_THE_CLUSTER = re.compile(r"^slurmfault (shell|inject|put|get|down)\b")


def blocks(page):
    """Each with its language, and the file that the paragraph above ends by naming."""
    above = ""
    for token in MarkdownIt().parse(page.read_text()):
        if token.type == "inline":
            above = token.content
        elif token.type == "fence":
            named = re.search(r"`([\w.]+)`:$", above)
            yield token.info, named and named[1], token.content
            above = ""


def commands(text):
    return [part.partition("\n")[::2] for part in re.split(r"(?m)^\$ ", text)[1:]]


def run(command, folder):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = {**os.environ, "PATH": path, "PYTEST_ADDOPTS": "", "COLUMNS": "100"}
    return subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, text=True)


def is_shown(shown, printed):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.OutputChecker().check_output(shown, printed, flags)


@pytest.mark.engine
@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_a_tutorial_does_what_it_says(page, tmp_path, request):
    cluster = ""
    for language, file, text in blocks(page):
        if file:
            (tmp_path / file).write_text(text)
        elif language != "console":
            assert all(map(NOT_RUN_HERE.match, text.splitlines()))
        for command, shown in commands(text) if language == "console" else ():
            # Other tests have clusters too, which a reader has not.
            done = run(ON_THE_CLUSTER.sub(rf"\g<0> --cluster {cluster}", command), tmp_path)
            if started := re.search(r"(\S+) is up,", done.stdout):
                cluster = started[1]
                request.addfinalizer(lambda c=cluster: run(f"slurmfault down --cluster {c}", "/"))
            assert is_shown(shown, done.stdout), f"$ {command}\n{done.stdout}{done.stderr}"
            assert done.returncode in ((0, 1) if shown else (0,)), done.stderr


def test_the_readme_shows_only_what_a_tutorial_runs():
    taught = [text for page in TUTORIALS for _, _, text in blocks(page)]
    run_there = dict(itertools.chain.from_iterable(map(commands, reversed(taught))))
    for language, _, text in blocks(CHECKOUT / "README.md"):
        if language == "console":
            for command, shown in commands(text):
                assert is_shown(shown, run_there[command]), command
        else:
            assert text in taught or all(map(NOT_RUN_HERE.match, text.splitlines())), text
