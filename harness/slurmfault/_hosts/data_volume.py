"""A volume that is filled once, for several clusters to read."""

import secrets
from collections.abc import Iterable

from docker.types import Mount

from slurmfault._hosts import engine, images, inventory
from slurmfault._site.site import Site


def create(archive: Iterable[bytes], site: Site, slurm: str) -> str:
    """Unpack a tar archive into a new volume, and return its name.

    It has a cluster's labels, so the next run removes it if this one dies.
    """
    client, name = engine.connect(), f"slurmfault-data-{secrets.token_hex(4)}"
    image = images.ensure(client, images.of_site(site, slurm))
    labels = inventory.labels(name, slurm=slurm, detached=False)
    try:
        with engine.explained("copy the data"):
            client.volumes.create(name, labels=labels)
            # The engine copies only into a container, which need not run.
            container = client.containers.create(
                image, labels=labels, mounts=[Mount("/data", name)], network_disabled=True
            )
            client.api.put_archive(str(container.id), "/data", archive)
            container.remove()
    except BaseException:
        remove(name)
        raise
    return name


def remove(name: str) -> None:
    inventory.remove(engine.connect(), name)
