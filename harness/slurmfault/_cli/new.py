"""`slurmfault new`: a scenario of the project's own, which runs as it stands."""

import argparse
import re
from pathlib import Path

from slurmfault._base.errors import UsageError
from slurmfault._base.files import read_whole
from slurmfault._base.text import decode
from slurmfault._cli import _scenarios
from slurmfault._cli.site import table_of
from slurmfault._fitting import directives, resources
from slurmfault._fitting.sbatch_wrapper import fewer_nodes
from slurmfault._script import sbatch
from slurmfault._site.site import Site

_JOB = """#!/bin/bash
for step in 1 2 3; do
    echo "step $step"
done
"""
_README = """# {name}: a job that is not requeued is lost with its node

**Symptom.** What the user saw.

**Cause.** Why it happened. The tests start with a lost node: put the ticket's fault in its place.

**Fix.** What was tested to help.

**Report.** The ticket's number.
"""
_TESTS = """import pytest

from slurmfault import faults, scenario, when

pytestmark = pytest.mark.slurmfault_site({site})


def submit(cluster, *options):
    cluster.upload("job.sbatch")
    return cluster.sbatch("job.sbatch", {options}*options)


def lose_its_node(cluster):
    cluster.inject(faults.NodeLoss(), when.job_state("RUNNING"))


@scenario.control
def test_without_the_fault_{control_name}(fault_cluster):
    {control}


@scenario.reproduces  # give it a signature, such as ("host-oom"), if the log must show one
def test_it_is_lost_with_its_node(fault_cluster):
    lose_its_node(fault_cluster)

    assert submit(fault_cluster, "--no-requeue").wait().state == "NODE_FAIL"


@scenario.mitigation
def test_with_requeue_it_starts_again(fault_cluster):
    lose_its_node(fault_cluster)

    job = submit(fault_cluster, "--requeue")
    {mitigation}
"""
_OF_OUR_JOB = {
    "control_name": "it_completes",
    "control": 'assert submit(fault_cluster).wait().state == "COMPLETED"',
    "mitigation": """job.wait()

    assert [each.state for each in job.attempts] == ["NODE_FAIL", "COMPLETED"]""",
}
# It may lack its software here, or take days.
_OF_THEIR_JOB = {
    "control_name": "it_starts",
    "control": """# Once the script has all that it needs here, wait() for it and assert COMPLETED.
    job = submit(fault_cluster)
    await_start(fault_cluster, job, restarts=0)

    assert len(job.attempts) == 1""",
    "mitigation": """await_start(fault_cluster, job, restarts=1)

    assert job.attempts[0].state == "NODE_FAIL"


def await_start(cluster, job, restarts):
    record = f"scontrol -o show job {job.id}"
    started = f"JobState=(RUNNING|FAILED|COMPLETED) .* Restarts={restarts} "
    cluster.run(f"until {record} | grep -qE '{started}'; do sleep 0.1; done")""",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="of its folder in scenarios/")
    parser.add_argument("--script", metavar="FILE", help="the batch script to build it around")


def run(args: argparse.Namespace) -> int:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,99}", args.name):
        raise UsageError("A name has lower-case letters, digits and _, such as ticket_4711.")
    script = _JOB if args.script is None else _read(args.script)
    parts = resources.parts(sbatch.options_of(script))
    resources.require_sane(parts)
    site = table_of(resources.fitted(Site(), parts))
    site.pop("config", None)
    tests = _TESTS.format(
        site=", ".join(f"{name}={value!r}" for name, value in site.items()),
        options="".join(f"{option!r}, " for option in _overrides(parts[0])),
        **(_OF_OUR_JOB if args.script is None else _OF_THEIR_JOB),
    )
    files = {
        "README.md": _README.format(name=args.name),
        "job.sbatch": script,
        f"test_{args.name}.py": tests,
    }
    folder = _scenarios.own_folder() / args.name
    try:
        folder.mkdir(parents=True)
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write {folder}: {error.strerror}. Choose another name.") from None
    print(f"Wrote {Path('scenarios', args.name)}. Run it with: slurmfault reproduce {args.name}")
    return 0


def _read(path: str) -> str:
    """Without the options that only its own site knows."""
    try:
        text = decode(read_whole(path, most_bytes=sbatch.LARGEST_SCRIPT)).replace("\r\n", "\n")
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    if not text.startswith("#!"):
        raise UsageError(f"{path} does not start with #!, so sbatch would refuse it.")
    return directives.portable_text(text)


def _overrides(asked: dict[str, str]) -> list[str]:
    """Its folders are not here, and one task of an array is enough."""
    here = {"output": "slurm-%j.out", "error": "slurm-%j.out", "chdir": "."}
    here["array"] = "".join(re.findall(r"\d+", asked.get("array", ""))[:1])
    options = {name: value for name, value in here.items() if name in asked} | fewer_nodes(asked)
    return [f"--{name}={value}" for name, value in options.items()]
