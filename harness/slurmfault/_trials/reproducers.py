"""A request as Python source, for the tests that `check` and `audit` write."""

import os
from collections.abc import Mapping
from pathlib import Path

from slurmfault._base.secret_values import SecretValues, is_safe_to_store
from slurmfault._trials.request import Request


def imports(request: Request) -> str:
    return ("import os\n" if variables_to_set(request) else "") + "from pathlib import Path"


def arguments(request: Request, folder: Path, **more: object) -> str:
    """One on each line, for a file in `folder`. The file is passed on, so it holds no secret."""
    plain = Request(command=request.command, folder=request.folder)
    given = {k: v for k, v in vars(request).items() if v and v != getattr(plain, k)} | more
    hidden = SecretValues(request.env).hidden
    sources = {name: repr(hidden(value)) for name, value in given.items()}
    if request.env:
        sources["env"] = _env(request.env)
    lines = [
        repr(hidden(list(request.command))),
        f"folder=Path(__file__).parent / {os.path.relpath(request.folder, folder)!r}",
        *(f"{name}={source}" for name, source in sources.items()),
    ]
    return "".join(f"        {line},\n" for line in lines)


def variables_to_set(request: Request) -> list[str]:
    """Those that the test takes from its own environment."""
    return [name for name, value in request.env.items() if not is_safe_to_store(name, value)]


def command_for(request: Request, test: Path) -> str:
    """How to run such a test."""
    return " ".join([*(f"{name}=..." for name in variables_to_set(request)), "pytest", str(test)])


def _env(env: Mapping[str, str]) -> str:
    def source(name: str) -> str:
        return repr(env[name]) if is_safe_to_store(name, env[name]) else f"os.environ[{name!r}]"

    return "{" + ", ".join(f"{name!r}: {source(name)}" for name in env) + "}"
