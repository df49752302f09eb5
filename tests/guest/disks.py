"""Make the guest's read-only disks on the host, from Docker images, and cache them."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from slurmfault._base import progress, settings
from slurmfault._base.errors import HostError
from slurmfault._hosts import base_image, build_errors, engine, images, inventory
from slurmfault._site import releases

HERE = Path(__file__).parent
CHECKOUT = HERE.parents[1]
GUEST_FILES = [HERE / "Dockerfile", HERE / "fstab", HERE / "guest.service"]
GUEST_PYTHON = "3.13"


def cache():
    folder = settings.cache_directory() / "guest"
    folder.mkdir(exist_ok=True)
    return folder


def system_disk(client):
    """The guest's root filesystem, which has the harness's dependencies but not its code."""
    inputs = b"".join(path.read_bytes() for path in [*GUEST_FILES, CHECKOUT / "pyproject.toml"])
    disk = cache() / f"system-{hashlib.sha256(inputs).hexdigest()[:12]}.squashfs"
    if not disk.exists():
        _export(client, _build_system(client), disk)
    return disk


def image_disk(client, tag):
    """The files of the cluster's image."""
    disk = cache() / f"{tag.partition(':')[2]}.squashfs"
    if not disk.exists():
        _export(client, tag, disk)
    return disk


def write_hollow_image(client, tag, path):
    """Write, for `docker load`, an image with the name and settings of `tag` and no files."""
    real = client.api.inspect_image(tag)
    layer = bytes(2 * tarfile.BLOCKSIZE)
    image_settings = {
        "architecture": real["Architecture"],
        "os": real["Os"],
        "config": real["Config"],
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"]}]
    members = {
        "layer.tar": layer,
        "config.json": json.dumps(image_settings).encode(),
        "manifest.json": json.dumps(manifest).encode(),
    }
    with tarfile.open(path, "w") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))


def _build_system(client):
    progress.say("building the guest's system; the first build takes a few minutes")
    base_image.ensure(client, releases.RELEASES["24.11"])
    with tempfile.TemporaryDirectory(prefix="slurmfault-") as context:
        for path in GUEST_FILES:
            shutil.copy(path, context)
        site = Path(context, "site")
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", site]
        pip += ["--python-version", GUEST_PYTHON, "--only-binary", ":all:", CHECKOUT]
        if subprocess.run(pip).returncode:
            raise HostError("pip could not fetch the harness's dependencies for the guest.")
        # Its metadata stays, for pytest to find the plugin. The code comes with each run.
        shutil.rmtree(site / "slurmfault")

        tag = f"{images.REPOSITORY}:guest"
        arguments = {name: os.environ[name] for name in os.environ if name.endswith("_proxy")}
        arguments["ACCEPT_EXPIRED_INDEX"] = str(int(settings.accepts_expired_index()))
        output = ""
        for report in engine.build(client, path=context, tag=tag, buildargs=arguments):
            output += report.get("stream", "")
            if "error" in report:
                raise build_errors.explain("building the guest", [output, report["error"]])
    return tag


def _export(client, tag, disk):
    """Write an image's files to `disk`, in place of that disk's earlier versions."""
    progress.say(f"writing {tag} to {disk}")
    for earlier in cache().glob(disk.name.partition("-")[0] + "-*"):
        earlier.unlink()
    partial = disk.with_suffix(".partial")
    # Uncompressed, to spare an emulated processor. /.dockerenv would mislead systemd.
    command = ["sqfstar", "-quiet", "-no-progress", "-noI", "-noD", "-noF", partial, ".dockerenv"]
    container = client.containers.create(
        tag, "true", labels=inventory.helper_labels(), network_disabled=True
    )
    try:
        with subprocess.Popen(command, stdin=subprocess.PIPE) as writer:
            writer.stdin.writelines(container.export())
    finally:
        container.remove()
    if writer.returncode:
        raise HostError(f"sqfstar could not write {partial}. Is the disk full?")
    partial.rename(disk)
