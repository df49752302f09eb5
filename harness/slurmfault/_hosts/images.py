"""The cluster's image: one per Slurm version, tagged by a hash of its inputs, built once."""

import functools
import hashlib
import io
import os
import re
import sys
import tarfile
from pathlib import Path

import docker
from filelock import FileLock, Timeout

from slurmfault._base import settings
from slurmfault._base.text import without_escapes
from slurmfault._hosts import base_image, engine
from slurmfault._hosts.base_image import Progress
from slurmfault._site.releases import RELEASES

REPOSITORY = "slurmfault"

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy")
_MILESTONE = re.compile(r"Step \d+/\d+ : RUN|Need to get |Setting up slurmctld")


def to_stderr(message: str) -> None:
    print(f"slurmfault: {message}", file=sys.stderr, flush=True)


@functools.cache
def _context() -> bytes:
    """The build context. It has no dates or owners, so equal inputs give equal bytes."""
    package = Path(__file__).parents[1]
    sources = {"": settings.data_directory("cluster")}
    sources["lib/slurmfault/mitigations/"] = package / "mitigations"
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for prefix, root in sources.items():
            for path in sorted(root.rglob("*")):
                if path.is_file() and "__pycache__" not in path.parts:
                    content = path.read_bytes()
                    entry = tarfile.TarInfo(prefix + path.relative_to(root).as_posix())
                    entry.size = len(content)
                    archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def tag(slurm: str) -> str:
    digest = hashlib.sha256(RELEASES[slurm].suite.encode() + _context()).hexdigest()
    return f"{REPOSITORY}:{slurm}-{digest[:12]}"


def is_built(client: docker.DockerClient, slurm: str) -> bool:
    return bool(client.api.images(tag(slurm), quiet=True))


def ensure(client: docker.DockerClient, slurm: str, progress: Progress = to_stderr) -> str:
    """Return the image's tag, after building it if need be."""
    with engine.explained("build the image"):
        if not is_built(client, slurm):
            lock = FileLock(settings.cache_directory() / f"image-{slurm}.lock")
            try:
                lock.acquire(blocking=False)
            except Timeout:
                progress(f"waiting for another run to build the Slurm {slurm} image")
                lock.acquire()
            try:
                if not is_built(client, slurm):
                    _build(client, slurm, progress)
            finally:
                lock.release()
    return tag(slurm)


def _build(client: docker.DockerClient, slurm: str, progress: Progress) -> None:
    progress(f"building {tag(slurm)}; the first build takes a minute or two")
    base_image.ensure(client, RELEASES[slurm].suite, progress)
    arguments = {name: os.environ[name] for name in _PROXY_VARIABLES if name in os.environ}
    arguments |= {
        "SUITE": RELEASES[slurm].suite,
        "SLURM": slurm,
        "ACCEPT_EXPIRED_INDEX": str(int(settings.accepts_expired_index())),
    }
    output = ""
    for report in client.api.build(
        fileobj=io.BytesIO(_context()),
        custom_context=True,
        tag=tag(slurm),
        buildargs=arguments,
        rm=True,
        forcerm=True,
        decode=True,
    ):
        text = without_escapes(report.get("stream", ""))
        output += text
        if "error" in report:
            raise base_image.failure(f"Building the Slurm {slurm} image", output + report["error"])
        for line in filter(_MILESTONE.match, text.splitlines()):
            progress(line.strip())
    progress(f"built {tag(slurm)}")
