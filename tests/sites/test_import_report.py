"""What an import makes of the keys that are easy to get wrong, and what it says of them."""

import json
from pathlib import Path

import pytest

from slurmfault import Cluster, Site
from slurmfault._base import toml
from slurmfault._cli import main
from slurmfault._site import defaults, releases, slurm_conf

HERE = Path(__file__).parent
HEAD = "SlurmctldHost=head\n"
DATABASE = f"{HEAD}AccountingStorageType=accounting_storage/slurmdbd\n"
NODE = "NodeName=a CPUs=8 RealMemory=1000\n"
PRINTED_PARTITIONS = """PartitionName=low
   Default=YES Nodes=a PriorityTier=1 PreemptMode=CANCEL TotalCPUs=8 TotalNodes=1
PartitionName=high
   Default=NO Nodes=a PriorityTier=5 PreemptMode=OFF TotalCPUs=8 TotalNodes=1
"""


@pytest.fixture
def imported(tmp_path, capsys):
    """What `site --json` prints, with each section as a dict of reasons."""

    def imported(text, **beside):
        for name, content in {"slurm": text, **beside}.items():
            (tmp_path / f"{name}.conf").write_text(content)
        assert main(["site", str(tmp_path / "slurm.conf"), "--json"]) == 0
        report = json.loads(capsys.readouterr().out)
        for title in ("changed", "dropped", "unknown"):
            report[title] = {each["what"]: each["why"] for each in report[title]}
        return report

    return imported


def written(table, release="24.11"):
    return slurm_conf.settings(Site(**table), releases.RELEASES[release], cgroup=2)


@pytest.mark.parametrize("head", [HEAD, DATABASE])
def test_tiers_stay_on_a_site_that_does_not_preempt(imported, head):
    report = imported(f"{head}{NODE}PartitionName=p Nodes=a PriorityTier=9 GraceTime=5")

    assert report["site"]["partitions"]["p"] == {"Default": "NO", "PriorityTier": "9"}
    assert "partitions' PriorityTier" in report["kept"]
    assert "without preemption" in report["dropped"]["partitions' GraceTime"]


@pytest.mark.parametrize(
    ("words", "table"),
    [
        ("Exclusive=NODE OverSubscribe=NO", {"OverSubscribe": "EXCLUSIVE"}),
        ("Exclusive=user", {"ExclusiveUser": "YES"}),
        ("ExclusiveTopo=YES", {"OverSubscribe": "EXCLUSIVE"}),
        ("Exclusive=NO OverSubscribe=FORCE:2", {"OverSubscribe": "FORCE:2"}),
        ("DefMemPerCPU=1 DefMemPerNode=2", {"DefMemPerNode": "2"}),
        ("PriorityTier=65533", {"PriorityTier": "65532"}),
        ("MaxNodes=1k", {"MaxNodes": "1024"}),
        ("TRESBillingWeights=CPU=1.0,bb/x=2,Mem=.25G", {"TRESBillingWeights": "CPU=1.0,Mem=.25G"}),
    ],
)
def test_a_partition_means_what_it_means_to_slurm(imported, words, table):
    report = imported(f"{DATABASE}{NODE}PartitionName=p Nodes=a {words}")

    assert report["site"]["partitions"]["p"] == {"Default": "NO", **table}


def test_a_key_that_one_partition_loses_is_named_with_that_partition(imported):
    text = "PartitionName=p Nodes=a DefMemPerCPU=1 DefMemPerNode=2\n"

    report = imported(f"{HEAD}{NODE}{text}PartitionName=q Nodes=a DefMemPerCPU=1")

    assert "beside DefMemPerNode" in report["dropped"]["DefMemPerCPU of the partition p"]
    assert "the other partitions' DefMemPerCPU" in report["kept"]


def test_nodes_can_be_chosen_by_feature(imported):
    report = imported(
        "NodeName=a[1-2] Features=ib,x\nNodeName=b Features=ibx\nNodeName=c\n"
        "NodeSet=set Nodes=feature{ibx}\n"
        "PartitionName=p Nodes=c,feature{ib}\nPartitionName=q Nodes=set"
    )

    assert [each["Nodes"] for each in report["site"]["partitions"].values()] == ["a[1-2],c", "b"]


