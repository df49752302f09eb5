"""Where software lives on a host, and what it has to run on."""

from dataclasses import dataclass

IMAGE_PYTHON = "/usr/bin/python3"
SOFTWARE = "/opt/software"
#: The program that the image's own `python` module provides.
MODULE_PYTHON = "/opt/apps/python/bin/python"


@dataclass(frozen=True)
class Target:
    """A Python (`3.13`), a C library (`2.41`) and a processor (`x86_64`) to install for."""

    python: str
    glibc: str
    machine: str

    @property
    def site_packages(self) -> str:
        return f"lib/python{self.python}/site-packages"


@dataclass(frozen=True)
class Layout:
    """The paths of one environment: a Lmod module, or the one named `default`."""

    name: str

    @property
    def prefix(self) -> str:
        """The read-only volume with the packages."""
        return f"{SOFTWARE}/{self.name}"

    @property
    def projects(self) -> str:
        """The user's own projects, copied in at each start."""
        return f"/opt/projects/{self.name}"

    @property
    def programs(self) -> tuple[str, ...]:
        return f"{self.projects}/bin", f"{self.prefix}/bin"
