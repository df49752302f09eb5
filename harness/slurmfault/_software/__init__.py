"""Third-party software for the hosts, installed on this machine because they have no network.

Each environment's packages go into a read-only volume that is kept between runs. What changes
often, the user's own projects, is a small archive that each host unpacks as it starts.
"""

import io
import json
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from slurmfault._base import settings
from slurmfault._base.errors import HostError, SlurmfaultError, UsageError
from slurmfault._base.text import for_terminal
from slurmfault._hosts import base_image, engine
from slurmfault._hosts.host import Host
from slurmfault._protocol.paths import BACKED_SOFTWARE, SHARED_SOFTWARE
from slurmfault._protocol.requests import Unpack
from slurmfault._site.packages import DEFAULT, Environment
from slurmfault._site.site import Site, environments
from slurmfault._software import layout, origins, projects, requirements, tree
from slurmfault._software.conda import CondaSettings
from slurmfault._software.layout import Layout
from slurmfault._software.pip_settings import PipSettings
from slurmfault._software.volumes import Volumes

__all__ = ["Installed", "install"]

# A prefix is compiled into its programs, so it keeps its path.
_SHARE = 'mkdir -p "$2"; mount --bind "$1" "$2"; ls "${3%/*}" > /dev/null; mount --bind "$3" "$1"'


@dataclass
class Installed:
    """What a cluster needs in order to have a site's software."""

    #: Volumes by name, and where every host is to mount them.
    volumes: dict[str, str] = field(default_factory=dict)
    archive: bytes = b""
    #: The argument of activate.py, if there is anything for it to do.
    activation: str = ""

    #: Whether the hosts read those volumes through the shared filesystem.
    is_shared: bool = False

    def deliver(self, host: Host) -> None:
        """Finish the job on a host that has the volumes, before it runs a user's command."""
        for prefix in self.volumes.values() if self.is_shared else ():
            name = prefix.removeprefix(layout.SOFTWARE)
            places = [prefix, BACKED_SOFTWARE + name, SHARED_SOFTWARE + name]
            if (done := host.run(["sh", "-ec", _SHARE, "sh", *places])).returncode != 0:
                raise SlurmfaultError(
                    f"Cannot share {prefix} on {host.name}: {done.stderr.strip()}"
                )
        if self.archive:
            host.call(Unpack("/", self.archive, "root"))
        if self.activation:
            program = Path(__file__).with_name("activate.py").read_text()
            done = host.run([layout.IMAGE_PYTHON, "-ISc", program, self.activation])
            if done.returncode != 0:
                reason = for_terminal(done.stderr).strip() or "It did not finish in time."
                raise UsageError(f"Cannot activate the site's software on {host.name}. {reason}")


def install(client: engine.Client, image: str, site: Site) -> Installed:
    """Install whatever of the site's software is not cached yet.

    Raises `UsageError`, with the installer's own reason, for what cannot be installed.
    """
    if not (environments(site) or site.apt or site.base_image):
        return Installed()
    try:
        with engine.explained("install software"), tempfile.TemporaryDirectory() as scratch:
            installed = Installed(
                activation=_activation(client, image, site), is_shared=site.shared_software
            )
            if environments(site):
                _install(installed, Volumes(client, image), site, Path(scratch))
            return installed
    except UsageError as error:
        # pytest would print the arguments of the frames below, with the passwords in their URLs.
        raise error.with_traceback(None) from None
    except OSError as error:
        raise HostError(f"Cannot install the site's software on this machine: {error}") from None


def _install(installed: Installed, volumes: Volumes, site: Site, scratch: Path) -> None:
    files = _Files(scratch / "root")
    for environment in environments(site):
        recipe = _recipe(environment, wheel_directory=Path(tempfile.mkdtemp(dir=scratch)))
        filled = volumes.get(recipe)
        installed.volumes[filled.volume] = recipe.layout.prefix
        if recipe.wheels and filled.target:
            recipe.build_projects(files.at(recipe.layout.projects), filled.target)
        if environment.name == DEFAULT and filled.target:
            # Scripts say `module load python; python ...`, and expect the site's packages.
            files.write(layout.MODULE_PYTHON, f'#!/bin/sh\nexec {recipe.python} "$@"\n')
    installed.archive = files.packed()


def _activation(client: engine.Client, image: str, site: Site) -> str:
    layouts = [Layout(environment.name) for environment in environments(site)]
    request = {
        "environments": [
            {
                "module": None if each.name == DEFAULT else each.name,
                "prefix": each.prefix,
                "programs": each.programs,
            }
            for each in layouts
        ],
        "image_variables": base_image.variables(client, image) if site.base_image else {},
        "choose_mpi_plugin": "mpidefault" not in map(str.lower, site.config),
    }
    return json.dumps(request)


def _recipe(environment: Environment, wheel_directory: Path) -> tree.Recipe:
    root = settings.project_root()
    wanted = requirements.read(environment.pip, root)
    found = origins.follow(
        wanted,
        root,
        lambda project, declared: projects.build(
            project, PipSettings(root, declared.indexes), wheel_directory
        ),
    )
    return tree.Recipe(
        layout=Layout(environment.name),
        conda_specs=environment.conda,
        requirements=wanted,
        origins=found,
        pip_settings=PipSettings(root, found.indexes, wanted),
        conda_settings=CondaSettings(),
    )


class _Files:
    """Files for a host's own filesystem, gathered under a local directory."""

    def __init__(self, root: Path) -> None:
        self._root = root
        root.mkdir()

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
