"""The public face of a check."""

import contextlib
import threading
from collections.abc import Iterable, Mapping, Sequence

from slurmfault._check.checker import Checker, checked
from slurmfault._site.site import Site
from slurmfault._timeline.schedule import Step, describe
from slurmfault._trials.request import Request, StrPath, submission_of
from slurmfault._trials.subject import CannotRun
from slurmfault._trials.verdicts import Trial


class Check:
    """A job script on a site that is made to fit it. Entering a `with` block runs its baseline.

    `job` is a batch script, or the words of a command that submits one. The other arguments are
    those of `slurmfault check`, which docs/check.md describes.
    """

    def __init__(
        self,
        job: StrPath | Sequence[str],
        *,
        folder: StrPath | None = None,
        results: Sequence[str] = (),
        progress: str | None = None,
        until: str | None = None,
        verify: str | None = None,
        tolerance: float = 0,
        ignore: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        pip: Sequence[str] = (),
        conda: Sequence[str] = (),
        apt: Sequence[str] = (),
        base_image: str | None = None,
        data: Mapping[str, str] | None = None,
        paths: Mapping[str, str] | None = None,
        stand_ins: Mapping[str, str] | None = None,
        exclude: Sequence[str] = (),
        timeout: float = 600,
        slurm: str | None = None,
        site: Site | None = None,
    ) -> None:
        command, root = submission_of(job, folder)
        request = Request(
            command=command,
            folder=root,
            results=results,
            progress=progress,
            until=until,
            verify=verify,
            tolerance=tolerance,
            ignore=ignore,
            env=dict(env or {}),
            pip=pip,
            conda=conda,
            apt=apt,
            base_image=base_image,
            data=dict(data or {}),
            paths=dict(paths or {}),
            stand_ins=dict(stand_ins or {}),
            exclude=exclude,
            timeout=timeout,
        )
        self._checker = Checker(request, slurm, site)
        self._entered = contextlib.ExitStack()
        self._unable: dict[Checker, CannotRun] = {}
        self._with_gpus: Checker | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> "Check":
        self._enter(self._checker)
        return self

    def __exit__(self, *_: object) -> None:
        self._entered.close()
        self._unable, self._with_gpus = {}, None

    def _enter(self, checker: Checker) -> Checker:
        try:
            self._entered.enter_context(checker)
        except CannotRun as why:
            self._unable[checker] = why
        return checker

    def trial(self, fault: str | Iterable[Step]) -> Trial:
        """Run the job under a fault that is named as for `--faults`, or under a schedule."""
        checker, given = self._checker, checked(fault)
        if checker.lacks_gpus_for(given):
            with self._lock:
                checker = self._with_gpus = self._with_gpus or self._enter(checker.with_gpus())
        if why := self._unable.get(checker):
            return why.trial(given if isinstance(given, str) else describe(given))
        return checker.trial(given)
