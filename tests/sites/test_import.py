"""From a real site's files to a `Site`. No cluster is needed."""

import json
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from slurmfault import Cluster, Site
from slurmfault._cli import main
from slurmfault._site import hostlist

EXAMPLES = Path(__file__).with_name("examples")


@pytest.fixture
def imported(tmp_path):
    def imported(text, **fields):
        (tmp_path / "slurm.conf").write_text(f"SlurmctldHost=head\n{text}")
        return Site.from_slurm(tmp_path / "slurm.conf", **fields)

    return imported


def real_nodes(site):
    groups = (names for names, own in site.node_groups.items() if "State" not in own)
    return hostlist.expand(",".join(groups))


def report_of(capsys, path):
    assert main(["site", str(path), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_a_large_site_keeps_its_limits_and_a_pair_of_each_kind_of_node():
    site = Site.from_slurm(EXAMPLES / "slurm.conf")

    assert real_nodes(site) == ("cpu0001", "cpu0002", "gpu001", "gpu002")
    assert site.node_groups["gpu[003-100]"] == {
        **{"CPUs": "32", "Sockets": "2", "CoresPerSocket": "16", "ThreadsPerCore": "1"},
        **{"RealMemory": "512000", "Gres": "gpu:h100:4", "Features": "avx2,nvlink"},
        "State": "FUTURE",
    }
    assert site.partitions["gpu"] == {
        **{"Nodes": "gpu[001-100]", "MaxTime": "04:00:00", "PreemptMode": "OFF"},
        **{"AllowAccounts": "abc@h100", "AllowGroups": "gpu-users"},
    }
    assert (site.accounts, site.groups) == (("research", "abc@h100"), ("gpu-users",))
    assert (site.preempt_mode, site.memory_limits, site.nodes) == ("cancel", True, 4)
    assert site.config == {
        **{"ClusterName": "atlas", "AccountingStorageEnforce": "limits,qos"},
        **{"DefMemPerCPU": "2000", "EnforcePartLimits": "ALL", "Licenses": "matlab:2"},
        **{"SelectTypeParameters": "CR_Core_Memory", "MaxArraySize": "1001"},
    }


def test_pasted_output_gives_nodes_partitions_and_qos():
    site = Site.from_slurm(EXAMPLES / "pasted.txt")

    assert site.node_groups == {
        "n[1-2]": {
            **{"CPUs": "8", "Sockets": "2", "CoresPerSocket": "4", "ThreadsPerCore": "1"},
            **{"RealMemory": "64000", "Gres": "gpu:v100:2"},
        }
    }
    assert site.partitions == {"main": {"Default": "YES", "MaxTime": "1-00:00:00"}}
    assert site.qos["low"] == {
        **{"PreemptMode": "cancel", "UsageFactor": "0.500000", "MaxSubmitJobsPerUser": "1"}
    }
    assert site.qos["normal"]["MaxTRESPerUser"] == "gres/gpu:v100=1"
    assert (site.config["DefCpuPerGPU"], site.config["OverTimeLimit"]) == ("2", "5")


@pytest.mark.parametrize("name", ["slurm.conf", "pasted.txt"])
@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: re.sub(r"(?<!\S)\w+(?= *=)", lambda key: key[0].upper(), text).encode(),
        lambda text: re.sub(r"(?<!\S)\w+(?= *=)", lambda key: key[0].lower(), text).encode(),
        lambda text: f"Here is ours:\n```\n{text}```\nThanks\n".encode(),
        lambda text: re.sub(r"(?m)^(?=.)", "> ", text).encode(),
        lambda text: re.sub(r"(?m)^ +", "", text).replace(" ", "\xa0").encode(),
    ],
    ids=["windows", "utf-16", "upper", "lower", "in-a-ticket", "quoted", "from-a-web-page"],
)
def test_a_file_as_people_save_it_gives_the_same_site(tmp_path, name, resave):
    shutil.copy(EXAMPLES / "nodes.conf", tmp_path)
    (tmp_path / name).write_bytes(resave((EXAMPLES / name).read_text()))

    assert Site.from_slurm(tmp_path / name) == Site.from_slurm(EXAMPLES / name)


