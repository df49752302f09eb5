"""The public face of an audit."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from slurmfault._audit.auditor import PATIENCE, Auditor
from slurmfault._base.errors import UsageError
from slurmfault._site.site import Site
from slurmfault._trials.request import Request, StrPath
from slurmfault._trials.verdicts import Trial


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
        site: Site | None = None,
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
        self._auditor = Auditor(request, slurm, site, patience)

    def __enter__(self) -> "Audit":
        self._auditor.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._auditor.__exit__()

    def trial(self, fault: str) -> Trial:
        """Run the client under a fault that is named as for `--faults`."""
        return self._auditor.trial(fault)
