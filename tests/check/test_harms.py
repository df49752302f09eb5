"""Each trial for harm catches a careless requeue, which the patch of --fix then does not have."""

from pathlib import Path

import pytest

from slurmfault._check.checker import Checker
from slurmfault._check.fixing import harms, requeueing
from slurmfault._trials.request import Request
from slurmfault._trials.verdicts import Verdict

pytestmark = pytest.mark.engine

WORK = (Path(__file__).parent / "jobs/shell/resumes.sh").read_text()
CARELESS = """#!/bin/bash
#SBATCH --signal=B:USR1@120
trap 'scontrol requeue $SLURM_JOB_ID' USR1 TERM
bash work.sh &
wait $!
"""


@pytest.fixture(scope="module")
def careless(tmp_path_factory):
    folder = tmp_path_factory.mktemp("careless")
    (folder / "job.sh").write_text(CARELESS)
    (folder / "work.sh").write_text(WORK.replace("sleep 0.1", "sleep 0.3"))
    request = Request(command=["sbatch", "job.sh"], folder=folder, results=["answer.txt"])
    with Checker(request, None) as check:
        yield harms.Subject(check, "job.sh", {"time-limit": Verdict.SURVIVED})


@pytest.mark.parametrize(
    ("trial", "reason"),
    [
        ("scancel", "After scancel, the job runs again."),
        ("hang", "A job that hangs was started"),
        ("job-requeue-0", "With JobRequeue=0, time-limit is failed."),
        ("last-array-task", "the others run again"),
    ],
)
def test_a_plain_scontrol_requeue_is_harmful(careless, trial, reason):
    harm = harms.TRIALS[trial](careless)

    assert harm.outcome is harms.Outcome.HARMFUL, harm
    assert reason in harm.reason


def test_a_job_that_starts_over_is_requeued_for_nothing(careless):
    script = f"""#!/bin/bash
#SBATCH --signal=B:USR1@120
{requeueing.library()}
requeue_on_signal -- "$0" "$@"
rm -f state.txt; bash work.sh
"""
    with Checker(
        careless.check.request, None, None, {"job.sh": script}, careless.check.clusters
    ) as check:
        harm = harms.TRIALS["every-limit"](harms.Subject(check, "job.sh", careless.improved))

    assert harm.outcome is harms.Outcome.HARMFUL, harm
    assert "it was not done in 3" in harm.reason


def test_a_patch_is_not_blamed_for_what_the_script_did_before(careless):
    assert harms.tried("scancel", careless, careless).outcome is harms.Outcome.AS_BEFORE
