"""`slurmfault up`: a cluster to explore by hand."""

import argparse
import dataclasses
import os
import pickle
import subprocess
import sys

from slurmfault._base.errors import UsageError
from slurmfault._cli import _keeper
from slurmfault._cli._common import add_cluster_options, add_lists
from slurmfault._cluster.cluster import cluster_of
from slurmfault._cluster.instance import Instance
from slurmfault._hosts import engine, inventory
from slurmfault._site import defaults, releases
from slurmfault._site.site import with_software

_HINT = "`slurmfault shell` logs in, and `slurmfault down` removes it."


def configure(parser: argparse.ArgumentParser) -> None:
    add_cluster_options(parser)
    parser.add_argument("--nodes", type=int, metavar="N", help="compute nodes (default: 2)")
    parser.add_argument("--ssh", action="store_true", help="run sshd, and say how to log in")
    parser.add_argument("--rest", action="store_true", help="run slurmrestd, and give a token")
    add_lists(
        parser,
        ("--pip", "PACKAGE", "install this with pip; '.' is this project"),
        ("--conda", "PACKAGE", "install this from conda-forge"),
        ("--apt", "PACKAGE", "install this Debian package"),
    )
    parser.add_argument("--base-image", metavar="IMAGE", help="build the cluster on this image")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> int:
    if args.serve:
        _serve(Instance(pickle.load(sys.stdin.buffer), args.slurm))
        return 0
    software = (args.pip, args.conda, args.apt, args.base_image)
    site = with_software(defaults.site(nodes=args.nodes), *software)
    site = dataclasses.replace(site, ssh=site.ssh or args.ssh, rest=site.rest or args.rest)
    cluster = Instance(site, releases.choose(args.slurm))
    # No cluster that is up can be known to suit these.
    is_special = args.site or args.ssh or args.rest or any(software)
    for found in [] if is_special else inventory.detached(engine.connect()):
        nodes = len(found.running) - 2
        if found.slurm != cluster.slurm or args.nodes not in (None, nodes):
            raise UsageError(
                f"{found.name} is up with Slurm {found.slurm} and {nodes} nodes. "
                "Run `slurmfault down` first."
            )
        print(f"{found.name} is up already. {_HINT}")
        return 0
    return _start_server(cluster, is_verbose=args.verbose)


def _welcome(cluster: Instance) -> str:
    site = cluster.site
    lines = [cluster_of(cluster).run("sinfo").stdout]
    if cluster.session.description.has_placeholders:
        lines.append(
            "Only the nodes above are real. A job that needs others is refused, or is cancelled "
            "with the reason in its Comment."
        )
    if site.ssh:
        lines.append(f"Log in with: ssh -F {cluster.access.ssh.config} login")
    if site.rest:
        rest = cluster.access.rest
        lines.append(f"slurmrestd is at {rest.url}, with: export SLURM_JWT={rest.token}")
    return "\n".join([*lines, f"{cluster.name} is up, with Slurm {cluster.slurm}. {_HINT}"])


def _start_server(cluster: Instance, *, is_verbose: bool) -> int:
    """Leave a process for `inject`, SSH and REST, and to cancel jobs that cannot start."""
    command = [sys.executable, "-m", "slurmfault", "up", "--serve", f"--slurm={cluster.slurm}"]
    command += ["--verbose"] if is_verbose else []
    server = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    )
    try:
        assert server.stdin
        assert server.stdout
        with server.stdin:  # the site's file may have been a pipe, which can be read only once
            pickle.dump(cluster.site, server.stdin)
        welcome = server.stdout.read().decode()
    except KeyboardInterrupt:
        server.terminate()
        raise
    print(welcome, end="")
    return 0 if welcome else server.wait()


def _serve(cluster: Instance) -> None:
    cluster.start(detached=True)
    cluster.stay()
    try:
        with _keeper.serving(cluster.name, cluster_of(cluster)):
            print(_welcome(cluster), flush=True)
            with open(os.devnull, "w") as nowhere:
                for stream in (sys.stdout, sys.stderr):
                    os.dup2(nowhere.fileno(), stream.fileno())
            cluster.await_removal()
    finally:
        cluster.access.close()
