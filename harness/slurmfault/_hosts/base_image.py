"""The Debian base image: pulled where a registry answers, bootstrapped where none does."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import docker
from docker.errors import APIError

from slurmfault import _settings
from slurmfault._errors import HostError
from slurmfault._hosts.engine import LABEL

Progress = Callable[[str], None]

REPOSITORY = "slurmfault-base"


def ensure(client: docker.DockerClient, suite: str, progress: Progress) -> None:
    if client.images.list(f"{REPOSITORY}:{suite}"):
        return
    progress(f"pulling debian:{suite}-slim")
    try:
        client.images.pull("debian", f"{suite}-slim").tag(REPOSITORY, suite)
        return
    except APIError:
        progress(f"no registry answers; bootstrapping Debian {suite} with mmdebstrap")
    with tempfile.TemporaryDirectory(prefix="slurmfault-") as scratch:
        archive = _bootstrap(suite, Path(scratch), progress)
        client.api.import_image(
            str(archive), repository=REPOSITORY, tag=suite, changes=[f"LABEL {LABEL}=image"]
        )


def failure(what: str, output: str) -> HostError:
    """Explain a step that failed, by the last of what it printed."""
    lines = [line for line in output.splitlines() if line.strip()][-12:]
    if "is expired" in output:
        remedy = (
            "The Debian mirror's index has expired. If it is frozen on purpose, set "
            f"{_settings.ACCEPT_EXPIRED_INDEX}=1; signatures are still checked."
        )
    else:
        remedy = "The build needs a Debian mirror; check the network and proxy settings."
    return HostError("\n  ".join([f"{what} failed:", *lines, remedy]))


def _bootstrap(suite: str, scratch: Path, progress: Progress) -> Path:
    archive = scratch / "root.tar"
    command = [
        _mmdebstrap(scratch, progress),
        "--variant=apt",
        # The image's own build brings the packages up to date where it can.
        "--setup-hook=sed -i /bullseye-security/d $1/etc/apt/sources.list",
    ]
    if _settings.accepts_expired_index():
        command.append('--aptopt=Acquire::Check-Valid-Until "false"')
    _run(f"Bootstrapping Debian {suite}", [*command, suite, str(archive)], scratch)
    return archive


def _mmdebstrap(scratch: Path, progress: Progress) -> str:
    """The host's own, or else a copy unpacked for this once, which installs nothing."""
    if installed := shutil.which("mmdebstrap"):
        return installed
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        raise HostError(
            "No image registry answers, and mmdebstrap is not here to bootstrap Debian instead.\n"
            "  Run `sudo apt-get install mmdebstrap debian-archive-keyring uidmap`, "
            "or give the engine access to a registry."
        )
    progress("fetching mmdebstrap")
    (scratch / "lists/partial").mkdir(parents=True)
    apt = ["apt-get", "-o", f"Dir::State::Lists={scratch}/lists", "-o", "Dir::Cache::pkgcache="]
    # An unrelated source may be out of reach; the download says whether that matters.
    subprocess.run([*apt, "update"], capture_output=True)
    _run("Fetching mmdebstrap", [*apt, "download", "mmdebstrap"], scratch)
    (package,) = scratch.glob("mmdebstrap_*.deb")
    _run("Unpacking mmdebstrap", ["dpkg", "-x", str(package), "tool"], scratch)
    return str(scratch / "tool/usr/bin/mmdebstrap")


def _run(what: str, command: list[str], directory: Path) -> None:
    done = subprocess.run(
        command,
        cwd=directory,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if done.returncode:
        raise failure(what, done.stdout)
