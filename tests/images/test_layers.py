"""Which layers a change rebuilds. This needs no engine."""

import pytest

from slurmfault import Site, UsageError
from slurmfault._hosts import images
from slurmfault._site import releases
from slurmfault._site.image import Image

WITH_MPI = Image("24.11", apt=("mpich",))


def changed(before, after):
    names = ("packages", "database", "apt", "agent")
    return [name for name, old, new in zip(names, before, after, strict=True) if old != new]


@pytest.mark.parametrize(
    ("file", "rebuilt"),
    [
        ("agent/__main__.py", ["agent"]),
        ("lib/slurmfault/mitigations/requeue.py", ["agent"]),
        ("native/clock.c", ["agent"]),
        ("config/mariadb.cnf", ["database", "apt", "agent"]),
        ("setup/packages.sh", ["packages", "database", "apt", "agent"]),
    ],
)
def test_an_edit_rebuilds_its_layer_and_those_above(monkeypatch, file, rebuilt):
    before = images.tags(WITH_MPI)
    sources = images._sources()
    monkeypatch.setitem(sources, file, sources[file] + b"\n")

    assert changed(before, images.tags(WITH_MPI)) == rebuilt


def test_other_packages_do_not_rebuild_slurm():
    other = Image("24.11", apt=("mpich", "tcsh"))

    assert changed(images.tags(WITH_MPI), images.tags(other)) == ["apt", "agent"]
    assert images.tags(Image("24.11"))[:2] == images.tags(other)[:2]


def test_the_order_of_packages_and_the_way_to_them_do_not_matter(monkeypatch):
    before = images.tag(images.of_site(Site(apt=["tcsh", "mpich"]), "24.11"))
    monkeypatch.setenv("SLURMFAULT_DEBIAN_FALLBACKS", "file:/mirror")
    monkeypatch.setenv("SLURMFAULT_ACCEPT_EXPIRED_INDEX", "0")

    assert images.tag(images.of_site(Site(apt=["mpich", "tcsh", "mpich"]), "24.11")) == before


def test_an_old_slurm_gets_pmix_for_the_sites_open_mpi():
    site = Site(modules={"h5py": {"conda": ["h5py=*=mpi_openmpi*"]}})

    assert images.of_site(site, "22.05").apt == ("libpmix-dev",)
    assert images.of_site(site, "24.11").apt == images.of_site(Site(), "22.05").apt == ()


@pytest.mark.parametrize("package", ["g++", "libstdc++6:amd64", "r-base=1:4.2~rc-1", "jq/sid"])
def test_apt_takes_what_names_a_package(package):
    assert Site(apt=[package]).apt == (package,)


@pytest.mark.parametrize("entry", ["slurmd-", "-oX=1", "a b", "jq;id", "lib*", "./x.deb", "Git"])
def test_apt_refuses_anything_else(entry):
    with pytest.raises(UsageError, match="names one package"):
        Site(apt=[entry])


@pytest.mark.parametrize("name", ["", "a b", "a\nRUN id", "../x", "a/../x", 3])
def test_base_image_must_be_a_name(name):
    with pytest.raises(UsageError, match="must name an image"):
        Site(base_image=name)


@pytest.mark.parametrize(
    ("name", "cgroup_v2", "preempt_key", "settings", "v2_settings"),
    [
        ("21.08", False, "SlurmctldParameters", ("GetEnvTimeout=120",), ()),
        ("23.02", True, "PreemptParameters", ("GetEnvTimeout=120",), ()),
        ("24.05", True, "PreemptParameters", ("GetEnvTimeout=120",), ()),
        ("25.05", True, "PreemptParameters", (), ()),
        ("27.05", True, "PreemptParameters", (), ("CgroupJobIdPaths=yes",)),
    ],
)
def test_a_release_that_debian_lacks_has_settings(
    name, cgroup_v2, preempt_key, settings, v2_settings
):
    release = releases.get(name)

    assert (release.name, release.supports_cgroup_v2) == (name, cgroup_v2)
    assert release.preempt_signal.partition("=")[0] == preempt_key
    assert (release.settings, release.cgroup_v2_settings) == (settings, v2_settings)


def test_a_release_before_the_oldest_is_refused():
    with pytest.raises(UsageError, match=r"19\.05 is too old.*20\.11 or later"):
        releases.get("19.05")
