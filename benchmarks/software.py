"""What a site's software adds to a run: at first, unchanged, and after an edit."""

import os
import statistics
import tempfile
import time
from pathlib import Path

from slurmfault import Site, _software
from slurmfault._hosts import engine, images
from slurmfault._site import releases
from slurmfault._site.image import Image

ROUNDS = 7
BACKENDS = {"setuptools": "setuptools.build_meta", "hatchling": "hatchling.build"}


def make_project(directory: Path, backend: str) -> Path:
    """Fifty modules and one real dependency. Returns a module to edit."""
    package = directory / "src/mytool"
    package.mkdir(parents=True)
    for name in ("__init__", *(f"part{number}" for number in range(49))):
        (package / f"{name}.py").write_text("VALUE = 0\n" * 200)
    (directory / "pyproject.toml").write_text(
        f'[build-system]\nrequires = ["{backend}"]\nbuild-backend = "{BACKENDS[backend]}"\n'
        '[project]\nname = "mytool"\nversion = "1"\ndependencies = ["submitit==1.5.4"]\n'
    )
    return package / "__init__.py"


def measure(client: engine.Client, image: str, backend: str, directory: Path) -> None:
    volumes: set[str] = set()

    def seconds_to_install() -> float:
        start = time.perf_counter()
        volumes.update(_software.install(client, image, Site(pip=[directory])).volumes)
        return time.perf_counter() - start

    module = make_project(directory, backend)
    first = seconds_to_install()
    times: dict[str, list[float]] = {"unchanged": [], "module edited": [], "module added": []}
    for number in range(ROUNDS):
        times["unchanged"].append(seconds_to_install())
        module.write_text(f"VALUE = {number}\n")
        times["module edited"].append(seconds_to_install())
        module.with_name(f"new{number}.py").touch()
        times["module added"].append(seconds_to_install())
    (volume,) = volumes
    client.volumes.get(volume).remove()
    print(f"{backend}: first install {first:.2f} s")
    for change, seconds in times.items():
        median = statistics.median(seconds)
        print(f"  {change}: {median:.2f} s, at most {max(seconds):.2f}; {median / first:.2f}x")


def main() -> None:
    client = engine.connect()
    image = images.ensure(client, Image(releases.choose(None)))
    os.environ.setdefault("UV_CACHE_DIR", os.path.expanduser("~/.cache/uv"))
    for backend in BACKENDS:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["XDG_CACHE_HOME"] = f"{scratch}/cache"
            measure(client, image, backend, Path(scratch, "project"))
    print(f"load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
