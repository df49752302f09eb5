"""A release's name gives that Slurm, also once its suite has left the mirror or moved on.

The mirrors are folders in the image, and their packages are empty.
"""

import pytest

from slurmfault import HostError, UsageError
from slurmfault._hosts import base_image, images, layers
from slurmfault._site.releases import RELEASES

MIRRORS = r"""
. /etc/os-release
arch=$(dpkg --print-architecture)
package() {
    mkdir -p /tmp/$2/DEBIAN /mirrors/$1/dists/$VERSION_CODENAME/main/binary-$arch
    printf 'Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: m\nDescription: d\n%b' \
        "$2" "$3" "${4:-}" > /tmp/$2/DEBIAN/control
    cd /mirrors/$1
    dpkg-deb --build /tmp/$2 $2.deb
    cd dists/$VERSION_CODENAME
    index=main/binary-$arch/Packages
    sums() { echo "$(sha256sum < $1 | cut -c-64) $(stat -c %s $1)"; }
    printf '%s\nFilename: %s\nSHA256: %s\nSize: %s\n\n' \
        "$(cat /tmp/$2/DEBIAN/control)" $2.deb $(sums ../../$2.deb) >> $index
    printf 'Codename: %s\nComponents: main\nDate: %s\nSHA256:\n %s %s\n' \
        $VERSION_CODENAME "$(date -Ru -d yesterday)" "$(sums $index)" $index > Release
}
package snapshot library 1
package snapshot slurmctld 26.05.5 'Depends: library (= 1)\n'
package older slurmctld 23.11.7
package pruned slurmctld 26.05.5
rm /mirrors/pruned/*.deb
package newer library 2
package newer slurmctld 27.05.1 'Depends: library (= 2)\n'
package broken slurmctld 26.05.5 'Depends: nowhere\n'
dpkg -i /mirrors/newer/library.deb
rm -f /etc/apt/sources.list.d/*
echo 'Acquire::AllowInsecureRepositories "true"; APT::Get::AllowUnauthenticated "true";' \
    > /etc/apt/apt.conf.d/unsigned
"""
INSTALL = """
. /etc/os-release
echo "deb $1 $VERSION_CODENAME main" > /etc/apt/sources.list
. setup/apt.sh
install_packages $2
dpkg-query -W -f 'has ${Package} ${Version}\\n' slurmctld library
"""


@pytest.fixture(scope="module")
def install(client, debian, derive):
    parent = derive(debian, MIRRORS, "WORKDIR /opt")

    def run(own, *fallbacks, package="slurmctld", slurm="26.05"):
        layer = layers.Layer(
            name="test",
            title="installing",
            parent=parent,
            files=images._files("setup/apt.sh"),
            command=("-euo", "pipefail", "-c", INSTALL, "-", own, package),
            variables={"SLURM": slurm},
            mirrors=tuple(f"file:/mirrors/{name}" for name in fallbacks),
        )
        built, output = layers.build(client, layer, parent)
        client.api.remove_image(built)
        return output

    return run


@pytest.mark.engine
@pytest.mark.parametrize("own", ["gone", "pruned", "newer"])
def test_the_first_fallback_that_has_the_release_is_used(install, own):
    output = install(f"file:/mirrors/{own}", "newer", "snapshot", "broken")

    assert "has library 1\nhas slurmctld 26.05.5\n" in output
    assert "trying file:/mirrors/broken" not in output


@pytest.mark.engine
@pytest.mark.parametrize("own", ["newer", "older"], ids=["pulled", "bootstrapped"])
def test_a_release_that_only_a_snapshot_has_comes_from_there(install, own):
    output = install(f"file:/mirrors/{own}", "older", slurm="23.11")

    assert "has slurmctld 23.11.7\n" in output


@pytest.mark.engine
def test_another_release_than_the_one_asked_for_is_refused(install):
    with pytest.raises(HostError, match=r"(?s)offers Slurm 27\.05\.1, not 26\.05.*another version"):
        install("file:/mirrors/newer")


@pytest.mark.engine
@pytest.mark.parametrize(
    ("own", "package", "kind", "reason"),
    [
        ("file:/mirrors/broken", "slurmctld", HostError, "Depends: nowhere but it is not install"),
        ("file:/mirrors/snapshot", "slurmctl.", UsageError, "Unable to locate package slurmctl."),
        ("http://127.0.0.1:9", "slurmctld", HostError, "Connection refused"),
    ],
)
def test_any_other_failure_gives_apts_reason_at_once(install, own, package, kind, reason):
    with pytest.raises(kind, match=reason) as failure:
        install(own, "snapshot", package=package)

    assert "trying" not in str(failure.value)
    assert ("cannot be reached" in str(failure.value)) == own.startswith("http")


def test_a_stable_suite_falls_back_to_the_archive_and_testing_to_a_snapshot(monkeypatch):
    monkeypatch.delenv("SLURMFAULT_DEBIAN_FALLBACKS")

    (stable,), (testing,) = (base_image.fallbacks(RELEASES[name]) for name in ("20.11", "26.05"))

    assert stable == base_image._ARCHIVE
    assert testing == f"{base_image._SNAPSHOTS}/{RELEASES['26.05'].snapshot}"


def test_a_fallback_with_a_login_is_refused(monkeypatch):
    monkeypatch.setenv("SLURMFAULT_DEBIAN_FALLBACKS", "http://bob:pw@127.0.0.1/debian")

    with pytest.raises(UsageError, match="would stay in the image"):
        base_image.fallbacks(RELEASES["24.11"])
