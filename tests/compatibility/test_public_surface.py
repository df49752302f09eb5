"""Whatever a release offered is still offered. Adding to it needs no change here.

released/*.txt list what the releases so far have offered. When a release is made, this brings
them up to date: SLURMFAULT_RECORD_SURFACE=1 pytest tests/compatibility
"""

import dataclasses
import inspect
import json
import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import slurmfault
from slurmfault import _cli, _signatures
from slurmfault._plugin import fakefs

RELEASED = Path(__file__).with_name("released")
JOBS = Path(__file__).parents[1] / "check/jobs"
PYTHON_MODULES = [
    "slurmfault",
    *(f"slurmfault.{name}" for name in ("faults", "scenario", "strategies", "when")),
    *(f"slurmfault.mitigations.{name}" for name in slurmfault.mitigations.__all__),
]


def assert_still_offered(name, offered):
    record = RELEASED / f"{name}.txt"
    offered = set(offered)
    released = set(record.read_text().splitlines() if record.exists() else ())
    if os.environ.get("SLURMFAULT_RECORD_SURFACE"):
        record.write_text("".join(f"{line}\n" for line in sorted(released | offered)))
    assert record.exists()
    assert sorted(released - offered) == []


def run(*words, **options):
    command = [sys.executable, "-m", *words]
    return subprocess.run(command, capture_output=True, text=True, **options).stdout


def calls_of(name, function):
    """One line for each argument, and one with those that a call cannot leave out."""
    required = []
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        how = "by keyword" if each.kind == each.KEYWORD_ONLY else f"at {place}"
        is_plain = isinstance(each.default, str | int | float | tuple | None)
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind)
        yield f"{name}({stars or each.name}) {how}" + f" = {each.default!r}" * is_plain
        if each.default is each.empty and not stars:
            required.append(each.name)
    yield f"{name} requires ({', '.join(required)})"


def surface_of(name, value):
    yield name
    if inspect.isfunction(value):
        yield from calls_of(name, value)
    elif inspect.isclass(value) and issubclass(value, Exception):
        yield from (f"{name} is a {base.__name__}" for base in value.__mro__[1:])
    elif inspect.isclass(value):
        is_made_by_users = value.__name__ in ("Audit", "Check", "Cluster", "Result", "Site")
        if is_made_by_users or issubclass(value, slurmfault.faults.Fault):
            yield from calls_of(name, value)
        fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
        for member in {*dir(value), *(field.name for field in fields)}:
            if not member.startswith("_") or member in ("__enter__", "__iter__"):
                yield from surface_of(f"{name}.{member}", getattr(value, member, None))


def key_paths(name, value):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{name}.{key}"
            yield from key_paths(f"{name}.{key}", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from key_paths(f"{name}[]", inner)


def test_python_names_and_arguments():
    modules = list(map(import_module, PYTHON_MODULES))
    offered = [
        line
        for module in modules
        for name in module.__all__
        for line in surface_of(f"{module.__name__}.{name}", getattr(module, name))
    ]
    offered += surface_of("fault_fs", fakefs.FaultFs)
    offered += surface_of("fault_fs.inject()", fakefs.FakeInjection)
    assert_still_offered("python", offered)


def test_commands_and_flags():
    offered = [
        f"{command} {flag}"
        for command in _cli.COMMANDS
        for flag in re.findall(
            r"(?:^  |, )(--?[a-z][\w-]*)", run("slurmfault", command, "-h"), re.M
        )
    ]
    assert_still_offered("commands", offered)


def test_pytest_options_marks_and_fixtures(tmp_path):
    offered = re.findall(r"--slurmfault-\w+", run("pytest", "--help", cwd=tmp_path))
    offered += re.findall(
        r"mark\.(?:slurmfault_|third_)\w+", run("pytest", "--markers", cwd=tmp_path)
    )
    offered += re.findall(r"^fault_\w+", run("pytest", "--fixtures", cwd=tmp_path), re.M)
    assert_still_offered("pytest", offered)


def test_signature_ids():
    assert_still_offered("signatures", _signatures.signature_ids())


def test_scenario_names():
    listed = json.loads(run("slurmfault", "list", "--json"))
    assert_still_offered("scenarios", (scenario["name"] for scenario in listed["scenarios"]))


@pytest.mark.engine
@pytest.mark.parametrize(
    "command",
    [
        "list",
        "diagnose job.log",
        "site slurm.conf",
        "audit --result out --faults no-accounting -- srun touch out",
        "status",
        "doctor",
        "reproduce stripped_path",
        "check job.sh --result answer.txt --faults oom",
    ],
)
def test_json_keys(command, tmp_path, request):
    name = command.split()[0]
    if name == "status":
        request.getfixturevalue("fault_cluster")
    (tmp_path / "job.log").write_text("/bin/sh: 1: python: Argument list too long\n")
    (tmp_path / "job.sh").write_bytes((JOBS / "shell/no_checkpoint.sbatch").read_bytes())
    (tmp_path / "slurm.conf").write_text("NodeName=n[1-9] CPUs=4\nPartitionName=p Nodes=ALL\n")
    report = json.loads(run("slurmfault", name, "--json", *command.split()[1:], cwd=tmp_path))
    assert_still_offered(f"json-{name}", key_paths(name, report))
