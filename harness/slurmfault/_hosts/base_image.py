"""The Debian base image: pulled where a registry answers, bootstrapped where none does."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO

import docker
from docker.errors import APIError
from filelock import FileLock

from slurmfault._base import settings
from slurmfault._base.errors import HostError
from slurmfault._hosts.engine import LABEL

Progress = Callable[[str], None]

REPOSITORY = "slurmfault-base"
CACHE = "mmdebstrap"


def ensure(client: docker.DockerClient, suite: str, progress: Progress) -> None:
    if client.images.list(f"{REPOSITORY}:{suite}"):
        return
    progress(f"pulling debian:{suite}-slim")
    try:
        client.images.pull("debian", f"{suite}-slim").tag(REPOSITORY, suite)
        return
    except APIError:
        progress(f"no registry answers; bootstrapping Debian {suite} with mmdebstrap")
    # The archive has no name, so that a run that is killed leaves none behind.
    with tempfile.TemporaryFile() as archive:
        _bootstrap(suite, archive, progress)
        archive.seek(0)
        client.api.import_image_from_data(
            archive, repository=REPOSITORY, tag=suite, changes=[f"LABEL {LABEL}=image"]
        )


def failure(what: str, output: str) -> HostError:
    """Explain a step that failed, by the last of what it printed."""
    lines = [line for line in output.splitlines() if line.strip()][-12:]
    if "is expired" in output:
        remedy = (
            "The Debian mirror's index has expired. If it is frozen on purpose, set "
            f"{settings.ACCEPT_EXPIRED_INDEX}=1; signatures are still checked."
        )
    elif "offers Slurm" in output:
        remedy = "Upgrade slurmfault, use a snapshot of that mirror, or choose another version."
    elif "No space left" in output:
        remedy = "Free some space. `slurmfault clean` removes old images and software."
    else:
        remedy = "The build needs a Debian mirror; check the network and proxy settings."
    return HostError("\n  ".join([f"{what} failed:", *lines, remedy]))


def _bootstrap(suite: str, archive: IO[bytes], progress: Progress) -> None:
    command = [
        _mmdebstrap(progress),
        "--variant=apt",
        "--format=tar",
        # The image's own build brings the packages up to date where it can.
        "--setup-hook=sed -i /bullseye-security/d $1/etc/apt/sources.list",
    ]
    if settings.accepts_expired_index():
        command.append('--aptopt=Acquire::Check-Valid-Until "false"')
    _run(f"Bootstrapping Debian {suite}", [*command, suite, "-"], Path("/"), output=archive)


def _mmdebstrap(progress: Progress) -> str:
    """The host's own, or else a copy unpacked in the cache, which installs nothing."""
    if installed := shutil.which("mmdebstrap"):
        return installed
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        raise HostError(
            "No image registry answers, and mmdebstrap is not here to bootstrap Debian instead.\n"
            "  Run `sudo apt-get install mmdebstrap debian-archive-keyring uidmap`, "
            "or give the engine access to a registry."
        )
    folder = settings.cache_directory() / CACHE
    with FileLock(f"{folder}.lock"):
        if not (folder / "tool").exists():
            progress("fetching mmdebstrap")
            shutil.rmtree(folder, ignore_errors=True)
            _fetch_mmdebstrap(folder / "scratch").rename(folder / "tool")
            shutil.rmtree(folder / "scratch")
    return str(folder / "tool/usr/bin/mmdebstrap")


def _fetch_mmdebstrap(scratch: Path) -> Path:
    (scratch / "lists/partial").mkdir(parents=True)
    apt = ["apt-get", "-o", f"Dir::State::Lists={scratch}/lists", "-o", "Dir::Cache::pkgcache="]
    # An unrelated source may be out of reach; the download says whether that matters.
    subprocess.run([*apt, "update"], capture_output=True)
    _run("Fetching mmdebstrap", [*apt, "download", "mmdebstrap"], scratch)
    (package,) = scratch.glob("mmdebstrap_*.deb")
    _run("Unpacking mmdebstrap", ["dpkg", "-x", str(package), "tool"], scratch)
    return scratch / "tool"


def _run(
    what: str, command: list[str], directory: Path, output: IO[bytes] | int = subprocess.DEVNULL
) -> None:
    done = subprocess.run(
        command, cwd=directory, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.PIPE
    )
    if done.returncode:
        raise failure(what, done.stderr.decode(errors="replace"))
