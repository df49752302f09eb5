"""The base image: a user's own, or Debian, which is bootstrapped where no registry answers."""

import io
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path
from typing import IO

from docker.errors import APIError, ImageNotFound, NotFound

from slurmfault._base import progress, settings
from slurmfault._base.errors import HostError, UsageError
from slurmfault._base.secrets import without_credentials
from slurmfault._base.text import printable
from slurmfault._hosts import build_errors, engine, inventory, locks
from slurmfault._site.releases import Release

REPOSITORY = "slurmfault-base"
CACHE = "mmdebstrap"

_OFFICIAL = "debian"
_ARCHIVE = "http://archive.debian.org/debian"
_SNAPSHOTS = "http://snapshot.debian.org/archive/debian"
_SYSTEM_FOLDER = re.compile(r"(/usr(/local)?)?/s?bin/?|")
_NOT_FOR_JOBS = ("HOME", "USER", "LOGNAME", "SHELL", "HOSTNAME", "SLURM_CONF")
# What a build writes under an image's VOLUME is thrown away.
_WRITTEN = (
    "/etc/slurm/",
    "/etc/munge/",
    "/usr/lib/",
    "/opt/slurmfault/",
    "/var/lib/dpkg/",
    "/shared/",
)


def fallbacks(release: Release | None) -> tuple[str, ...]:
    """The mirrors that still have a suite, or its Slurm, once the usual ones have moved on."""
    if (named := os.environ.get(settings.DEBIAN_FALLBACKS)) is not None:
        if without_credentials(named) != named:
            raise UsageError(
                f"{settings.DEBIAN_FALLBACKS} has a login, which would stay in the image for every "
                "job to read. Name a mirror without one, or reach it through http_proxy."
            )
        return tuple(named.split())
    if release and release.snapshot:
        return (f"{_SNAPSHOTS}/{release.snapshot}",)
    return (_ARCHIVE,)


def ensure(client: engine.Client, release: Release) -> str:
    """Return the name of a plain image of the release's Debian suite."""
    name = f"{REPOSITORY}:{release.base}"
    if client.images.list(name):
        return name
    official = f"{_OFFICIAL}:{release.debian_tag or release.suite}-slim"
    try:
        engine.pull(client, official)
        client.api.tag(official, REPOSITORY, release.base)
        return name
    except engine.PullFailed as error:
        progress.say(f"cannot pull it: {printable(str(error))}")
    # The archive has no name, so that a run that is killed leaves none behind.
    with tempfile.TemporaryFile() as archive:
        _bootstrap(release, archive)
        archive.seek(0)
        client.api.import_image_from_data(
            archive,
            repository=REPOSITORY,
            tag=release.base,
            changes=[f"LABEL {engine.LABEL}=image"],
        )
    return name


def of_user(client: engine.Client, name: str) -> str:
    """Return the id of a user's image. It is pulled only if the engine does not have it."""
    try:
        try:
            return str(client.images.get(name).id)
        except ImageNotFound:
            engine.pull(client, name)
            return str(client.images.get(name).id)
    except (engine.PullFailed, APIError) as error:
        raise UsageError(
            f"The engine has no base_image {name!r}, and cannot pull it: "
            f"{getattr(error, 'explanation', error)}\n"
            "  Check the name, or get the image with `docker build` or `docker pull`."
        ) from None


def variables(client: engine.Client, image: str) -> dict[str, str]:
    """What an image's ENV lines set for its software. PATH has only the folders that they add."""
    entries = client.images.get(image).attrs["Config"]["Env"] or ()
    found = {name: value for name, _, value in (entry.partition("=") for entry in entries)}
    folders = found.get("PATH", "").split(":")
    found["PATH"] = ":".join(each for each in folders if not _SYSTEM_FOLDER.fullmatch(each))
    return {name: value for name, value in found.items() if name not in _NOT_FOR_JOBS}