def test_a_relative_qos_has_its_share_of_the_site_or_of_its_partition(imported):
    report = imported(
        f"{DATABASE}NodeName=a[1-10] CPUs=8 RealMemory=1000 Gres=gpu:h100:4\n"
        "PartitionName=p Nodes=a[1-3] QOS=part\nPartitionName=q Nodes=ALL\n"
        "Name|Flags|MaxTRES|MaxJobsPU\n"
        "all|Relative,DenyOnLimit|cpu=50,mem=10M,gres/gpu=25,gres/fpga=1|50\n"
        "part|Relative|cpu=50,node=50|\n"
    )

    assert report["site"]["qos"]["all"] == {
        **{"Flags": "DenyOnLimit", "MaxJobsPerUser": "50"},
        "MaxTRESPerJob": "cpu=40,mem=1000M,gres/gpu=10",
    }
    assert report["site"]["qos"]["part"] == {"MaxTRESPerJob": "cpu=12,node=1"}
    assert "percentage" in report["changed"]["QOS' MaxTRESPerJob"]
    assert "MaxTRESPerJob=gres/fpga=1 of the QOS all" in report["dropped"]


def test_limits_that_only_the_database_has_are_called_unknown(imported):
    enforced = imported(f"{DATABASE}AccountingStorageEnforce=limits")["unknown"]

    assert {"the limits of users and accounts", "the limits of each QOS"} <= enforced.keys()
    assert "the limits of each QOS" not in imported(DATABASE)["unknown"]


def test_a_billing_limit_without_the_partitions_is_called_unknown(imported):
    report = imported("Name|MaxTRES\nnormal|billing=10\n")

    assert "TRESBillingWeights" in report["unknown"]["the QOS' billing limits"]


@pytest.mark.parametrize(
    ("words", "shape"),
    [
        ("CoreSpecCount=2", ["12", "2", "3", "2"]),
        ("CoreSpecCount=1", ["14", "1", "7", "2"]),
        ("CpuSpecList=0-1,14", ["12", "2", "3", "2"]),
        ("CPUs=8 CoreSpecCount=2", ["6", "2", "3", "2"]),
    ],
)
def test_reserved_cores_are_taken_from_jobs(imported, words, shape):
    report = imported(f"NodeName=a Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 {words}")

    assert list(report["site"]["node_groups"]["a"].values())[:4] == shape
    assert "nodes' CoresPerSocket" in report["changed"]


@pytest.mark.parametrize(
    ("text", "section", "plugin", "parameters"),
    [
        ("", "unknown", None, None),
        ("CacheGroups=0", "changed", "select/linear", None),
        ("SLURM_VERSION = 22.05.9", "changed", "select/linear", None),
        ("SelectTypeParameters=CR_Memory", "changed", "select/linear", "CR_Memory"),
        ("SelectTypeParameters=CR_CPU", "changed", "select/cons_tres", "CR_CPU"),
        ("SelectType=select/linear", "kept", "select/linear", None),
    ],
)
def test_how_nodes_are_shared_is_slurms_choice_and_is_said(
    imported, text, section, plugin, parameters
):
    report = imported(f"{HEAD}{text}\n{NODE}")

    settings = written(report["site"])
    assert (settings.get("SelectType"), settings.get("SelectTypeParameters")) == (
        plugin,
        parameters,
    )
    assert "SelectType" in report[section]


@pytest.mark.parametrize(
    ("plugin", "cgroup", "is_enforced", "section"),
    [
        ("task/cgroup", None, True, "unknown"),
        ("task/none", None, False, "unknown"),
        ("task/cgroup", "ConstrainCores=yes", False, "changed"),
        ("task/affinity", "ConstrainRAMSpace=yes", False, "changed"),
    ],
)
def test_memory_limits_are_never_decided_in_silence(imported, plugin, cgroup, is_enforced, section):
    report = imported(f"{HEAD}TaskPlugin={plugin}", **({"cgroup": cgroup} if cgroup else {}))

    assert report["site"].get("memory_limits", True) is is_enforced
    assert "memory limits" in report[section]


def test_each_key_of_cgroup_conf_is_accounted_for(imported):
    keys = ["ConstrainCores", "ConstrainDevices", "ConstrainSwapSpace", "ConstrainRAMSpace"]
    cgroup = "".join(f"{key}=yes\n" for key in keys)

    beside = imported(f"{HEAD}TaskPlugin=task/cgroup", cgroup=cgroup)
    printed = imported(f"{HEAD}TaskPlugin = task/cgroup\n{cgroup.replace('=', ' = ')}", cgroup="")

    for report in (beside, printed):
        assert set(keys[:3]) <= report["dropped"].keys()
        assert "memory_limits=True" in report["changed"]["ConstrainRAMSpace"]


