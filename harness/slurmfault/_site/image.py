"""The description of the image that all hosts of a cluster run."""

from dataclasses import dataclass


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
