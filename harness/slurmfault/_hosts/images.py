"""The cluster's image, as layers that are each tagged by a hash of their inputs and built once.

From the bottom: Slurm and the other packages, the accounting database, the site's own system
packages, and the agent. A change rebuilds only its own layer and those above it.
"""

import functools
import re
from contextlib import AbstractContextManager
from pathlib import Path

from slurmfault._base import settings
from slurmfault._hosts import base_image, engine, layers, locks
from slurmfault._hosts.layers import Layer
from slurmfault._site import releases
from slurmfault._site.image import Image, image_of
from slurmfault._site.site import Site

REPOSITORY = "slurmfault"

_TOP = "agent"
_RELEASE = re.compile(r"^slurmfault: this is Slurm (\S+)$", re.MULTILINE)


def of_site(site: Site, slurm: str) -> Image:
    """The image of a site, for which the release `slurm` was asked. See `slurm_of`."""
    return image_of(site, releases.get(slurm_of(site, slurm)))


def slurm_of(site: Site, asked: str) -> str:
    """The release that a cluster of this site runs: its base image's, or else the one asked for.

    With a base image this needs the engine, and the first time it builds the lowest layer.
    """
    if site.base_image is None:
        return asked
    client = engine.connect()
    with engine.explained("build the image"):
        parent = base_image.of_user(client, site.base_image)
        packages = _packages(Image(asked, site.base_image), parent)
        with _lock(packages):
            # The release is part of the tag, so that no container need be started to read it.
            suffix = _tag("", packages).partition(":")[2]
            for found in client.api.images(f"{REPOSITORY}:*{suffix}"):
                for name in found["RepoTags"]:
                    if name.endswith(suffix):
                        return str(name.partition(":")[2].removesuffix(suffix))
            base_image.require_usable(client, site.base_image, parent)
            built, output = layers.build(client, packages, parent)
            slurm: str = _RELEASE.findall(output)[-1]
            client.api.tag(built, REPOSITORY, slurm + suffix)
            return slurm


def tags(image: Image) -> list[str]:
    """The tags of its layers, from the bottom. The last one is the image's own."""
    return [_tag(image.slurm, layer) for layer in _layers(image, _base(image))]


def tag(image: Image) -> str:
    return tags(image)[-1]


def is_built(client: engine.Client, image: Image) -> bool:
    return _exists(client, tag(image))


def ensure(client: engine.Client, image: Image) -> str:
    """Return the image's tag, after building the layers that are missing."""
    with engine.explained("build the image"):
        base = _base(image)
        return _ensure(client, image, base, _layers(image, base))


def _ensure(client: engine.Client, image: Image, base: str, stack: list[Layer]) -> str:
    if not stack:
        if image.base is None:
            return base_image.ensure(client, releases.RELEASES[image.slurm])
        return base
    *below, layer = stack
    name = _tag(image.slurm, layer)
    if not _exists(client, name):
        with _lock(layer):
            if not _exists(client, name):
                built, _ = layers.build(client, layer, _ensure(client, image, base, below))
                client.api.tag(built, REPOSITORY, name.partition(":")[2])
    return name


def _exists(client: engine.Client, name: str) -> bool:
    return bool(client.api.images(name, quiet=True))


def _lock(layer: Layer) -> AbstractContextManager[None]:
    return locks.exclusively(settings.cache_directory() / f"image-{layer.digest}.lock", layer.title)


def _tag(slurm: str, layer: Layer) -> str:
    name = "" if layer.name == _TOP else f"{layer.name}-"
    return f"{REPOSITORY}:{slurm}-{name}{layer.digest}"


def _base(image: Image) -> str:
    """What identifies the base. A user's is known by its id, since its name can move."""
    if image.base is None:
        return releases.RELEASES[image.slurm].base
    return base_image.of_user(engine.connect(), image.base)


def _packages(image: Image, base: str) -> Layer:
    what = f"Slurm {image.slurm}" if image.base is None else f"on {image.base}"
    return Layer(
        name="packages",
        title=f"building {what}: packages",
        parent=base,
        files=_files("setup/apt.sh", "setup/packages.sh", dockerfile="Dockerfile"),
        command=("setup/packages.sh",),
        variables={"SLURM": image.slurm if image.base is None else ""},
        mirrors=base_image.fallbacks(releases.get(image.slurm) if image.base is None else None),
    )


def _layers(image: Image, base: str) -> list[Layer]:
    stack = [_packages(image, base)]

    def add(name: str, what: str, files: dict[str, bytes], *command: str) -> None:
        stack.append(
            Layer(
                name=name,
                title=f"building Slurm {image.slurm}: {what}",
                parent=stack[-1].digest,
                files=files,
                command=command,
                variables={"SLURM": image.slurm},
                mirrors=stack[0].mirrors,
            )
        )

    if image.base is not None:
        add("adopted", f"adapting {image.base}", _files("setup/adopt.sh"), "setup/adopt.sh")
    database = _files("setup/accounting.sh", "config/mariadb.cnf", "config/slurmdbd.conf")
    add("database", "the accounting database", database, "setup/accounting.sh")
    if image.apt:
        files = _files("setup/apt.sh", "setup/extra.sh")
        add("apt", ", ".join(image.apt), files, "setup/extra.sh", *image.apt)
    add(_TOP, "the agent", _files(*_sources()), "setup/site.sh")
    return stack


def _files(*names: str, dockerfile: str = "layer.Dockerfile") -> dict[str, bytes]:
    sources = _sources()
    return {**{name: sources[name] for name in names}, "Dockerfile": sources[dockerfile]}


@functools.cache
def _sources() -> dict[str, bytes]:
    """Every file that goes into the image, by its path under /opt/slurmfault."""
    package = Path(__file__).parents[1]
    roots = {"": settings.data_directory("cluster")}
    roots["lib/slurmfault/mitigations/"] = package / "mitigations"
    roots["slurmfault/_protocol/"] = package / "_protocol"
    return {
        prefix + path.relative_to(root).as_posix(): path.read_bytes()
        for prefix, root in roots.items()
        for path in sorted(root.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
