"""`slurmfault run`: a command, such as a test suite, on the login host of a new cluster."""

import argparse
import dataclasses
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from shlex import join

from slurmfault._base import progress
from slurmfault._base.errors import UsageError
from slurmfault._cli._common import add_cluster_options, assignments
from slurmfault._cluster import archives
from slurmfault._cluster.cluster import cluster_of, shared_path
from slurmfault._cluster.instance import Instance
from slurmfault._hosts.program import Program
from slurmfault._protocol.paths import MOUNT, USER, WORK
from slurmfault._site import defaults, releases
from slurmfault._site.description import LOGIN
from slurmfault._slurm.shell import Shell

# Jobs run on other hosts, which cannot see the login host's /tmp.
_VARIABLES = {"PYTEST_DEBUG_TEMPROOT": f"{MOUNT}/home", "PYTHONUNBUFFERED": "1"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND..."
    parser.add_argument(
        "command", nargs="+", metavar="COMMAND", help="the program and its arguments"
    )
    for flag, metavar, summary in (
        ("--pip", "PACKAGE", "install this with pip; '.[test]' is this project with its extra"),
        ("--conda", "PACKAGE", "install this from conda-forge"),
        ("--env", "NAME=VALUE", "a variable for the command"),
        ("--exclude", "GLOB", "leave this out of the folder's copy"),
        ("--download", "PATH", "bring this file or folder back, also after a failure"),
    ):
        parser.add_argument(flag, action="append", default=[], metavar=metavar, help=summary)
    add_cluster_options(parser)


def run(args: argparse.Namespace) -> int:
    env = _VARIABLES | assignments("--env", args.env)
    shell = Shell(command=f"exec {join(args.command)}", env=env, user=USER)
    downloads = {path: _local_folder(path) for path in args.download}
    site = defaults.site()
    site = dataclasses.replace(site, pip=[*site.pip, *args.pip], conda=[*site.conda, *args.conda])
    archive = archives.of_project(Path(), args.exclude)
    instance = Instance(site, releases.choose(args.slurm))
    instance.start()
    try:
        instance.unpack(WORK, archive)
        status = _relay(shell.start(instance.session.hosts[LOGIN], merged=False), instance)
        for path, folder in downloads.items():
            try:
                cluster_of(instance).download(path, folder)
            except (OSError, UsageError) as error:
                progress.say(f"--download: {error}")
                status = status or 1
    finally:
        instance.stop()
    return status


def _local_folder(path: str) -> Path:
    """A file comes back to the place that it has in the copy."""
    shared = Path(shared_path(path))
    if shared == Path(WORK):
        raise UsageError("--download takes a file or a folder inside this one, not all of it.")
    return shared.parent.relative_to(WORK) if shared.is_relative_to(WORK) else Path()


def _relay(program: Program, instance: Instance) -> int:
    """Print the command's output as it comes, and return its status as a shell would."""
    errors = instance.session.errors
    with _passing_on_signals(program):
        for piece in program.output():
            for data, stream in ((piece.stdout, sys.stdout), (piece.stderr, sys.stderr)):
                stream.buffer.write(data)
                stream.buffer.flush()
            while errors:  # such as a job that needs more than the real nodes
                progress.say(str(errors.pop(0)))
            if piece.returncode is not None:
                return piece.returncode if piece.returncode >= 0 else 128 - piece.returncode
    raise AssertionError("the output ends only after the program")


@contextmanager
def _passing_on_signals(program: Program) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM goes to the command. A second one ends this process."""
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    # The handler may interrupt a request to the same host, so it must not make one itself.
    with ThreadPoolExecutor(1) as sender:

        def pass_on(number: int, _: object) -> None:
            restore()
            sender.submit(program.signal, number)

        for number in usual:
            signal.signal(number, pass_on)
        try:
            yield
        finally:
            restore()