def test_partitions_that_only_nodes_name_are_made(imported):
    node = "NodeName={} CoresPerSocket=4\n   CPUAlloc=0 CPUTot=4\n   Partitions={}\n"

    report = imported(node.format("a", "all,gpu") + node.format("b", "all"))

    assert report["site"]["partitions"] == {"all": {"Default": "YES"}, "gpu": {"Nodes": "a"}}
    assert {"the partition gpu", "the default partition"} <= report["unknown"].keys()


def test_a_paste_without_the_preempt_type_says_that_it_guesses(imported):
    report = imported(PRINTED_PARTITIONS)

    assert "preempt/partition_prio" in report["unknown"]["PreemptType"]
    assert "PreemptType" not in report["changed"]
    assert "partitions' PreemptMode" in report["kept"]
    assert report["site"]["preempt_mode"] == "cancel"
    assert report["site"]["partitions"]["high"]["PreemptMode"] == "OFF"


def test_what_preemption_by_qos_ignores_is_not_called_kept(imported):
    head = f"{DATABASE}PreemptType=preempt/qos\nPreemptMode=REQUEUE,GANG\n"

    report = imported(head + PRINTED_PARTITIONS)

    assert "partitions' PreemptMode" not in report["kept"]
    assert {"partitions' PreemptMode", "PreemptMode=GANG"} <= report["dropped"].keys()


def test_a_node_that_told_an_old_slurm_its_memory_gets_a_guess(imported):
    report = imported("FastSchedule=0\nDefMemPerCPU=2000\nNodeName=a")

    assert report["site"]["node_groups"]["a"]["RealMemory"] == "192000"
    assert "FastSchedule=0" in report["unknown"]["the nodes' memory"]


def test_lines_of_gres_conf_do_not_replace_the_nodes(imported):
    report = imported(f"{NODE}NodeName=a Name=gpu File=/dev/nvidia0\n")

    assert report["site"]["node_groups"]["a"]["CPUs"] == "8"
    assert "the lines of gres.conf" in report["dropped"]


def test_each_of_several_prologs_is_named(imported):
    report = imported(f"{HEAD}Prolog=/a\nProlog=/b")

    assert {"Prolog=/a", "Prolog=/b"} <= report["dropped"].keys()


def test_a_command_with_a_site_file_says_what_the_file_leaves_open(tmp_path, monkeypatch, capsys):
    (tmp_path / "open.conf").write_text(f"{HEAD}TaskPlugin=task/cgroup\n{NODE}")
    monkeypatch.setattr("slurmfault._base.settings.site_file", tmp_path / "open.conf")

    defaults.site()

    assert "open.conf leaves open memory limits: no cgroup.conf" in capsys.readouterr().err


def test_the_version_in_a_site_table_is_used(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text('[tool.slurmfault]\nslurm = "20.11"\nfiles."/a" = "a"')
    (tmp_path / "site.toml").write_text('[tool.slurmfault]\nslurm = "22.05"\nfiles."/b" = "b"')
    monkeypatch.setattr("slurmfault._base.settings.pytest_root", tmp_path)
    monkeypatch.setattr("slurmfault._base.settings.site_file", tmp_path / "site.toml")
    monkeypatch.delenv("SLURMFAULT_SLURM", raising=False)

    assert (releases.choose(None), releases.choose("24.11")) == ("22.05", "24.11")
    assert Cluster().site.files == {"/a": "a", "/b": "b"}


@pytest.mark.parametrize("table", sorted(HERE.glob("released/*.toml")), ids=lambda path: path.stem)
def test_a_table_that_the_first_release_printed_loads_whole(table, monkeypatch):
    monkeypatch.setattr("slurmfault._base.settings.site_file", table)
    printed = toml.read(table)["tool"]["slurmfault"]

    site = defaults.site()

    for name, value in printed.items():
        assert getattr(site, name) == (tuple(value) if isinstance(value, list) else value)
    assert all(
        value in written(vars(site))[key] for key, value in site.config.items() if value != "none"
    )
