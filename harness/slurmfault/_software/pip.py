"""Install Python packages on this machine, with uv, for a Python that is in the cluster."""

import contextlib
import re
import sys
import sysconfig
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path

from uv import find_uv_bin

from slurmfault._base.errors import UsageError
from slurmfault._base.progress import Task
from slurmfault._software import store
from slurmfault._software.layout import Target
from slurmfault._software.pip_settings import PipSettings

# The second form is what an installer writes for a Python whose path is long or has a space.
_SHEBANG = re.compile(rb"#![^\n]*python[^\n]*\n|#!/bin/sh\n'''exec' [^\n]*\n' '''\n")
# The newest that every uv we allow can name. Its wheels run on any later C library.
_NEWEST_MANYLINUX = 40


def run_uv(
    settings: PipSettings,
    *arguments: str | Path,
    doing: str,
    variables: Mapping[str, str] = {},
    task: Task | None = None,
) -> None:
    """Raise `UsageError` with uv's own reason if it fails. `doing` follows the word "Cannot"."""
    status, lines = (task or Task()).run(
        [find_uv_bin(), *arguments, "--python", sys.executable, "--color=never"],
        cwd=settings.root,
        env={**settings.environment, **variables},
        hide=settings.hide,
    )
    if status == 0:
        return
    output = "\n".join(lines)
    message = f"Cannot {doing}. uv says:\n{textwrap.indent(output.strip(), '  ')}"
    if re.search(r"(version|ABI)\s+tag|not\s+compatible\s+with", message):
        ours = sysconfig.get_python_version()
        message += (
            f"\nCode that needs compiling is built on this machine, with Python {ours}. "
            f'To give the cluster that Python, add conda=["python={ours}"].'
        )
    raise UsageError(message)


def install(
    settings: PipSettings,
    *arguments: str | Path,
    tree: Path,
    target: Target,
    python: str,
    what: str,
    without: tuple[str, ...] = (),
    task: Task | None = None,
) -> None:
    """Install into `tree`, keeping what it already has, with scripts that start `python`.

    The packages named in `without` are taken out again, which leaves their dependencies.
    """
    manylinux = min(int(target.glibc.split(".")[1]), _NEWEST_MANYLINUX)
    platform = f"{target.machine}-manylinux_2_{manylinux}"
    command = ["pip", "install", *settings.options, "--python-version", target.python]
    command += ["--python-platform", platform, "--prefix", str(tree)]
    earlier_programs = _programs(tree)
    with _our_layout(tree, target):
        doing = f"install {what} for Python {target.python}"
        run_uv(settings, *command, *arguments, doing=doing, task=task)
        if without:
            run_uv(settings, "pip", "uninstall", "--prefix", tree, *without, doing=f"split {what}")
    for path, _ in _programs(tree) - earlier_programs:
        _redirect_script(path, python)
    (tree / ".lock").unlink(missing_ok=True)
    store.rewrite((tree / target.site_packages).glob("*.dist-info/direct_url.json"), settings.hide)


@contextlib.contextmanager
def _our_layout(tree: Path, target: Target) -> Iterator[None]:
    """uv lays a prefix out for the Python that we run on, so link that layout to the target's."""
    wanted = (tree / target.site_packages).parent
    (tree / target.site_packages).mkdir(parents=True, exist_ok=True)
    ours = Path(sysconfig.get_path("purelib", "posix_prefix")).parent.name
    with contextlib.ExitStack() as links:
        for library in dict.fromkeys(("lib", sys.platlibdir)):
            link = tree / library / ours
            link.parent.mkdir(exist_ok=True)
            if not link.exists():
                link.symlink_to(wanted)
                links.callback(link.unlink)
        yield


def _programs(tree: Path) -> set[tuple[Path, int]]:
    files = (path for path in tree.glob("bin/*") if not path.is_symlink() and path.is_file())
    return {(path, path.stat().st_mtime_ns) for path in files}


def _redirect_script(path: Path, python: str) -> None:
    with path.open("rb") as file:
        shebang = _SHEBANG.match(file.read(8192))
    if shebang is None:
        return
    body = path.read_bytes()[shebang.end() :]
    path.unlink()  # it may be a hard link into uv's cache
    path.write_bytes(f"#!{python}\n".encode() + body)
    path.chmod(0o755)
