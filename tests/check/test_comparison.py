"""Results that are not identical, with no cluster."""

import shlex

import pytest

from slurmfault._trials.comparison import Tolerance
from slurmfault._trials.expectation import Expectation
from slurmfault._trials.run import File, Run


def file_of(text):
    lines = text.splitlines()
    return File(text, str(sorted(lines)), text, len(text), text, len(lines))


def run_of(files):
    return Run(results={f"/{name}": file_of(text) for name, text in files.items()})


def run_with(text):
    return Run(results={"/answer": file_of(text)})


def expecting(text, tolerance=0, ignore=()):
    return Expectation(run_with(text), run_with(text), Tolerance(tolerance, ignore))


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        ("sum 0.9307289932291\n", "sum 0.930728993229\n"),
        ('{"loss": 1.00001e-3}', '{"loss": 1e-3}'),
        ("E = -1.0000001D+02.", "E = -1.0000002D+02."),
        ("made 2031-01-02T03:04:05.6, 7\n", "made 2031-01-04T23:00:00.1, 7\n"),
        ("Fri Dec 25 21:30:30 UTC 2026\n1.000001", "Sun Jan  3 01:00:00 UTC 2027\n1.0"),
    ],
)
def test_the_suggested_options_accept_rounding_and_dates_and_nothing_else(found, expected):
    words = shlex.split(expecting(expected).suggestion(run_with(found)).partition(" add ")[2])
    options = dict(word.split("=", 1) for word in words)

    lenient = expecting(
        expected,
        tolerance=float(options.get("--tolerance", 0)),
        ignore=[options["--ignore"]] if "--ignore" in options else [],
    )

    assert not lenient.differences(run_with(found))
    assert lenient.differences(run_with(found.rstrip() + " 8\n"))


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        ("1000001", "1000000"),
        ("0.5", "0.6"),
        ("nan", "1.0"),
        ("1e-12", "5e-12"),
        ("1.0\n2.0", "1.0"),
    ],
)
def test_a_real_difference_is_not_rounding(found, expected):
    assert not expecting(expected).suggestion(run_with(found))
    assert expecting(expected, tolerance=1e-3).differences(run_with(found))


def test_ignored_lines_are_left_out_but_some_must_stay():
    assert not expecting("host a\n1", ignore=["^host"]).differences(run_with("host b\nhost c\n1"))
    assert not expecting("host a", ignore=["^host"]).is_whole


PARTS = [{f"{run}{n}": "PASS" for n in range(3)} for run in "ab"]
FRAMES = [{"final": "24", "frames": f"\0{date}" + "x" * 100} for date in "12"]
REPORTS = [{"report": f"{date}\n42\n"} for date in ("9.5", "9.7")]
DATED = [{f"{date}.txt": f"{date}\n42\n"} for date in "12"]


@pytest.mark.parametrize(
    ("clean", "files", "difference"),
    [
        (PARTS, {"x": "PASS", "y": "PASS", "z": "PASS"}, ""),
        (PARTS, {"x": "PASS", "y": "PASS"}, "no result has the content of"),
        (PARTS, dict.fromkeys("wxyz", "PASS"), "/z is more than a clean run leaves"),
        ([{"a": "1"}] * 2, {"a": "1", "a.tmp": "1"}, "/a.tmp is more than"),
        ([{"a": "1", "b": "1"}] * 2, {"a": "1"}, "/b is missing"),
        (FRAMES, {"final": "24", "frames": "\0" + "x" * 104}, ""),
        (FRAMES, {"final": "25", "frames": "\0" + "x" * 101}, "/final has '25' on line 1"),
        (FRAMES, {"final": "24", "frames": "\0" + "x" * 109}, "110 bytes, where both clean runs"),
        (REPORTS, {"report": "10.25\n42\n"}, ""),
        (REPORTS, {"report": "9.9\n"}, "/report has 1 lines, where both clean runs have 2"),
        (DATED, {"3.txt": "3\n42\n"}, ""),
        (DATED, {"3.txt": "3\n"}, "has not its usual length"),
        (DATED, {"3.txt": "3\n42\n", "4.txt": "4\n42\n"}, "2 results vary from run to run"),
        ([{"a": "1\n2\n3\n"}, {"a": "2\n1\n3\n"}], {"a": "3\n2\n1\n"}, ""),
        ([{"a": "1\n2\n"}] * 2, {"a": "2\n1\n"}, "/a has '2' on line 1"),
    ],
)
def test_results_are_compared_whole_and_each_by_itself(clean, files, difference):
    found = Expectation(*map(run_of, clean)).differences(run_of(files))

    assert [difference in each.text for each in found] == ([True] if difference else [])


def test_only_what_varies_is_in_doubt():
    assert Expectation(*map(run_of, PARTS)).is_whole
    assert "/frames, so that result cannot be compared, although the others can" in (
        Expectation(*map(run_of, FRAMES)).doubt()
    )
