"""One layer of the image: its inputs, the hash of them, and how the engine builds it."""

import hashlib
import io
import json
import logging
import os
import re
import shlex
import tarfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from slurmfault._base import progress, settings
from slurmfault._base.secrets import without_credentials
from slurmfault._base.text import without_escapes
from slurmfault._hosts import build_errors, engine

_log = logging.getLogger(__name__)

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy")
_APT_STATUS = re.compile(r"(dl|pm)status:.*?:([\d.]+):(.*)")
_NOTE = "slurmfault: "
# The share of an installation that its downloads are taken to be.
_DOWNLOADS = 0.2


@dataclass(frozen=True, kw_only=True)
class Layer:
    name: str
    title: str
    """What the user reads while it is built."""
    parent: str
    """Whatever identifies the content below it."""
    files: Mapping[str, bytes]
    """What is copied to /opt/slurmfault, and the Dockerfile."""
    command: tuple[str, ...]
    variables: Mapping[str, str] = field(default_factory=dict)
    mirrors: tuple[str, ...] = ()
    """The mirrors that apt may fall back on."""

    @property
    def digest(self) -> str:
        contents = {name: hashlib.sha256(data).hexdigest() for name, data in self.files.items()}
        inputs = json.dumps([self.parent, contents, self.command, self.variables], sort_keys=True)
        return hashlib.sha256(inputs.encode()).hexdigest()[:12]


def build(client: engine.Client, layer: Layer, parent: str) -> tuple[str, str]:
    """Build it on the image `parent`. Return the new image's id, and all that the build printed."""
    arguments = {name: os.environ[name] for name in _PROXY_VARIABLES if name in os.environ}
    reports = engine.build(
        client,
        fileobj=_context(layer),
        custom_context=True,
        buildargs={**arguments, "PARENT": parent},
        nocache=True,  # a layer is found by its tag, and its output is needed
    )
    output: list[str] = []
    built: list[str] = []

    def lines() -> Iterator[str]:
        unfinished = ""
        for report in reports:
            if "error" in report:
                raise build_errors.explain(layer.title, [*output, unfinished, report["error"]])
            if "aux" in report:
                built.append(report["aux"]["ID"])
            text = unfinished + without_escapes(report.get("stream", ""))
            *whole, unfinished = text.split("\n")
            yield from whole

    with progress.task(layer.title) as task:
        for line in lines():
            if status := _APT_STATUS.match(line):
                start, share = (
                    (0, _DOWNLOADS) if status[1] == "dl" else (_DOWNLOADS, 1 - _DOWNLOADS)
                )
                task.update(status[3], done=100 * start + share * float(status[2]), total=100)
                continue
            _log.debug("%s: %s", layer.name, without_credentials(line))
            output.append(line)
            if line.startswith(_NOTE):
                progress.say(line.removeprefix(_NOTE))
    return built[-1], "\n".join(output)


def _context(layer: Layer) -> io.BytesIO:
    # These two say how to reach the packages, not which, so they are no part of the digest.
    variables = {
        **layer.variables,
        "ACCEPT_EXPIRED_INDEX": str(int(settings.accepts_expired_index())),
        "FALLBACKS": " ".join(layer.mirrors),
    }
    assignments = (f"{name}={value}" for name, value in variables.items())
    script = _PROLOGUE + shlex.join(["exec", "env", *assignments, "bash", *layer.command])
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in {**layer.files, "layer.sh": script.encode()}.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    buffer.seek(0)
    return buffer


# A base image may put a Python or a compiler of its own first on the PATH, and name its own
# slurm.conf.
_PROLOGUE = """exec 2>&1
rm layer.sh Dockerfile
unset SLURM_CONF
export BASE_PATH="$PATH" PATH="/usr/sbin:/usr/bin:/sbin:/bin:$PATH:/usr/local/sbin:/usr/local/bin"
"""
