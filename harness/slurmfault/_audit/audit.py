"""The public face of an audit."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from slurmfault._audit.auditor import PATIENCE, Auditor
from slurmfault._audit.verdicts import Outcome
from slurmfault._base.errors import UsageError
from slurmfault._trials.request import Request, StrPath


class Audit:
    """A Slurm client, given as the words of its command. Entering a `with` block runs it cleanly.

    The other arguments are those of `slurmfault audit`, which docs/audit.md describes.
    """

    def __init__(
        self,
        command: Sequence[str],
        *,
        folder: StrPath = ".",
        results: Sequence[str] = (),
        tolerance: float = 0,
        ignore: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        pip: Sequence[str] = (),
        conda: Sequence[str] = (),
        exclude: Sequence[str] = (),
        timeout: float = 600,
        patience: float = PATIENCE,
        slurm: str | None = None,
    ) -> None:
        if not command:
            raise UsageError("Give the client's command, such as ['python', 'client.py'].")
        request = Request(
            command=command,
            folder=Path(os.path.abspath(folder)),
            results=results,
            tolerance=tolerance,
            ignore=ignore,
            env=dict(env or {}),
            pip=pip,
            conda=conda,
            exclude=exclude,
            timeout=timeout,
        )
        self._auditor = Auditor(request, patience, slurm)

    def __enter__(self) -> "Audit":
        with ThreadPoolExecutor(1) as pool:
            try:
                self._auditor.run_cleanly(pool)
            except BaseException:
                self._auditor.close()
                raise
        return self

    def __exit__(self, *_: object) -> None:
        self._auditor.close()

    def trial(self, fault: str) -> Outcome:
        """Run the client under a fault that is named as for `--faults`."""
        trial = self._auditor.trial(fault)
        return Outcome(fault=trial.fault, verdict=trial.verdict, reason=trial.reason)
