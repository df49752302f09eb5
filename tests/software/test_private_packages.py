"""A private package comes from where its project says, and no password gets out. No cluster."""

import contextlib
import functools
import http.server
import json
import logging
import subprocess
import threading
import uuid

import pytest

from slurmfault import Cluster, Site, UsageError, _software
from slurmfault._site.packages import Environment
from slurmfault._software.layout import Target

pytestmark = pytest.mark.usefixtures("no_user_settings")

SECRET = "made-up-s3cret"
# With this backend a project needs nothing from an index in order to be built.
BACKEND = """
import json, pathlib, zipfile
def build_wheel(folder, *_, **__):
    name, needs, extras = json.loads(pathlib.Path("wheel.json").read_text())
    lines = [f"Requires-Dist: {each}" for each in needs] + [f"Provides-Extra: {e}" for e in extras]
    head = ["Metadata-Version: 2.1", f"Name: {name}", "Version: 1"]
    with zipfile.ZipFile(f"{folder}/{name}-1-py3-none-any.whl", "w") as wheel:
        wheel.write(f"{name}.py")
        wheel.writestr(f"{name}-1.dist-info/METADATA", "\\n".join(head + lines))
        wheel.writestr(f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nTag: py3-none-any")
        wheel.writestr(f"{name}-1.dist-info/RECORD", "")
    return f"{name}-1-py3-none-any.whl"
"""


@pytest.fixture
def server(tmp_path, make_wheel, monkeypatch):
    """`/public` stands for PyPI, and has a later `secret` than the private `/simple`."""
    for name, version in (("secret", "9"), ("common", "1")):
        make_wheel(name, version)
    (tmp_path / "simple").rename(tmp_path / "public")
    make_wheel("secret", "1")

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            running.asked.append(self.path)

        def log_error(self, *_):
            pass

    handler = functools.partial(Handler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        running.asked, running.host = [], f"127.0.0.1:{running.server_port}"
        running.url = f"http://{running.host}"
        monkeypatch.setenv("PIP_INDEX_URL", f"{running.url}/public")
        monkeypatch.setenv("CONDA_CHANNEL_ALIAS", f"{running.url}/public")
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield running
        running.shutdown()


@pytest.fixture
def root(tmp_path, monkeypatch):
    (tmp_path / "root").mkdir()
    monkeypatch.setattr("slurmfault._base.settings.pytest_root", tmp_path / "root")
    return tmp_path / "root"


def make_project(folder, name, needs=(), tables="", extras=()):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "backend.py").write_text(BACKEND)
    (folder / f"{name}.py").write_text("")
    (folder / "wheel.json").write_text(json.dumps([name, needs, extras]))
    (folder / "pyproject.toml").write_text(
        f'[project]\nname = "{name}"\nversion = "1"\n'
        f'[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n{tables}'
    )


@pytest.fixture
def install(tmp_path, root):
    """Returns the packages of the environment and of the user's projects, as NAME-VERSION."""

    def install(*pip, conda=()):
        recipe = _software._recipe(Environment("default", pip, conda), wheel_directory=tmp_path)
        built = recipe.build(tmp_path / "tree", Target("3.11", "2.31", "x86_64"))
        if recipe.wheels:
            recipe.build_projects(tmp_path / "projects", built.target)
        return [
            sorted(path.stem for path in tmp_path.glob(f"{name}/lib/*/*/*.dist-info"))
            for name in ("tree", "projects")
        ]

    return install


EXPLICIT = '[[tool.uv.index]]\nname = "lab"\nurl = "{url}/simple"\nexplicit = true\n'
PINNED = EXPLICIT + '[tool.uv.sources]\nSecret = {{ index = "lab" }}\n'
WHEEL = "simple/secret/secret-1-py3-none-any.whl"
WAYS = {
    "pinned": PINNED,
    "index": '[[tool.uv.index]]\nurl = "{url}/simple"\n',
    "url": f'[tool.uv.sources]\nsecret = {{{{ url = "{{url}}/{WHEEL}" }}}}',
    "file": f'[tool.uv.sources]\nsecret = {{{{ path = "../{WHEEL}" }}}}',
    "by marker": EXPLICIT
    + """[tool.uv.sources]
secret = [{{ index = "lab", marker = "sys_platform == 'linux'" }},
          {{ path = "../root", marker = "sys_platform == 'win32'", group = "dev" }}]""",
    "poetry": '[[tool.poetry.source]]\nname = "lab"\nurl = "{url}/simple"\npriority = "explicit"\n'
    '[tool.poetry.dependencies]\nsecret = {{ version = "*", source = "lab" }}',
    "pdm": '[[tool.pdm.source]]\nname = "lab"\nurl = "{url}/simple"',
}


@pytest.mark.parametrize("way", WAYS)
def test_a_projects_private_dependency_is_never_asked_of_the_public_index(
    tmp_path, server, install, way
):
    make_project(tmp_path / "tool", "tool", ["secret", "common"], WAYS[way].format(url=server.url))

    assert install("../tool") == [["common-1", "secret-1"], ["tool-1"]]
    assert not [path for path in server.asked if path.startswith("/public/secret")]


def test_the_roots_sources_hold_for_a_package_that_the_site_names(server, root, install):
    make_project(root, "tool", tables=PINNED.format(url=server.url))

    assert install("secret>=1", "common") == [["common-1", "secret-1"], []]


@pytest.mark.parametrize(("extra", "expected"), [("", []), ("[all]", ["secret-1"])])
def test_a_source_counts_only_with_its_extra(server, root, install, extra, expected):
    needs = ["secret; extra == 'lab' and python_version > '3'", "tool[lab]; extra == 'all'"]
    make_project(root, "tool", needs, PINNED.format(url=server.url), ["lab", "all"])

    assert install(f".{extra}") == [expected, ["tool-1"]]


