"""Packages, channels and servers that the tests make for themselves."""

import functools
import hashlib
import http.server
import io
import json
import os
import ssl
import subprocess
import tarfile
import threading
import zipfile

import pytest

from slurmfault._hosts import engine
from slurmfault._software import volumes


@pytest.fixture
def make_wheel(tmp_path):
    """Write a wheel into `tmp_path/simple/NAME`, which makes `tmp_path/simple` an index."""

    def make(name, version="1.0", requires=(), tag="py3-none-any"):
        info = f"{name}-{version}.dist-info"
        needs = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
        files = {
            f"{name}/__init__.py": f"def main():\n    print('{name} {version}')\n",
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
            f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
            f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        }
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
        path = tmp_path / "simple" / name / f"{name}-{version}-{tag}.whl"
        path.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(path, "w") as wheel:
            for member, text in files.items():
                wheel.writestr(member, text)
        return path

    return make


@pytest.fixture
def make_conda_package(tmp_path):
    """Add a package to the channel `tmp_path/lab`. Its files may say @PREFIX@."""
    placeholder = "/opt/anaconda1anaconda2anaconda3"
    folder, records = tmp_path / "lab/noarch", {}

    def make(name, files, build="0"):
        index = {"name": name, "version": "1.0", "build": build, "build_number": 0, "depends": []}
        index |= {"noarch": "generic", "subdir": "noarch"}
        members = {
            **{path: text.replace("@PREFIX@", placeholder) for path, text in files.items()},
            "info/index.json": json.dumps(index),
            "info/files": "".join(f"{path}\n" for path in files),
            "info/has_prefix": "".join(f"{placeholder} text {path}\n" for path in files),
        }
        package = folder / f"{name}-1.0-{build}.tar.bz2"
        folder.mkdir(parents=True, exist_ok=True)
        with tarfile.open(package, "w:bz2") as archive:
            for path, text in members.items():
                member = tarfile.TarInfo(path)
                member.size, member.mode = len(text.encode()), 0o755
                archive.addfile(member, io.BytesIO(text.encode()))
        digest = hashlib.sha256(package.read_bytes()).hexdigest()
        records[package.name] = {**index, "sha256": digest}
        (folder / "repodata.json").write_text(json.dumps({"packages": records}))
        return folder.parent

    return make


@pytest.fixture
def conda_channel(make_conda_package):
    """The channel `tmp_path/lab`, whose one package `where` prints the prefix it was linked for."""
    return make_conda_package("where", {"bin/where": "#!/bin/sh\necho @PREFIX@\n"})


@pytest.fixture
def no_user_settings(tmp_path, monkeypatch):
    """Hide this machine's pip, uv and conda settings, and their caches."""
    prefixes = ("PIP_", "UV_", "CONDA", "MAMBA", "SSL_", "XDG_", "REQUESTS_", "RATTLER_")
    for name in list(os.environ):
        if name.startswith(prefixes) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)


@pytest.fixture
def https_server(tmp_path):
    """Serve `tmp_path` on loopback. Only `tmp_path/ca.pem` vouches for the certificate."""
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    for arguments in (
        "-subj /CN=authority -keyout ca.key -out ca.pem",
        "-subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key"
        " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        command = f"{request} {arguments}".split()
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"https://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def project(tmp_path):
    """A setuptools project with the command `mytool`."""
    (tmp_path / "project/mytool").mkdir(parents=True)
    (tmp_path / "project/mytool/__init__.py").write_text("def main():\n    print('first')\n")
    (tmp_path / "project/pyproject.toml").write_text(
        '[project]\nname = "my-tool"\nversion = "1"\nscripts.mytool = "mytool:main"\n'
        'optional-dependencies.fast = ["helper"]\n'
    )
    return tmp_path / "project"


class OwnCache:
    def __init__(self, directory):
        self._directory = directory
        self._client = engine.connect()

    def volumes(self):
        """The names of the volumes that were made for this cache, finished or not."""
        entries = self._directory.glob("slurmfault/software/*/volumes/*")
        return [
            volume.name
            for entry in entries
            for volume in self._client.volumes.list(filters={"label": volumes.label_of(entry)})
        ]

    def remove_volumes(self):
        for name in self.volumes():
            self._client.volumes.get(name).remove()


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """An empty cache. The volumes made for it are removed after the test."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    cache = OwnCache(tmp_path / "cache")
    yield cache
    cache.remove_volumes()
