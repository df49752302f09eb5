"""Third-party software for the hosts, installed on this machine because they have no network.

Each environment's packages go into a read-only volume that is kept between runs. What changes
often, the user's own projects, is a small archive that each host unpacks as it starts.
"""

import io
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from slurmfault._base import settings
from slurmfault._base.errors import HostError, SlurmfaultError
from slurmfault._hosts import engine
from slurmfault._hosts.host import Host
from slurmfault._site.packages import DEFAULT, Environment
from slurmfault._site.site import Site, environments
from slurmfault._software import layout, projects, requirements, tree
from slurmfault._software.conda import CondaSettings
from slurmfault._software.layout import Layout
from slurmfault._software.pip_settings import PipSettings
from slurmfault._software.volumes import Volumes

__all__ = ["Installed", "install"]


@dataclass
class Installed:
    """What a cluster needs in order to have a site's software."""

    #: Volumes by name, and where every host is to mount them.
    volumes: dict[str, str] = field(default_factory=dict)
    archive: bytes = b""
    #: What goes at the front of PATH.
    path: str = ""

    def deliver(self, host: Host) -> None:
        """Finish the job on a host that has the volumes, before it runs a user's command."""
        if self.archive:
            host.call("put", directory="/", data=self.archive, user="root")
        if self.path:
            edit = f"s|^PATH=|PATH={self.path}:|"
            done = host.run(["sed", "--null-data", "--in-place", edit, layout.LOGIN_ENVIRONMENT])
            if done.returncode != 0:
                raise SlurmfaultError(f"Cannot set PATH on {host.name}: {done.stderr}")


def install(client: engine.Client, image: str, site: Site) -> Installed:
    """Install whatever of the site's software is not cached yet.

    Raises `UsageError`, with the installer's own reason, for what cannot be installed.
    """
    if not environments(site):
        return Installed()
    try:
        with engine.explained("install software"), tempfile.TemporaryDirectory() as scratch:
            return _install(Volumes(client, image), site, Path(scratch))
    except OSError as error:
        raise HostError(f"Cannot install the site's software on this machine: {error}") from None


def _install(volumes: Volumes, site: Site, scratch: Path) -> Installed:
    installed = Installed()
    files = _Files(scratch / "root")
    for environment in environments(site):
        recipe = _recipe(environment, wheel_directory=Path(tempfile.mkdtemp(dir=scratch)))
        filled = volumes.get(recipe)
        installed.volumes[filled.volume] = recipe.layout.prefix
        if recipe.wheels and filled.target:
            recipe.build_projects(files.at(recipe.layout.projects), filled.target)
        # An environment's name holds nothing that Lua, sed or a shell would need escaped.
        path = ":".join(recipe.layout.programs)
        if environment.name != DEFAULT:
            modulefile = f"{layout.MODULEFILES}/{environment.name}.lua"
            files.write(modulefile, f'prepend_path("PATH", "{path}")\n')
            continue
        installed.path = path
        files.write(layout.PROFILE, f'PATH="{path}:$PATH"\n')
        if filled.target:
            # Scripts say `module load python; python ...`, and expect the site's packages.
            files.write(layout.MODULE_PYTHON, f'#!/bin/sh\nexec {recipe.python} "$@"\n')
    installed.archive = files.packed()
    return installed


def _recipe(environment: Environment, wheel_directory: Path) -> tree.Recipe:
    root = settings.project_root()
    pip_settings = PipSettings(root)
    wanted = requirements.read(environment.pip, root)
    return tree.Recipe(
        layout=Layout(environment.name),
        conda_specs=environment.conda,
        requirements=wanted,
        wheels=tuple(
            projects.build(each, pip_settings, wheel_directory) for each in wanted.projects
        ),
        pip_settings=pip_settings,
        conda_settings=CondaSettings(),
    )


class _Files:
    """Files for a host's own filesystem, gathered under a local directory."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def at(self, path_on_host: str) -> Path:
        return self._root / path_on_host.lstrip("/")

    def write(self, path_on_host: str, text: str) -> None:
        path = self.at(path_on_host)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755 if text.startswith("#!") else 0o644)

    def packed(self) -> bytes:
        archive = io.BytesIO()
        tree.pack(self._root, archive)
        return archive.getvalue()