def test_local_dependencies_are_projects_too_with_their_workspaces_sources(server, root, install):
    sources = PINNED.format(url=server.url) + "core = { workspace = true }\n"
    make_project(root, "top", tables=f'{sources}[tool.uv.workspace]\nmembers = ["parts/*"]')
    make_project(root / "parts/app", "app", ["core"])
    make_project(root / "parts/core", "core", ["lib"], '[tool.uv.sources]\nlib.path = "../../lib"')
    make_project(root / "lib", "lib", ["common"])
    make_project(root / "parts/other", "other", ["secret"])

    assert install("parts/app/", "./parts/other") == [
        ["common-1", "secret-1"],
        ["app-1", "core-1", "lib-1", "other-1"],
    ]
    assert {path.split("/")[2] for path in server.asked if "/public/" in path} == {"common"}


def test_a_dependency_from_git(tmp_path, server, root, install):
    make_project(tmp_path / "repository", "secret")
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm a"
    subprocess.run(commit, shell=True, cwd=tmp_path / "repository", check=True)
    sources = f'[tool.uv.sources]\nsecret.git = "{(tmp_path / "repository").as_uri()}"'
    make_project(root, "tool", ["secret"], sources)

    assert install(".") == [["secret-1"], ["tool-1"]]


def test_a_source_that_is_missing_is_refused_and_not_looked_for_elsewhere(server, root, install):
    make_project(root, "tool", ["secret"], '[tool.uv.sources]\nsecret.path = "gone"')

    with pytest.raises(UsageError, match=r"secret, as \[tool.uv.sources\] asks: .*gone does not"):
        install(".")
    assert server.asked == []


def test_the_index_of_a_requirements_file_goes_before_pips(server, root, install):
    (root / "requirements.txt").write_text(f"--index-url {server.url}/simple\nsecret\n")

    assert install("requirements.txt") == [["secret-1"], []]


@pytest.mark.parametrize(
    "condarc",
    [
        "channels: [ours]\ncustom_multichannels: {{ours: ['{url}/lab']}}",
        "channels: [lab/label/dev]\ncustom_channels: {{lab: '{url}'}}",
    ],
    ids=["multichannel", "label"],
)
def test_a_private_channel_is_not_asked_of_the_public_server(
    tmp_path, server, conda_channel, install, condarc
):
    (conda_channel / "label").mkdir()
    (conda_channel / "label/dev").symlink_to(conda_channel)
    (tmp_path / ".conda/condarc.d").mkdir(parents=True)
    (tmp_path / ".conda/condarc.d/lab.yaml").write_text(condarc.format(url=server.url))

    install(conda=("where",))

    assert not [path for path in server.asked if path.startswith("/public")]


@pytest.mark.parametrize("exists", [True, False], ids=["installed", "failed"])
@pytest.mark.parametrize(
    ("installer", "entry"),
    [
        ("conda", "http://bob:{secret}@{host}/lab::where{lack}"),
        ("conda", "http://{host}/t/{secret}/lab::where{lack}"),
        ("pip", f"secret @ http://{{secret}}@{{host}}/{{lack}}{WHEEL}"),
        ("pip", f"secret @ http://{{host}}/{{lack}}{WHEEL}?token={{secret}}"),
        ("pip", f"secret @ http://{{host}}/${{{{TOKEN}}}}/{{lack}}{WHEEL}"),
    ],
    ids=["conda login", "conda token", "pip login", "pip query", "pip variable"],
)
def test_no_password_is_in_an_error_a_log_or_an_installed_file(
    tmp_path, server, conda_channel, install, monkeypatch, caplog, installer, entry, exists
):
    (tmp_path / "t").mkdir()
    for place in (tmp_path / SECRET, tmp_path / "t" / SECRET):
        place.symlink_to(tmp_path)
    monkeypatch.setenv("TOKEN", SECRET)
    monkeypatch.setenv("CONDA_CHANNELS", f"{server.url}/lab")
    entry = entry.format(secret=SECRET, host=server.host, lack="" if exists else "x")
    caplog.set_level(logging.DEBUG, "slurmfault")

    with contextlib.nullcontext() if exists else pytest.raises(UsageError) as failure:
        install(entry) if installer == "pip" else install(conda=(entry,))

    files = [path.read_bytes() for path in (tmp_path / "tree").rglob("*.json")]
    said = b"".join(files).decode() if exists else str(failure.value)
    assert server.host in said
    assert SECRET not in said + caplog.text + repr(Site(**{installer: [entry]}))


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (".condarc", f"channels: [https://{'a' * 90}:{SECRET}@host/lab: : ]]"),
        (".config/pip/pip.conf", f"proxy = bob:{SECRET}@host"),
        (".config/pip/pip.conf", f"[global]\n{SECRET}"),
    ],
)
def test_a_broken_configuration_is_not_quoted(tmp_path, install, monkeypatch, file, text):
    monkeypatch.delenv("PIP_CONFIG_FILE")
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text(text)

    with pytest.raises(UsageError, match=r"configuration.*line") as failure:
        install()

    assert SECRET not in str(failure.value)


@pytest.mark.engine
@pytest.mark.usefixtures("own_cache")
def test_the_traceback_of_a_failed_install_has_no_password(server, monkeypatch):
    token = uuid.uuid4().hex  # the traceback quotes this file
    monkeypatch.setenv("CONDA_CHANNELS", channel := f"{server.url}/t/{token}/lab")
    site = Site(conda=[f"{channel}::absent"])

    with pytest.raises(UsageError, match="Cannot install") as failure, Cluster(site):
        pass

    shown = str(failure.getrepr(funcargs=True, truncate_args=False))
    assert "/t/****/lab" in shown
    assert token not in shown
