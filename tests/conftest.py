import os
from pathlib import Path

import pytest

# pytester moves HOME, and the runs that it starts must find the same engine and the same locks.
os.environ.setdefault("DOCKER_CONFIG", str(Path.home() / ".docker"))
os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
# No test is to call on Debian's archive or its snapshots.
os.environ.setdefault("SLURMFAULT_DEBIAN_FALLBACKS", "")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "fault_cluster" in item.fixturenames:
            item.add_marker("engine")


@pytest.fixture(autouse=True)
def _no_engine_unless_marked(request):
    """So `make test` notices a missing mark, which would fail only `make test-quick`."""
    with pytest.MonkeyPatch.context() as patch:
        if not any(map(request.node.get_closest_marker, ("engine", "heavy"))):
            patch.setenv("DOCKER_HOST", "unix:///no-engine-without-its-mark")
        yield


@pytest.fixture
def script(fault_cluster):
    """Submit a shell script."""

    def script(text, *options):
        fault_cluster.write_text("script.sh", f"#!/bin/bash\n{text}\n")
        return fault_cluster.sbatch("script.sh", *options)

    return script
