"""The reader of shell scripts that `check` and `diagnose --script` share."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slurmfault._script import shell


def commands(text):
    return [c.argv for script in shell.parse_with_embedded(text) for c in script.commands]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("n=$((1<<k))\nhostname", [["hostname"]]),
        ('echo "run #1"; module load cuda', [["echo", "run #1"], ["module", "load", "cuda"]]),
        ("cp $A/$b/c 'd e' f\\ g", [["cp", "$A/$b/c", "d e", "f g"]]),
        ("A=1 srun a > log b 2>&1", [["srun", "a", "b"]]),
        ('echo "d\u00e9\n\U0001f600" x', [["echo", "d\u00e9\n\U0001f600", "x"]]),
        ("cat <<EOF\nrm a\nEOF\nls", [["cat"], ["ls"]]),
        ("sbatch <<EOF\nml a\nEOF", [["sbatch"], ["ml", "a"]]),
        ("sbatch --wrap 'ml a'", [["sbatch", "--wrap", "ml a"], ["ml", "a"]]),
        ("bash -lc 'cd /a'", [["bash", "-lc", "cd /a"], ["cd", "/a"]]),
    ],
)
def test_commands_are_split_as_bash_splits_them(text, expected):
    assert commands(text) == expected


def test_a_test_in_brackets_ends_at_its_own_bracket():
    text = 'if [ -z "$A" ] || [ $# -lt 2 ]\nthen\n exit\nfi\nml a\nif [ $B -lt 1 ]\nthen :\nfi\n'
    assert ["ml", "a"] in commands(text)


def test_a_variable_ends_at_its_closing_quote():
    ((_, word),) = commands('cd "$A"b/${C:-d}/$E')
    assert shell.expand(word, {"A": "/a"}) == "/ab/d/${E}"


def test_the_rest_of_a_script_is_read_despite_a_syntax_error():
    assert ["ml", "a"] in commands("fi )\nml a\n")


def test_deep_nesting_is_read():
    assert len(commands(" && ".join(["true"] * 5000))) == 5000


PIECES = ["$(", ")", "${", "}", '"', "'", "`", "<<E\n", "\nE\n", "\\\n", "{1", "eval ", "a=", "[ "]


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(st.text(max_size=4) | st.sampled_from(PIECES), max_size=30).map("".join))
def test_no_text_crashes_it(text):
    for command in shell.parse(text).commands:
        assert 1 <= command.words[0].line <= command.last_line <= text.count("\n") + 1
