"""Make one environment's files on this machine, as they will be on the cluster's hosts."""

import shutil
import stat
import tarfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from slurmfault._base import settings
from slurmfault._base.progress import Task
from slurmfault._software import conda, pip
from slurmfault._software.layout import IMAGE_PYTHON, Layout, Target
from slurmfault._software.origins import Origins
from slurmfault._software.pip_settings import PipSettings
from slurmfault._software.projects import Wheel
from slurmfault._software.requirements import Requirements


@dataclass(frozen=True)
class Built:
    #: What the environment's Python packages are for. None if it has no Python.
    target: Target | None
    #: True if it runs on the image's Python, and so cannot serve another image.
    needs_image: bool


@dataclass(frozen=True)
class Recipe:
    """All that decides an environment's contents, apart from the image."""

    layout: Layout
    conda_specs: tuple[str, ...]
    requirements: Requirements
    origins: Origins
    pip_settings: PipSettings
    conda_settings: conda.CondaSettings

    @property
    def wheels(self) -> list[Wheel]:
        return self.origins.wheels

    @property
    def python(self) -> str:
        return f"{self.layout.prefix}/bin/python3"

    @property
    def uses_pip(self) -> bool:
        return bool(self.requirements.lines or self.wheels)

    @property
    def inputs(self) -> object:
        """For a cache key. The source of the user's own projects is left out."""
        wanted = self.requirements
        return [
            self.layout.prefix,
            [sorted(self.conda_specs), self.conda_settings.sources] if self.conda_specs else None,
            [sorted(wanted.lines), sorted(wanted.constraints), sorted(wanted.digests)],
            sorted((wheel.name, wheel.needs) for wheel in self.wheels),
            [self.pip_settings.sources, self.origins.inputs] if self.uses_pip else None,
        ]

    def build(self, tree: Path, image: Target, task: Task | None = None) -> Built:
        """Install everything into `tree`, except the user's own projects."""
        tree.mkdir()
        if self.conda_specs:
            conda.install(
                self.conda_settings,
                self.conda_specs,
                tree=tree,
                prefix=self.layout.prefix,
                machine=image.machine,
                task=task,
            )
        if version := conda.python_version(tree):
            target = replace(image, python=version, glibc=conda.GLIBC)
        elif self.uses_pip:
            target = image
            _make_virtual_environment(tree, target)
        else:
            return Built(target=None, needs_image=False)
        if self.uses_pip:
            self._install_requirements(tree, target, task)
        # Both come after site-packages, so a slurmfault that the user installs is not shadowed.
        (tree / target.site_packages / "zz_slurmfault.pth").write_text(
            f"import site; site.addsitedir({f'{self.layout.projects}/{target.site_packages}'!r})\n"
            + (settings.data_directory("cluster") / "setup/slurmfault.pth").read_text()
        )
        return Built(target, needs_image=version is None)

    def build_projects(self, tree: Path, target: Target) -> None:
        """Install only the user's own projects into `tree`."""
        pip.install(
            self.pip_settings,
            *("--no-deps", "--no-cache", *(wheel.requirement for wheel in self.wheels)),
            tree=tree,
            target=target,
            python=self.python,
            what=", ".join(wheel.name for wheel in self.wheels),
        )
        for wheel in self.wheels:
            for member, source in wheel.edits.items():
                installed = tree / target.site_packages / member
                if installed.exists():  # a marker may have left the whole project out
                    shutil.copyfile(source, installed)

    def _install_requirements(self, tree: Path, target: Target, task: Task | None) -> None:
        lines = [*self.requirements.lines, *(wheel.requirement for wheel in self.wheels)]
        options = []
        for kind, listed in (("requirement", lines), ("constraint", self.requirements.constraints)):
            if listed:
                path = tree.with_name(f"{kind}s.txt")
                path.write_text("\n".join(listed))
                options.append(f"--{kind}={path}")
        if self.origins.pinned:
            pins = tree.with_name("pins") / "pyproject.toml"
            pins.parent.mkdir()
            pins.write_text(self.origins.as_pyproject())
            options.append(f"--requirement={pins}")
        pip.install(
            self.pip_settings,
            *options,
            tree=tree,
            target=target,
            python=self.python,
            what=f"the pip packages of {self.layout.prefix}",
            task=task,
            without=tuple({wheel.name for wheel in self.wheels}),
        )


def _make_virtual_environment(tree: Path, target: Target) -> None:
    (tree / "pyvenv.cfg").write_text(
        f"home = {Path(IMAGE_PYTHON).parent}\ninclude-system-site-packages = false\n"
    )
    (tree / "bin").mkdir(exist_ok=True)
    for name in ("python", "python3", f"python{target.python}"):
        (tree / "bin" / name).symlink_to(IMAGE_PYTHON)


def pack(tree: Path, into: IO[bytes]) -> None:
    """Write a tar of what `tree` holds, owned by root and readable by all whatever our umask."""

    def publish(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = "root"
        member.mode = 0o755 if member.mode & stat.S_IXUSR else 0o644
        member.mtime = int(member.mtime)  # a fraction would cost a second header per file
        return member

    with tarfile.open(fileobj=into, mode="w") as archive:
        for child in sorted(tree.iterdir()):
            archive.add(child, child.name, filter=publish)
