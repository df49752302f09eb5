"""The verdicts on real programs, each in a job that resumes and in one that does not."""

import re
from pathlib import Path

import pytest

from slurmfault import Check, SlurmfaultError

pytestmark = pytest.mark.heavy

PROGRAMS = Path(__file__).with_name("programs")
PYTHON = {"conda": ["python=3.12", "openmm", "optuna", "emcee", "h5py"]}
SOFTWARE = {
    "lammps": {"conda": ["lammps"]},
    "openmm": PYTHON,
    "optuna": PYTHON,
    "emcee": PYTHON,
    "iqtree": {"apt": ["iqtree"]},
    "r": {"conda": ["r-base"]},
    "parallel": {"conda": ["parallel"]},
}


def check_of(program, form):
    options = {"folder": PROGRAMS / program, "results": ["answer.txt"], **SOFTWARE[program]}
    return Check(["sbatch", "job.sbatch", form], **options)


@pytest.mark.parametrize(("form", "verdict"), [("resume", "survived"), ("anew", "restarted")])
@pytest.mark.parametrize("program", SOFTWARE)
def test_a_real_program_gets_its_verdict_with_only_its_result_named(program, form, verdict):
    with check_of(program, form) as check:
        trial = check.trial("preempt")

    assert trial.verdict == verdict, trial
    assert (trial.kept > 0.3) == (verdict == "survived"), trial


@pytest.mark.parametrize(("program", "checkpoint"), [("r", "fits.rds"), ("lammps", "md.")])
def test_a_torn_checkpoint_is_found_and_the_advice_suits_the_program(program, checkpoint):
    with check_of(program, "resume") as check:
        trial = check.trial("kill-mid-write")

    assert (trial.verdict, checkpoint in trial.aim) == ("failed", True), trial
    assert "slurmfault.mitigations" not in trial.mitigation


@pytest.mark.parametrize(
    ("program", "software", "result"),
    [
        ("gromacs", {"conda": ["gromacs=2026.3=nompi_h*"]}, "md.edr"),
        ("openmm", PYTHON, "state.chk"),
    ],
)
def test_a_job_of_days_is_checked_up_to_the_line_that_is_proposed(program, software, result):
    options = {"results": [result], **software}
    script = PROGRAMS.with_name("long_programs") / program / "job.sbatch"
    with pytest.raises(SlurmfaultError) as refusal, Check(script, timeout=25, **options):
        pass
    until = re.search(r"--until='(\S+)'", str(refusal.value))[1]

    with Check(script, until=until, **options) as check:
        trial = check.trial("time-limit")

    assert (trial.verdict, trial.resubmitted.verdict) == ("failed", "survived"), trial


def test_lammps_cannot_go_on_from_a_restart_file_that_is_unfinished():
    script = PROGRAMS.with_name("long_programs") / "lammps/job.sbatch"
    with Check(script, conda=["lammps"], until=r"^\s*9000\s") as check:
        trial = check.trial("kill-mid-write")

    assert (trial.verdict, trial.resubmitted.verdict) == ("failed", "failed"), trial
    assert "under its final name" in trial.mitigation
