"""A build that cannot finish says why, and leaves no container and no image."""

import contextlib
import secrets
import subprocess
import sys

import pytest
from docker.errors import NotFound

from slurmfault import HostError
from slurmfault._hosts import base_image, build_errors
from slurmfault._site.releases import RELEASES, Release

BUILDS = """
import signal, sys
from slurmfault import _cli
from slurmfault._hosts import images
images._sources()["Dockerfile"] = sys.argv[1].encode()
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background run inherits it ignored
sys.exit(_cli.main(["build"]))
"""


def containers_that_run(client, text):
    return [each for each in client.api.containers(all=True) if text in each["Command"]]


@pytest.mark.engine
@pytest.mark.parametrize(("ending", "status"), [(2, 130), (9, -9)], ids=["ctrl-c", "kill"])
def test_a_build_ends_with_its_owner(client, debian, tmp_path, monkeypatch, ending, status):
    name = secrets.token_hex(6)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))  # for locks of its own
    dockerfile = f"FROM {debian}\nRUN echo slurmfault: begun; sleep 600 # {name}"
    command = [sys.executable, "-c", BUILDS, dockerfile]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as owner:
        try:
            next(line for line in owner.stderr if line.startswith("slurmfault: begun"))
            (step,) = containers_that_run(client, name)
        finally:
            owner.send_signal(ending)

    assert owner.returncode == status
    with contextlib.suppress(NotFound):
        client.api.wait(step, condition="removed", timeout=60)
    assert containers_that_run(client, name) == []


@pytest.fixture
def suite():
    return f"nosuch{secrets.token_hex(4)}"


@pytest.fixture
def bootstrap(client, suite, registry, tmp_path, monkeypatch):
    """Bootstrap by a script in place of mmdebstrap, since the registry has no such image."""
    monkeypatch.setattr(base_image, "_OFFICIAL", f"{registry.address}/debian")
    monkeypatch.setenv("SLURMFAULT_DEBIAN_FALLBACKS", "file:/archive")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")

    def run(script, **fields):
        (tmp_path / "mmdebstrap").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "mmdebstrap").chmod(0o755)
        return base_image.ensure(client, Release(name="24.11", suite=suite, **fields))

    yield run
    for image in client.api.images(f"{base_image.REPOSITORY}:{suite}", quiet=True):
        client.api.remove_image(image)


@pytest.mark.engine
def test_a_failed_bootstrap_gives_its_reason_and_leaves_no_image(client, suite, bootstrap):
    with pytest.raises(HostError, match=rf"^Bootstrapping Debian {suite} failed:\n  E: Why$"):
        bootstrap("echo E: Why >&2; exit 1")

    assert client.api.images(f"{base_image.REPOSITORY}:{suite}") == []


@pytest.mark.engine
def test_a_suite_that_has_left_the_mirror_is_bootstrapped_from_the_fallback(client, bootstrap):
    name = bootstrap(
        'case "$*" in *file:/archive*) exec tar -c -C / etc/passwd; esac\n'
        "echo half an archive\n"
        "echo \"E: The repository 'x' does not have a Release file.\" >&2; exit 1"
    )

    assert client.images.get(name).attrs["Size"] > 0


@pytest.mark.engine
def test_a_release_that_its_suite_has_left_behind_never_gets_todays_base(
    suite, bootstrap, monkeypatch
):
    only_the_snapshot = 'case "$*" in *file:/archive*) exec tar -c -C / etc/passwd; esac; exit 1'
    dated = {"has_moved_on": True, "debian_tag": suite}
    with monkeypatch.context() as none:
        none.setenv("SLURMFAULT_DEBIAN_FALLBACKS", "")
        with pytest.raises(HostError, match="Only a snapshot of Debian has"):
            bootstrap(only_the_snapshot, **dated)

    assert bootstrap(only_the_snapshot, **dated) == f"{base_image.REPOSITORY}:{suite}"
    assert len({release.base for release in RELEASES.values()}) == len(RELEASES)


def test_an_expired_index_names_the_setting():
    error = build_errors.explain("building", ["E: Release file for x is expired (invalid since"])

    assert "SLURMFAULT_ACCEPT_EXPIRED_INDEX=1" in str(error)


def test_a_package_whose_script_fails_is_explained_in_that_scripts_words():
    output = [
        *(f"Unpacking package{number} ..." for number in range(99)),
        "\x1b[91madduser: The user `slurm' already exists\x1b[0m",
        "dpkg: error processing package slurmd (--configure):",
        " post-installation script subprocess returned error exit status 1",
        *(f"Setting up package{number} ..." for number in range(99)),
        "E: Sub-process /usr/bin/dpkg returned an error code (1)",
    ]

    lines = str(build_errors.explain("building", output)).splitlines()

    assert lines[-4:] == [f"  {line}" for line in (output[99][5:-4], *output[100:102], output[-1])]
    assert len(lines) < 10
