"""Write a trial as a pytest test. The file is passed on, so it holds no secret."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from slurmfault._base.files import write_new
from slurmfault._base.secret_values import SecretValues, is_safe_to_store
from slurmfault._trials.request import Request
from slurmfault._trials.verdicts import Verdict

_TEST = '''\
"""{summary}

This test fails until that is mended. It needs Docker, and `pip install slurmfault`.
"""

{imports}

from slurmfault import {names}
{constants}

def test_{name}():
    with {subject}(
{arguments}    ) as {variable}:
        trial = {variable}.trial({fault})

    # A fix may change what there is to aim at. A trial that is not-tested proves nothing.
    assert trial.verdict in {passing}, trial.reason
'''


class Reproducer(NamedTuple):
    name: str
    summary: str
    subject: str
    """The public class."""
    fault: str | Sequence[str]
    """A name, or the source of each step of a schedule."""
    passing: Sequence[Verdict]
    keywords: Mapping[str, object]

    def text(self, request: Request, folder: Path) -> str:
        """For a file in `folder`."""
        steps = [] if isinstance(self.fault, str) else [f"    {step},\n" for step in self.fault]
        return _TEST.format(
            summary=self.summary,
            imports=("import os\n" if _unset(request) else "") + "from pathlib import Path",
            names=f"{self.subject}, faults, when" if steps else self.subject,
            constants=f"\nSCHEDULE = [\n{''.join(steps)}]\n" if steps else "",
            name=self.name,
            subject=self.subject,
            arguments=_arguments(request, folder, self.keywords),
            variable=self.subject.lower(),
            fault="SCHEDULE" if steps else repr(self.fault),
            passing=tuple(self.passing),
        )

    def write(self, request: Request, folder: Path) -> Path:
        """To a new file in `folder`, whose path is returned."""
        return write_new(folder / f"test_{self.name}.py", self.text(request, folder.resolve()))


def command_for(request: Request, test: Path) -> str:
    """How to run such a test."""
    return " ".join([*(f"{name}=..." for name in _unset(request)), "pytest", str(test)])


def _arguments(request: Request, folder: Path, more: Mapping[str, object]) -> str:
    plain = Request(command=request.command, folder=request.folder)
    given = {k: v for k, v in vars(request).items() if v and v != getattr(plain, k)} | dict(more)
    hidden = SecretValues(request.env).hidden
    sources = {name: repr(hidden(value)) for name, value in given.items()}
    if request.env:
        values = {name: repr(value) for name, value in request.env.items()}
        values |= {name: f"os.environ[{name!r}]" for name in _unset(request)}
        sources["env"] = "{" + ", ".join(f"{n!r}: {value}" for n, value in values.items()) + "}"
    lines = [
        repr(hidden(list(request.command))),
        f"folder=Path(__file__).parent / {os.path.relpath(request.folder, folder)!r}",
        *(f"{name}={source}" for name, source in sources.items()),
    ]
    return "".join(f"        {line},\n" for line in lines)


def _unset(request: Request) -> list[str]:
    """The variables that the test takes from its own environment."""
    return [name for name, value in request.env.items() if not is_safe_to_store(name, value)]
