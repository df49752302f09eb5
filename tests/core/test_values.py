"""Sites, faults and triggers are checked when they are made. No cluster is needed."""

import errno
import re

import pytest

from slurmfault import Cluster, Site, UsageError, faults, scenario, when
from slurmfault._site import slurm_conf as config
from slurmfault._site.releases import RELEASES
from slurmfault._slurm import records
from slurmfault._timeline.watches import glob_pattern


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: faults.FileError("ESTAL"), "Did you mean 'ESTALE'"),
        (lambda: faults.FileError("eio"), "Did you mean 'EIO'"),
        (lambda: faults.FileError("EIO", op="clse"), "Did you mean 'close'"),
        (lambda: faults.FileError("EIO", nth=0), "nth must be a whole number, 1 or more"),
        (lambda: faults.Outage("slurmd"), "Choose from: slurmctld, slurmdbd"),
        (lambda: faults.FileDelay(-1), "seconds must be"),
        (lambda: faults.ScratchFull("/shared"), "DiskFull fills"),
        (lambda: when.before("sbtach"), "Did you mean 'sbatch'"),
        (lambda: when.output(""), "non-empty"),
        (lambda: scenario.reproduces("host-omm"), "Did you mean 'host-oom'"),
        (lambda: Cluster(slurm="19.05"), "Choose from: 20.11, 22.05, 23.11, 24.11, 25.11, 26.05"),
        (lambda: Cluster().jobs(), "not running"),
        (lambda: Site(nodes=0), "nodes must be"),
        (lambda: Site(partitions="gpu"), "must be a list"),
    ],
)
def test_a_bad_value_is_refused_with_the_remedy(make, words):
    with pytest.raises(UsageError, match=words):
        make()


@pytest.mark.parametrize("text", ["a\nProlog=/x", "a\n", "a b=c", "a\\", "a\r", "a#", 'a"', ""])
@pytest.mark.parametrize("field", ["partitions", "accounts", "qos", "features", "gpu_types"])
def test_no_site_value_can_add_to_the_configuration(field, text):
    for fields in ({field: [text]}, {"config": {text: 1}}, {"config": {"KillWait": text}}):
        with pytest.raises(UsageError):
            Site(**fields)


def test_an_override_replaces_a_shortened_timer_whatever_its_case():
    site = Site(config={"killwait": 30})

    lines = [word.lower() for word in config.settings(site, RELEASES["24.11"], 1).words()]

    assert [line for line in lines if line.startswith("killwait")] == ["killwait=30"]
    assert "KillWait" not in [timer.name for timer in config.shortened_timers(site)]


def test_one_setting_stretches_the_timers(monkeypatch):
    monkeypatch.setenv("SLURMFAULT_SLOWDOWN", "5")

    assert config.settings(Site(), RELEASES["24.11"], 2)["SlurmdTimeout"] == "60"


def test_faults_and_sites_are_values():
    assert {faults.FileError(errno.EIO, op=["open"])} == {faults.FileError("EIO", op=("open",))}
    assert repr(faults.FileError("E2BIG", nth=2)) == "FileError('E2BIG', nth=2)"
    assert {Site(partitions=["a"])} == {Site(partitions=("a",))}


@pytest.mark.parametrize(
    ("glob", "path", "matches"),
    [
        ("*.pkl", "/shared/work/logs/a.pkl", True),
        ("*.pkl", "/shared/work/a.pkl.tmp", False),
        ("logs/*", "/shared/work/logs/a/b", False),
        ("logs/**", "/shared/work/logs/a/b", True),
        ("ogs/*", "/shared/work/logs/a", False),
        ("/shared/*", "/shared/work/a", False),
        ("a[0-3].(x)", "/shared/work/a2.(x)", True),
        ("a[!0-3]", "/shared/work/a2", False),
    ],
)
def test_globs(glob, path, matches):
    assert bool(re.fullmatch(glob_pattern(glob), path)) == matches


def test_the_job_id_is_found_after_a_banner():
    assert records.submitted_id("charging 4711\nSubmitted batch job 5\n") == "5"
    assert records.submitted_id("4711\n6;linux\n") == "6"


def test_a_sites_lists_join_those_that_the_harness_needs():
    given = {"JobSubmitPlugins": "lua", "schedulerparameters": "sched_interval=9,defer"}
    site = Site(config=given)

    settings = config.settings(site, RELEASES["24.11"], 2)

    assert settings["JobSubmitPlugins"] == "lua,warning"
    assert settings["SchedulerParameters"] == (
        "sched_interval=9,defer,batch_sched_delay=0,bf_interval=2"
    )
    shortened = [timer.name.partition("=")[2] for timer in config.shortened_timers(site)]
    assert ("sched_interval" in shortened, "bf_interval" in shortened) == (False, True)


@pytest.mark.parametrize("key", ["JobCompType", "jobcomploc", "SlurmctldPort", "PlugStackConfig"])
def test_a_setting_that_would_disable_the_harness_is_refused_by_name(key):
    with pytest.raises(UsageError, match=f"cannot set {key}, because"):
        Site(config={key: "x"})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_pyproject_is_read_as_editors_save_it(tmp_path, monkeypatch, encoding):
    (tmp_path / "pyproject.toml").write_text("[tool.slurmfault]\r\nnodes = 3\r\n", encoding)
    monkeypatch.setattr("slurmfault._base.settings.pytest_root", tmp_path)

    assert Cluster().site.nodes == 3


@pytest.mark.parametrize("text", ["tool = 1", "tool.slurmfault = 1", "[", "a = " + "[" * 9000])
def test_a_wrong_pyproject_is_refused_by_name(tmp_path, monkeypatch, text):
    (tmp_path / "pyproject.toml").write_text(text)
    monkeypatch.setattr("slurmfault._base.settings.pytest_root", tmp_path)

    with pytest.raises(UsageError, match=r"pyproject\.toml"):
        Cluster()