def require_usable(client: engine.Client, name: str, image: str) -> None:
    """Refuse another system, without running anything in it."""
    for volume in client.images.get(image).attrs["Config"].get("Volumes") or ():
        if any(path.startswith(volume.rstrip("/") + "/") for path in _WRITTEN):
            raise UsageError(
                f"base_image {name!r} declares the VOLUME {printable(volume)}, where the cluster "
                "keeps files of its own. Build it without that line."
            )
    labels = inventory.helper_labels()
    container = client.api.create_container(image, "-", labels=labels)  # it never starts
    try:
        text = _read(client, container, "/etc/os-release")
    finally:
        client.api.remove_container(container, v=True)
    fields = dict(re.findall(r"""(?m)^(\w+)=["']?(.*?)["']?$""", text))
    if not {"debian", "ubuntu"} & {fields.get("ID"), *fields.get("ID_LIKE", "").split()}:
        system = printable(fields.get("PRETTY_NAME") or fields.get("ID") or "an unknown system")
        raise UsageError(
            f"base_image {name!r} holds {system}, and slurmfault needs Debian or Ubuntu.\n"
            "  Start from one of those, or bring the software with apt=, pip= or conda=."
        )


def _read(client: engine.Client, container: str, path: str) -> str:
    """A small file of a container. It is empty if there is none."""
    try:
        chunks, status = client.api.get_archive(container, path)
        content = b"".join(chunks)
        if target := (status or {}).get("linkTarget"):  # the engine has followed every link
            content = b"".join(client.api.get_archive(container, target)[0])
    except NotFound:
        return ""
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        file = archive.extractfile(archive.getmembers()[0])
        return file.read().decode(errors="replace") if file else ""


def _bootstrap(release: Release, archive: IO[bytes]) -> None:
    command = [
        _mmdebstrap(),
        "--variant=apt",
        "--format=tar",
        # That suite lists packages that no mirror holds.
        "--setup-hook=sed -i /bullseye-security/d $1/etc/apt/sources.list",
    ]
    if settings.accepts_expired_index():
        command.append('--aptopt=Acquire::Check-Valid-Until "false"')
    command += [release.suite, "-"]
    title = f"bootstrapping Debian {release.suite}"
    sources = [
        [f"deb [check-valid-until=no] {url} {release.suite} main"] for url in fallbacks(release)
    ]
    if not release.has_moved_on:
        sources.insert(0, [])
    if not sources:
        raise HostError(
            f"Only a snapshot of Debian has Slurm {release.name}, and {settings.DEBIAN_FALLBACKS} "
            f"names none.\n  Unset it, or name a copy of the snapshot {release.snapshot}."
        )
    errors = []
    for source in sources:
        archive.seek(0)
        archive.truncate()
        try:
            return _run(title, [*command, *source], Path("/"), output=archive)
        except HostError as error:
            errors.append(str(error))
            if not re.search("404 +Not Found|does not have a Release file", str(error)):
                break
    raise HostError("\n".join(errors))


def _mmdebstrap() -> str:
    """The host's own, or else a copy unpacked in the cache, which installs nothing."""
    if installed := shutil.which("mmdebstrap"):
        return installed
    if not (shutil.which("apt-get") and (os.geteuid() == 0 or shutil.which("newuidmap"))):
        raise HostError(
            "No image registry answers, and mmdebstrap is not here to bootstrap Debian instead.\n"
            "  Run `sudo apt-get install mmdebstrap debian-archive-keyring uidmap`, "
            "or give the engine access to a registry."
        )
    folder = settings.cache_directory() / CACHE
    with locks.exclusively(Path(f"{folder}.lock"), "fetching mmdebstrap"):
        if not (folder / "tool").exists():
            shutil.rmtree(folder, ignore_errors=True)
            _fetch_mmdebstrap(folder / "scratch").rename(folder / "tool")
            shutil.rmtree(folder / "scratch")
    return str(folder / "tool/usr/bin/mmdebstrap")


def _fetch_mmdebstrap(scratch: Path) -> Path:
    (scratch / "lists/partial").mkdir(parents=True)
    apt = ["apt-get", "-o", f"Dir::State::Lists={scratch}/lists", "-o", "Dir::Cache::pkgcache="]
    # An unrelated source may be out of reach; the download says whether that matters.
    with progress.task("reading the lists of apt") as task:
        task.run([*apt, "update"])
    _run("fetching mmdebstrap", [*apt, "download", "mmdebstrap"], scratch)
    (package,) = scratch.glob("mmdebstrap_*.deb")
    _run("unpacking mmdebstrap", ["dpkg", "-x", str(package), "tool"], scratch)
    return scratch / "tool"


def _run(
    title: str, command: list[str], directory: Path, output: IO[bytes] | int = subprocess.DEVNULL
) -> None:
    with progress.task(title) as task:
        status, lines = task.run(command, cwd=directory, stdout=output)
    if status:
        raise build_errors.explain(title, lines)
