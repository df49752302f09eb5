"""The public face of a check."""

from collections.abc import Iterable, Mapping, Sequence

from slurmfault._check.checker import Checker
from slurmfault._site.site import Site
from slurmfault._timeline.schedule import Step
from slurmfault._trials.request import Request, StrPath, submission_of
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

    def __enter__(self) -> "Check":
        self._checker.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._checker.__exit__()

    def trial(self, fault: str | Iterable[Step]) -> Trial:
        """Run the job under a fault that is named as for `--faults`, or under a schedule."""
        return self._checker.trial(fault)
