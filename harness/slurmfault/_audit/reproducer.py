"""Write a finding as a pytest test, to attach to a bug report."""

from pathlib import Path

from slurmfault._audit.auditor import PATIENCE, Auditor
from slurmfault._audit.kinds import KINDS
from slurmfault._audit.verdicts import Trial
from slurmfault._base.files import write_new
from slurmfault._trials import reproducers

_TEST = '''\
"""{summary}. `slurmfault audit` judged this client {verdict}.

This test fails until that is mended. It needs Docker, and `pip install slurmfault`.
"""

{imports}

from slurmfault import Audit


def test_{name}():
    with Audit(
{arguments}    ) as audit:
        trial = audit.trial({fault!r})

    assert trial.verdict in ("correct", "gave-up"), trial.reason
'''


def text_of(auditor: Auditor, trial: Trial, folder: Path) -> str:
    """The test, for a file in `folder`."""
    more = {"patience": auditor.patience} if auditor.patience != PATIENCE else {}
    return _TEST.format(
        summary=f"Here {KINDS[trial.fault].summary}",
        verdict=trial.verdict,
        name=trial.fault.replace("-", "_"),
        fault=trial.fault,
        imports=reproducers.imports(auditor.request),
        arguments=reproducers.arguments(auditor.request, folder, **more, slurm=auditor.slurm),
    )


def write(auditor: Auditor, trial: Trial, folder: Path) -> Path:
    """Write the test to a new file in `folder`, and return that file's path."""
    name = f"test_audit_{trial.fault.replace('-', '_')}.py"
    return write_new(folder / name, text_of(auditor, trial, folder.resolve()))
