"""Write a schedule that breaks a job as a pytest test."""

import re
from collections.abc import Sequence
from pathlib import Path

from slurmfault._base.files import write_new
from slurmfault._check.checker import Checker
from slurmfault._timeline.schedule import Step
from slurmfault._trials import reproducers
from slurmfault._trials.request import Request

_TEST = '''\
"""A schedule of faults that `slurmfault check --explore` found to break this job."""

{imports}

from slurmfault import Check, faults, when

SCHEDULE = [
{steps}]


def test_the_job_outlasts_the_schedule():
    with Check(
{arguments}    ) as check:
        trial = check.trial(SCHEDULE)

    assert trial.verdict not in ("wrong-result", "failed", "hung"), trial.reason
    # A fix may change the job's files. Then aim the schedule at the new ones.
    assert trial.verdict != "not-tested", trial.reason
'''


def text_of(request: Request, slurm: str, schedule: Sequence[Step], folder: Path) -> str:
    """The test, for a file in `folder`."""
    return _TEST.format(
        steps="".join(f"    (faults.{fault!r}, {trigger!r}),\n" for fault, trigger in schedule),
        imports=reproducers.imports(request),
        arguments=reproducers.arguments(request, folder, slurm=slurm),
    )


def write(check: Checker, schedule: Sequence[Step], folder: Path) -> Path:
    """Write the test to a new file in `folder`, and return that file's path."""
    script = next(iter(check.folder.sources), "job")
    stem = re.sub(r"\W", "_", Path(script).stem)
    text = text_of(check.request, check.slurm, schedule, folder.resolve())
    return write_new(folder / f"test_{stem}_fault.py", text)
