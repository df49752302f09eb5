"""`slurmfault list`, and the index of the scenarios."""

import ast
import json
from pathlib import Path

import pytest

from slurmfault import diagnose
from slurmfault._cli import main
from slurmfault._cli._scenarios import GROUPS, by_name

ROOT = Path(__file__).parents[2]


def listed(capsys, *words):
    assert main(["list", "--json", *words]) == 0
    return {entry["name"]: entry for entry in json.loads(capsys.readouterr().out)["scenarios"]}


def test_every_readme_names_its_folder_and_ends_in_a_group():
    for name, scenario in by_name().items():
        assert scenario.readme.startswith(f"# {name}: ")
        assert scenario.group in GROUPS, (
            f"End scenarios/{name}/README.md with '**Group.** NAME', one of {', '.join(GROUPS)}"
        )


def test_every_case_has_a_reproduction_and_a_mitigation():
    for scenario in by_name().values():
        for name, case in scenario.cases.items():
            for role in ("@scenario.reproduces", "@scenario.mitigation"):
                assert role in ast.unparse(case), f"{scenario.name} {name} has no {role}"


def test_each_scenario_is_listed_under_its_groups_heading(capsys):
    assert main(["list"]) == 0

    sections = capsys.readouterr().out.split("\n\n")
    (files,) = (text for text in sections if text.startswith("Files and filesystems (files)\n"))
    assert "\n  stale_nfs_handle " in files
    assert "oom_kill" not in files


@pytest.mark.parametrize(
    "words", [["STALE", "handle"], ["stale-file-handle"], ["Stale file\nhandle"], ["stale_nfs"]]
)
def test_search_ignores_case_and_separators(capsys, words):
    found = listed(capsys, *words)

    assert found["stale_nfs_handle"]["group"] == "files"
    assert found["stale_nfs_handle"]["signatures"] == ["stale-file-handle"]
    assert "oom_kill" not in found


def test_a_group_narrows_a_search(capsys):
    assert "julia_precompile" in listed(capsys, "stale")
    assert "julia_precompile" not in listed(capsys, "stale", "--group=files")


def test_a_search_without_a_result_says_what_to_try(capsys):
    assert main(["list", "stale", "[zebra"]) == 0

    printed = capsys.readouterr()
    assert printed.out == ""
    assert "No scenario mentions 'stale [zebra'" in printed.err


def test_reproduce_refuses_a_case_that_the_scenario_lacks(capsys):
    assert main(["reproduce", "oom_kill", "java"]) == 2
    assert "has no cases" in capsys.readouterr().err


def test_reproduce_suggests_the_case_that_was_meant(capsys):
    assert main(["reproduce", "submission_refused", "partiton"]) == 2
    assert "'partition'" in capsys.readouterr().err


@pytest.mark.engine
def test_the_command_that_diagnose_gives_shows_that_failure_and_its_fix(capsys):
    (finding,) = diagnose(text="sbatch: error: invalid partition specified: gpu").findings

    assert main([*finding.reproduce.split()[1:], "--json"]) == 0

    failure, fix = json.loads(capsys.readouterr().out)["tests"]
    assert "invalid partition specified" in failure["commands"][0]["stderr"]
    assert (fix["role"], fix["jobs"][0]["state"]) == ("mitigation", "COMPLETED")
    assert "::TestPartition::" in fix["test"]
