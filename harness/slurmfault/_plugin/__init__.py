"""The pytest plugin's hooks. It loads into every run, so it imports nothing until it is needed."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

from slurmfault._base import settings

if TYPE_CHECKING:
    from slurmfault._cluster.cluster import Cluster
    from slurmfault._plugin.fakefs import FaultFs
    from slurmfault._plugin.worker import Worker

#: The title of a report's section on what went wrong with the cluster itself.
INCIDENTS = "slurmfault: trouble in the cluster"

_WORKER = pytest.StashKey["Worker"]()
_FAULT_FS = pytest.StashKey["FaultFs"]()
_MARKERS = (
    "slurmfault_site([site], **fields): the slurmfault.Site that `fault_cluster` runs",
    "slurmfault_needs(*names): skip on a host without memory, cores, user-namespaces or x86-64",
    "slurmfault_role(role, *signatures): set by the decorators of slurmfault.scenario",
    "third_party: a scenario that installs real programs, so that its first run is slow",
)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("slurmfault")
    group.addoption(
        "--slurmfault-slurm",
        metavar="VERSIONS",
        help="Slurm version, or several with commas (default: $SLURMFAULT_SLURM, else 24.11)",
    )
    group.addoption(
        "--slurmfault-site",
        metavar="FILE",
        help="a real site to copy: any file that `slurmfault site` takes or prints",
    )
    group.addoption(
        "--slurmfault-keep",
        action="store_true",
        help="leave the cluster as the last test left it, for `slurmfault shell`",
    )
    group.addoption(
        "--slurmfault-artifacts",
        metavar="DIR",
        help="keep each test's job logs, daemon logs and timeline in DIR",
    )
    group.addoption(
        "--slurmfault-html", metavar="FILE", help="write the tests' evidence as one page"
    )


def pytest_configure(config: pytest.Config) -> None:
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)
    patch = pytest.MonkeyPatch()
    patch.setattr(settings, "pytest_root", config.rootpath)
    site = config.getoption("slurmfault_site")
    patch.setattr(settings, "site_file", site and config.invocation_params.dir / site)
    if versions := config.getoption("slurmfault_slurm"):
        patch.setenv("SLURMFAULT_SLURM", versions)  # for a test's own Cluster, Check or Audit
    config.add_cleanup(patch.undo)
    has_options = any(
        config.getoption(f"slurmfault_{name}") for name in ("slurm", "site", "artifacts")
    )
    if has_options or _has_defaults(config):
        _worker(config)  # refuses a bad value before anything is collected
    if page := config.getoption("slurmfault_html"):
        from slurmfault._plugin.page import PageWriter

        config.pluginmanager.register(PageWriter(config, config.invocation_params.dir / page))


def _has_defaults(config: pytest.Config) -> bool:
    with contextlib.suppress(OSError):
        return b"[tool.slurmfault" in (config.rootpath / "pyproject.toml").read_bytes()
    return False


def _worker(config: pytest.Config) -> Worker:
    if _WORKER not in config.stash:
        from slurmfault._plugin.worker import Worker

        config.stash[_WORKER] = Worker(config)
    return config.stash[_WORKER]


def _uses_cluster(item: pytest.Item) -> bool:
    return "fault_cluster" in getattr(item, "fixturenames", ())


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "fault_cluster" in metafunc.fixturenames:
        versions = _worker(metafunc.config).versions
        if len(versions) > 1:
            # The session scope makes pytest finish one version before it starts the next.
            metafunc.parametrize("_slurmfault_version", versions, indirect=True, scope="session")


@pytest.hookimpl(tryfirst=True)  # so that a plugin which orders tests has the last word
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    if any(map(_uses_cluster, items)):
        from slurmfault._plugin.order import by_site

        items[:] = by_site(items, _uses_cluster, _worker(items[0].config).site_of)
    for item in items:
        if role := item.get_closest_marker("slurmfault_role"):
            item.user_properties.append(("slurmfault_role", role.args[0]))


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> None:
    items = [item for item in session.items if _uses_cluster(item)]
    if items and not session.config.option.collectonly and not session.testsfailed:
        _worker(session.config).prepare(items, is_whole_run=len(items) == len(session.items))


@pytest.fixture(scope="session")
def _slurmfault_version(request: pytest.FixtureRequest) -> str:
    return getattr(request, "param", _worker(request.config).versions[0])


@pytest.fixture
def fault_cluster(request: pytest.FixtureRequest, _slurmfault_version: str) -> Iterator[Cluster]:
    """A running cluster of real Slurm, with no jobs, files or faults from earlier tests."""
    worker = _worker(request.config)
    yield worker.lend(request.node, _slurmfault_version)
    worker.take_back()


@pytest.fixture
def fault_fs(request: pytest.FixtureRequest) -> Iterator[FaultFs]:
    """A filesystem in memory that `faults.FileError` applies to. It needs no Docker."""
    from slurmfault._plugin.fakefs import faulty_filesystem

    # A C library's threads keep this test's bounds, and later tests may hand them their tmp_path.
    may_write = "tmp_path_factory" not in request.fixturenames
    temporary = []
    if request.config.pluginmanager.has_plugin("tmpdir"):
        temporary.append(str(request.getfixturevalue("tmp_path_factory").getbasetemp()))
    with faulty_filesystem(temporary if may_write else []) as faulty:
        for folder in temporary:
            faulty.fs.makedirs(folder, exist_ok=True)  # so that tmp_path can be made in the fake
        request.node.stash[_FAULT_FS] = faulty
        yield faulty
        del request.node.stash[_FAULT_FS]


@pytest.hookimpl(wrapper=True, trylast=True)  # after a plugin has made an async fixture plain
def pytest_fixture_setup(
    fixturedef: pytest.FixtureDef[object], request: pytest.FixtureRequest
) -> Generator[None, object, object]:
    __tracebackhide__ = True
    faulty, function = request.node.stash.get(_FAULT_FS, None), fixturedef.func
    is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
    if faulty is None or is_async or getattr(function, "__module__", "").startswith("_pytest."):
        return (yield)
    from slurmfault._plugin.fakefs import guarded

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fixturedef, "func", guarded(faulty, function))
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    __tracebackhide__ = True
    if faulty := item.stash.get(_FAULT_FS, None):
        from slurmfault._plugin.fakefs import guarded, verified

        with pytest.MonkeyPatch.context() as patch, verified(faulty):
            patch.setattr(item, "runtest", guarded(faulty, item.runtest))
            yield
    else:
        yield
    if _WORKER in item.config.stash:
        item.config.stash[_WORKER].verify(item)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if _WORKER in item.config.stash and report.when == "call":
        item.config.stash[_WORKER].attach_evidence(item, report)
    return report


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """pytest shows the sections of failed tests only."""
    for outcome in ("passed", "xfailed", "xpassed"):
        for report in terminalreporter.getreports(outcome):
            for _, text in report.get_sections(INCIDENTS):
                terminalreporter.write_line(f"slurmfault: in {report.nodeid}: {text}", yellow=True)


def pytest_sessionfinish(session: pytest.Session) -> None:
    if _WORKER in session.config.stash:
        session.config.stash[_WORKER].finish()
