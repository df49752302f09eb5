"""`slurmfault run`: a command, such as a test suite, on the login host of a new cluster."""

import argparse
import dataclasses
import signal
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from shlex import join
from typing import cast

from slurmfault._base import progress
from slurmfault._base.errors import UsageError
from slurmfault._cli._common import add_cluster_options, add_lists, assignments
from slurmfault._cli._downloads import Downloads
from slurmfault._cli._streams import Stream
from slurmfault._cluster import archives, packing
from slurmfault._cluster.cluster import shared_path
from slurmfault._cluster.instance import Instance
from slurmfault._hosts.program import Program
from slurmfault._protocol.paths import MOUNT, USER, WORK
from slurmfault._site import defaults, releases
from slurmfault._site.description import LOGIN
from slurmfault._slurm.shell import Shell

# Jobs run on other hosts, which cannot see the login host's /tmp.
_VARIABLES = {"PYTEST_DEBUG_TEMPROOT": f"{MOUNT}/home", "PYTHONUNBUFFERED": "1"}
# Once the reader has left, a command gets this much room to finish before it meets SIGPIPE.
_GRACE_BYTES, _GRACE_SECONDS = 32 << 20, 10


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND..."
    parser.add_argument(
        "command", nargs="+", metavar="COMMAND", help="the program and its arguments"
    )
    add_lists(
        parser,
        ("--pip", "PACKAGE", "install this with pip; '.[test]' is this project with its extra"),
        ("--conda", "PACKAGE", "install this from conda-forge"),
        ("--env", "NAME=VALUE", "a variable for the command"),
        ("--exclude", "GLOB", "leave this out of the folder's copy"),
        ("--download", "PATH", "bring back what the command wrote there, also after a failure"),
    )
    add_cluster_options(parser)


def run(args: argparse.Namespace) -> int:
    env = _VARIABLES | assignments("--env", args.env)
    shell = Shell(command=f"exec {join(args.command)}", env=env, user=USER)
    site = defaults.site()
    site = dataclasses.replace(site, pip=[*site.pip, *args.pip], conda=[*site.conda, *args.conda])
    if WORK in map(shared_path, args.download):
        raise UsageError("--download takes a file or a folder inside this one, not all of it.")
    project = archives.of_project(Path(), args.exclude)  # to refuse it before a long install
    instance = Instance(site, releases.choose(args.slurm))
    instance.start()
    try:
        if site.pip:  # a build may have written into the folder, as setuptools-scm does
            project = archives.of_project(Path(), args.exclude)
        downloads = Downloads(args.download, project, time.time())
        instance.unpack(WORK, packing.pieces(project.entries, downloads.on_packed))
        status = _relay(shell.start(instance.session.hosts[LOGIN], merged=False), instance)
        if not downloads.bring_back(instance):
            status = status or 1
    finally:
        instance.stop()
    return status


class _Outlet:
    """Where one of the command's streams goes. Its reader may leave, as `head` does."""

    def __init__(self, program: Program, name: str) -> None:
        self._program, self._name = program, name
        self._stream = cast(Stream, getattr(sys, name))
        self._dropped, self._lost_at = 0, 0.0

    def write(self, data: bytes, *, is_last: bool) -> None:
        if not data:
            return
        if not self._stream.is_lost:
            self._stream.write_bytes(data)
        if self._stream.is_lost and not is_last:
            self._dropped += len(data)
            self._lost_at = self._lost_at or time.monotonic()
            if self._dropped > _GRACE_BYTES or time.monotonic() > self._lost_at + _GRACE_SECONDS:
                self._program.stop_reading(self._name)


def _relay(program: Program, instance: Instance) -> int:
    """Print the command's output as it comes, and return its status as a shell would."""
    errors = instance.session.errors
    outlets = [_Outlet(program, name) for name in ("stdout", "stderr")]
    with _passing_on_signals(program):
        for piece in program.output():
            for outlet, data in zip(outlets, (piece.stdout, piece.stderr), strict=True):
                outlet.write(data, is_last=piece.returncode is not None)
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
