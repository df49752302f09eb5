"""`slurmfault shell`: log in to a running cluster."""

import argparse
import os
import shutil
import sys

from slurmfault._base.errors import HostError, UsageError
from slurmfault._base.validate import require_one_of
from slurmfault._cli._common import add_cluster_choice
from slurmfault._hosts import engine, inventory
from slurmfault._protocol.paths import USER, WORK
from slurmfault._site.description import LOGIN


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("host", nargs="?", default=LOGIN, help="default: login")
    parser.add_argument("-c", dest="command", help="run this command, and exit with its status")
    parser.add_argument("--root", action="store_true", help="as root, not as the job user")
    add_cluster_choice(parser)


def run(args: argparse.Namespace) -> int:
    client = engine.connect()
    running = [each for each in inventory.clusters(client) if each.running]
    # That of `up` goes before one that a test holds.
    clusters = sorted(running, key=lambda each: each.detached)
    if args.cluster is not None:
        clusters = [each for each in running if each.name == args.cluster]
        clusters = clusters or inventory.detached(client, args.cluster)
    if not clusters:
        raise UsageError("No cluster is up. Start one with `slurmfault up`.")
    hosts = clusters[-1].running
    require_one_of("host", args.host, sorted(hosts))
    # The command-line client knows how to hand over a terminal; the SDK does not.
    is_podman = engine.about(client).is_podman and shutil.which("podman")
    program = ["podman", f"--url={client.address}"] if is_podman else ["docker"]
    if not shutil.which(program[0]):
        raise HostError("`slurmfault shell` needs the `docker` command. Install docker-cli.")
    options = ["--interactive", f"--user={'root' if args.root else USER}", f"--workdir={WORK}"]
    if sys.stdin.isatty() and sys.stdout.isatty():
        options.append("--tty")
    command = ["bash", "--login", *([] if args.command is None else ["-c", args.command])]
    os.execvp(program[0], [*program, "exec", *options, hosts[args.host], *command])
