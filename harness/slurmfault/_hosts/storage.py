"""Free the space that images and installed software take. What a cluster uses is spared."""

import contextlib
import shutil
from collections.abc import Iterator

from docker.errors import APIError

from slurmfault._base import settings
from slurmfault._hosts import base_image, engine, images, inventory
from slurmfault._site import releases
from slurmfault._site.image import Image

_REPOSITORIES = (images.REPOSITORY, base_image.REPOSITORY)


def _current_tags() -> set[str]:
    return {tag for slurm in releases.RELEASES for tag in images.tags(Image(slurm))}


def free(client: engine.Client, *, current_images: bool) -> Iterator[str]:
    """Yield the name of each thing as it is removed."""
    inventory.sweep(client)
    api = client.api
    spared = set() if current_images else _current_tags()
    ours = f"{engine.LABEL}=image"
    with engine.explained("free space"):
        found = api.images(images.REPOSITORY, filters={"label": ours})
        if current_images:
            found += api.images(base_image.REPOSITORY)
        for tag in (tag for image in found for tag in image["RepoTags"] or ()):
            if tag not in spared and tag.partition(":")[0] in _REPOSITORIES:
                with contextlib.suppress(APIError):  # a container uses it
                    api.remove_image(tag)
                    yield tag
        client.images.prune(filters={"dangling": True, "label": ours})  # left by failed builds
        for volume in api.volumes(filters={"label": f"{engine.LABEL}=software"})["Volumes"] or ():
            with contextlib.suppress(APIError):
                api.remove_volume(volume["Name"])
                yield volume["Name"]
    # A checkout's `make test-cgroup-v2` keeps copies of the images in "guest".
    for folder in ("software", *((base_image.CACHE, "guest") if current_images else ())):
        shutil.rmtree(settings.cache_directory() / folder, ignore_errors=True)