def test_the_report_gives_reasons_and_no_secret(capsys):
    report = report_of(capsys, EXAMPLES / "slurm.conf")

    dropped, changed = ({e["what"]: e["why"] for e in report[k]} for k in ("dropped", "changed"))
    assert "give it in files" in dropped["Prolog=/opt/site/prolog"]
    assert {"CacheGroups", "FastSchedule", "ControlMachine", "nodes' NodeAddr"} <= dropped.keys()
    assert {"SlurmdTimeout", "SelectType", "9996 of 10000 nodes"} <= changed.keys()
    assert {"EnforcePartLimits", "partitions' MaxTime"} <= set(report["kept"])
    assert not re.search(r"secret-word|example\.org|10\.0\.", json.dumps(report))


@pytest.mark.parametrize("name", ["slurm.conf", "pasted.txt"])
def test_the_printed_table_is_the_same_site(capsys, tmp_path, monkeypatch, name):
    assert main(["site", str(EXAMPLES / name)]) == 0
    (tmp_path / "pyproject.toml").write_text(capsys.readouterr().out)
    monkeypatch.setattr("slurmfault._base.settings.pytest_root", tmp_path)

    assert Cluster().site == Site.from_slurm(EXAMPLES / name)


def test_a_hook_is_kept_once_its_file_is_given():
    files = {"/opt/site/prolog": "#!/bin/sh\n", "/etc/slurm/job_submit.lua": ""}

    site = Site.from_slurm(EXAMPLES / "slurm.conf", files=files, nodes=7, config={"KillWait": 9})

    assert [site.config[key] for key in ("Prolog", "JobSubmitPlugins", "KillWait")] == [
        *("/opt/site/prolog", "lua", "9")
    ]
    assert len(real_nodes(site)) == 7


def test_every_partition_gets_a_real_node_before_any_gets_two(imported):
    text = "".join(
        f"NodeName=r{rack}n[1-50] CPUs={rack + 1}\nPartitionName=p{rack} Nodes=r{rack}n[1-50]\n"
        for rack in range(10)
    )

    assert {name[:2] for name in real_nodes(imported(text))} == {f"r{n}" for n in range(10)}


def test_a_node_called_localhost_is_renamed(imported):
    site = imported("NodeName=localhost,b\nPartitionName=p Nodes=localhost")

    assert site.partitions["p"]["Nodes"] == "localhost-node"


def test_includes_are_read_once_and_a_missing_one_is_reported(tmp_path, capsys):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/a.conf").write_text("NodeName=a\ninclude ../slurm.conf\nInclude /dev/zero")
    (tmp_path / "slurm.conf").write_text("Include /etc/slurm/d/*.conf\nInclude gone.conf")

    report = report_of(capsys, tmp_path / "slurm.conf")

    assert list(report["site"]["node_groups"]) == ["a"]
    assert {"Include gone.conf", "Include /dev/zero"} <= {e["what"] for e in report["dropped"]}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("#!/bin/bash\nN=4\n", "has no settings of Slurm"),
        ("NodeName={{ name }} CPUs=1", "If the file is a template"),
        ("NodeName=a[1-99999999999]", "no list of up to"),
        (None, "No such file"),
    ],
)
def test_a_file_that_is_no_site_is_refused_with_the_remedy(tmp_path, capsys, text, words):
    if text:
        (tmp_path / "file").write_text(text)

    assert main(["site", str(tmp_path / "file")]) == 2
    assert words in capsys.readouterr().err


@given(st.sets(st.from_regex(r"[ab](-?[0-9]{1,3}){0,2}", fullmatch=True), max_size=12))
def test_a_hostlist_gives_back_its_names(names):
    assert sorted(hostlist.expand(hostlist.compress(names))) == sorted(names)


def test_nodes_that_name_no_memory_are_not_asked_for_any(tmp_path):
    path = tmp_path / "nodes.conf"
    path.write_text("NodeName=n[1-2] CPUs=2\nPartitionName=all Nodes=ALL\n")

    assert Site.from_slurm(path).config["DefMemPerCPU"] == "0"
