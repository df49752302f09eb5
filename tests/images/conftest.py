import gzip
import hashlib
import io
import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from docker.utils import mkbuildcontext

from slurmfault._hosts import base_image, engine
from slurmfault._site import releases

MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"


@pytest.fixture(scope="session")
def client():
    return engine.connect()


@pytest.fixture(scope="session")
def debian(client):
    """The plain Debian image below the Slurm of this run."""
    return base_image.ensure(client, releases.RELEASES[releases.choose(None)])


@pytest.fixture(scope="module")
def derive(client):
    """Make an image from another by a shell script and more Dockerfile lines. Gives its name."""
    names = []

    def build(parent, script, *lines):
        name = f"slurmfault-test:{secrets.token_hex(4)}"
        step = json.dumps(["bash", "-euc", script])
        dockerfile = "\n".join([f"FROM {parent}", f"RUN {step}", *lines])
        context = mkbuildcontext(io.BytesIO(dockerfile.encode()))
        reports = list(engine.build(client, fileobj=context, custom_context=True, tag=name))
        assert "error" not in reports[-1], "".join(each.get("stream", "") for each in reports)
        names.append(name)
        return name

    yield build
    for name in reversed(names):
        client.api.remove_image(name)


class Registry(ThreadingHTTPServer):
    """As much of a registry as a pull needs, on loopback."""

    def __init__(self, client):
        super().__init__(("127.0.0.1", 0), _Answer)
        self.address = f"127.0.0.1:{self.server_port}"
        self.files = {"/v2/": b"{}"}
        self._client = client

    def publish(self, name, tag, filesystem):
        """`filesystem` is a tar archive."""

        def digest(content):
            return f"sha256:{hashlib.sha256(content).hexdigest()}"

        def blob(kind, content):
            self.files[f"/v2/{name}/blobs/{digest(content)}"] = content
            media_type = f"application/vnd.docker.{kind}"
            return {"mediaType": media_type, "size": len(content), "digest": digest(content)}

        settings = {
            "architecture": self._client.version()["Arch"],
            "os": "linux",
            "config": {"Cmd": ["bash"]},
            "rootfs": {"type": "layers", "diff_ids": [digest(filesystem)]},
        }
        manifest = {
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": blob("container.image.v1+json", json.dumps(settings).encode()),
            "layers": [blob("image.rootfs.diff.tar.gzip", gzip.compress(filesystem, 1))],
        }
        content = json.dumps(manifest).encode()
        for reference in (tag, digest(content)):
            self.files[f"/v2/{name}/manifests/{reference}"] = content
        return f"{self.address}/{name}:{tag}"


class _Answer(BaseHTTPRequestHandler):
    def do_GET(self):
        content = self.server.files.get(self.path)
        self.send_response(200 if content else 404)
        content = content or b'{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "unknown"}]}'
        self.send_header("Content-Type", MANIFEST if "/manifests/" in self.path else "text/plain")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def registry(client):
    with Registry(client) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()
    for image in client.api.images(f"{server.address}/*"):
        for name in image["RepoTags"] or ():
            client.api.remove_image(name)
