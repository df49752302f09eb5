"""The description of the image that all hosts of a cluster run."""

from dataclasses import dataclass

from slurmfault._site import services
from slurmfault._site.releases import Release
from slurmfault._site.site import Site, environments


@dataclass(frozen=True)
class Image:
    slurm: str
    """The release. With a `base`, it is the one that `images.slurm_of` reads from that."""
    base: str | None = None
    """The name of a user's own image. None stands for the Debian that packages the release."""
    apt: tuple[str, ...] = ()
    """System packages besides those that every image has. Their order does not matter."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "apt", tuple(sorted(set(self.apt))))


def image_of(site: Site, release: Release) -> Image:
    """The image of a site that really runs that release."""
    packages = system_packages(site, release) + services.packages(site, release)
    return Image(release.name, site.base_image, packages)


def system_packages(site: Site, release: Release) -> tuple[str, ...]:
    """Those of `Site.apt`, and what Slurm needs to launch an Open MPI that the site names."""
    named = [*site.apt, *(spec for each in environments(site) for spec in (*each.conda, *each.pip))]
    # libopenmpi-dev brings them itself.
    if any("openmpi" in name for name in named) and "libopenmpi-dev" not in site.apt:
        return (*site.apt, *release.pmix_packages)
    return tuple(site.apt)
