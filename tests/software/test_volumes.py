"""What is installed again and what is reused, on the real engine."""

import contextlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from docker.errors import NotFound

from slurmfault import Site, UsageError, _software
from slurmfault._hosts import engine, images, inventory
from slurmfault._site import releases
from slurmfault._site.image import Image
from slurmfault._software import tree, volumes

pytestmark = pytest.mark.engine


@pytest.fixture(scope="module")
def client():
    return engine.connect()


@pytest.fixture(scope="module")
def image(client):
    return images.ensure(client, Image(releases.choose(None)))


@pytest.fixture
def volume_of(client, image, own_cache):
    def install(**fields):
        (volume,) = _software.install(client, image, Site(**fields)).volumes
        return volume

    return install


def test_the_same_inputs_are_installed_once_even_at_the_same_time(volume_of, make_wheel, capsys):
    pip = [make_wheel("tool"), make_wheel("helper")]

    with ThreadPoolExecutor() as pool:
        names = set(pool.map(lambda entries: volume_of(pip=entries), [pip, pip[::-1]]))

    assert len(names) == 1
    assert capsys.readouterr().err.count("installing /opt/software/default") == 1


def test_editing_a_requirements_file_installs_again(volume_of, make_wheel, tmp_path):
    requirements = tmp_path / "requirements.txt"
    requirements.write_text(str(make_wheel("tool", "1.0")))
    before = volume_of(pip=[requirements])

    requirements.write_text(str(make_wheel("tool", "2.0")))

    assert volume_of(pip=[requirements]) != before


def test_only_a_change_of_dependencies_installs_a_project_again(volume_of, project, make_wheel):
    before = volume_of(pip=[project])

    (project / "mytool/more.py").write_text("")
    assert volume_of(pip=[project]) == before

    with (project / "pyproject.toml").open("a") as file:
        file.write(f'dependencies = ["helper @ {make_wheel("helper").as_uri()}"]\n')
    assert volume_of(pip=[project]) != before


def test_only_what_needs_the_images_python_is_installed_for_each_image(
    volume_of, make_wheel, conda_channel, monkeypatch
):
    monkeypatch.setenv("CONDA_CHANNELS", conda_channel.as_uri())
    pip = [make_wheel("tool")]
    with_pip, with_conda = volume_of(pip=pip), volume_of(conda=["where"])

    describe = volumes.Volumes._describe_image
    monkeypatch.setattr(
        volumes.Volumes, "_describe_image", lambda self: replace(describe(self), python="3.8")
    )

    assert volume_of(conda=["where"]) == with_conda
    assert volume_of(pip=pip) != with_pip


def test_a_wheel_for_another_python_is_refused_with_the_remedy(volume_of, make_wheel):
    wheel = make_wheel("tool", tag="cp38-cp38-linux_x86_64")

    with pytest.raises(UsageError, match=r'add conda=\["python=3'):
        volume_of(pip=[f"--find-links {wheel.parent}", "--no-index", "tool"])


def test_a_removed_volume_is_made_again(volume_of, make_wheel, client):
    pip = [make_wheel("tool")]
    client.volumes.get(volume_of(pip=pip)).remove()

    assert client.volumes.get(volume_of(pip=pip))


def test_an_interrupted_install_leaves_no_volume(volume_of, make_wheel, own_cache, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(tree, "pack", interrupt)

    with pytest.raises(KeyboardInterrupt):
        volume_of(pip=[make_wheel("tool")])

    assert own_cache.volumes() == []


def test_a_killed_installs_volume_is_removed_and_not_used(volume_of, make_wheel, own_cache, image):
    wheel = str(make_wheel("tool"))
    killed_before_the_last_step = f"""
import os
from slurmfault import Site
from slurmfault._hosts import engine
from slurmfault import _software
_software.tree.pack = lambda *arguments: os.kill(os.getpid(), 9)
_software.install(engine.connect(), {image!r}, Site(pip=[{wheel!r}]))
"""
    assert subprocess.run([sys.executable, "-c", killed_before_the_last_step]).returncode == -9
    (half_filled,) = own_cache.volumes()

    volume = volume_of(pip=[wheel])

    assert own_cache.volumes() == [volume] != [half_filled]


def test_a_killed_installs_container_stops_and_is_swept(client, make_wheel, own_cache, image):
    killed_while_compiling = f"""
import os
from docker.models.containers import Container
from slurmfault import Site
from slurmfault._hosts import engine
from slurmfault import _software
_software.volumes.Volumes(engine.connect(), {image!r})  # its own container ends in time
_software.volumes._COMPILE = "import time; time.sleep(600)"
Container.wait = lambda self: (print(self.id, flush=True), os.kill(os.getpid(), 9))
_software.install(engine.connect(), {image!r}, Site(pip=[{str(make_wheel("tool"))!r}]))
"""
    owner = subprocess.run([sys.executable, "-c", killed_while_compiling], capture_output=True)
    container = owner.stdout.decode().strip()
    assert owner.returncode == -9, owner.stderr

    with contextlib.suppress(NotFound):  # another worker has swept already
        client.api.wait(container, timeout=60)
    inventory.sweep(client)

    assert client.api.containers(all=True, filters={"id": container}) == []
