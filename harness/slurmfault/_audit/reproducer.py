"""Write a finding as a pytest test, to attach to a bug report."""

import os
from pathlib import Path

from slurmfault._audit.auditor import PATIENCE, Auditor
from slurmfault._audit.kinds import KINDS
from slurmfault._audit.verdicts import Trial
from slurmfault._base.files import write_new
from slurmfault._trials.request import Request

_TEST = '''\
"""{summary}. `slurmfault audit` judged this client {verdict}.

This test fails until that is mended. It needs Docker, and `pip install slurmfault`.
"""

from pathlib import Path

from slurmfault import Audit


def test_{name}():
    with Audit(
{arguments}    ) as audit:
        trial = audit.trial({fault!r})

    assert trial.verdict in ("correct", "gave-up"), trial.reason
'''


def text_of(auditor: Auditor, trial: Trial, folder: Path) -> str:
    """The test, for a file in `folder`."""
    request = auditor.request
    plain = Request(command=request.command, folder=request.folder)
    arguments = [
        repr(list(request.command)),
        f"folder=Path(__file__).parent / {os.path.relpath(request.folder, folder)!r}",
        *(f"{k}={v!r}" for k, v in vars(request).items() if v and v != getattr(plain, k)),
        *[f"patience={auditor.patience!r}"] * (auditor.patience != PATIENCE),
        f"slurm={auditor.slurm!r}",
    ]
    return _TEST.format(
        summary=f"Here {KINDS[trial.fault].summary}",
        verdict=trial.verdict,
        name=trial.fault.replace("-", "_"),
        fault=trial.fault,
        arguments="".join(f"        {argument},\n" for argument in arguments),
    )


def write(auditor: Auditor, trial: Trial, folder: Path) -> Path:
    """Write the test to a new file in `folder`, and return that file's path."""
    name = f"test_audit_{trial.fault.replace('-', '_')}.py"
    return write_new(folder / name, text_of(auditor, trial, folder.resolve()))
