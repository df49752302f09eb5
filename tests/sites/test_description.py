"""From a `Site` to the files of its hosts. No cluster is needed."""

from pathlib import Path

import pytest

from slurmfault import Site, UsageError
from slurmfault._site import preemption
from slurmfault._site.description import describe
from slurmfault._site.releases import RELEASES
from slurmfault._site.site import with_fields
from slurmfault._slurm.placeholders import Waiting, why_too_large


def files_of(site, host="login"):
    described = describe(site, RELEASES["24.11"], cgroup=2)
    return {file.path: file for file in described.host(host).files}


def test_each_node_has_its_own_gpus_and_a_value_with_spaces_is_quoted():
    site = Site(
        node_groups={"small[1-2]": {"CPUs": 4}, "gpu01": {"Gres": "gpu:a100:2,fpga:1"}},
        partitions={"abc@h100": {"TRESBillingWeights": "CPU=1,Mem=0.25G"}},
        config={"InteractiveStepOptions": "--interactive --pty $SHELL"},
    )

    lines = files_of(site)["/etc/slurm/slurm.conf"].content.decode().splitlines()

    assert 'InteractiveStepOptions="--interactive --pty $SHELL"' in lines
    assert {"GresTypes=gpu,fpga", "NodeName=small[1-2] RealMemory=192000 CPUs=4"} <= {
        line.replace("fpga,gpu", "gpu,fpga") for line in lines
    }
    gres = [files_of(site, node)["/etc/slurm/gres.conf"].content for node in ("small1", "gpu01")]
    assert [text.count(b"Type=a100") for text in gres] == [0, 2]
    assert site.nodes == 3
    assert hash(site) == hash(Site(**vars(site)))


@pytest.mark.parametrize("text", ["a\nProlog=/x", "a\\", "a\r", "a#", 'a" Prolog="x', "a b=c", ""])
@pytest.mark.parametrize("field", ["node_groups", "partitions", "qos"])
def test_no_table_can_add_to_the_configuration(field, text):
    for table in ({text: {}}, {"a": {text: 1}}, {"a": {"Key": text}}):
        with pytest.raises(UsageError):
            Site(**{field: table})


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"node_groups": {"login": {}}}, "cannot name a node"),
        ({"node_groups": {"a[1-2]": {}, "a2": {}}}, "names a2 2 times"),
        ({"node_groups": {"a": {"nodeaddr": "example.org"}}}, "cannot set nodeaddr"),
        ({"node_groups": {"a": {"State": "future"}}}, "has 0 real nodes"),
        ({"files": {"prolog": ""}}, "whole path"),
        ({"files": {"/etc/slurm/../slurm/slurm.conf": ""}}, "use Site.from_slurm"),
        ({"files": {"/usr/bin/sbatch": ""}}, "/usr/local/bin/sbatch"),
        ({"files": {"/etc/x": Path("absent")}}, "absent for /etc/x: No such file"),
        ({"config": {"JobSubmitPlugins": "lua"}}, "needs its script"),
        ({"qos": {"a": {"MaxJobs": 1}}, "accounting": False}, "accounting=True"),
        ({"attribute_cache": -1}, "0 or more"),
    ],
)
def test_a_site_that_cannot_work_is_refused_with_the_remedy(fields, words):
    with pytest.raises(UsageError, match=words):
        files_of(Site(**fields))


def test_a_script_saved_on_windows_is_executable_all_the_same(tmp_path):
    (tmp_path / "prolog").write_text("#!/bin/sh\r\ntrue\r\n", "utf-8-sig")

    files = files_of(Site(files={"/a": {"path": str(tmp_path / "prolog")}, "/b": "text"}))

    assert (files["/a"].content, files["/a"].mode) == (b"#!/bin/sh\ntrue\n", 0o755)
    assert files["/b"].mode == 0o644


def test_preemption_follows_the_partition_or_the_qos():
    partitions = {"safe": {"PreemptMode": "off"}, "slow": {"GraceTime": 9}}
    by_partition = Site(partitions=partitions, config={"PreemptExemptTime": "1:00:00"})
    qos = {"High": {"Preempt": "low"}, "low": {"PreemptMode": "suspend"}}
    by_qos = Site(qos=qos, config={"PreemptType": "preempt/qos"})

    assert "PreemptMode=OFF" in preemption.rule(by_partition, "safe", "").refusal
    assert preemption.rule(by_partition, "slow", "") == (False, 9, 3600, "")
    assert "may preempt the QOS high" in preemption.rule(by_qos, "normal", "high").refusal
    assert preemption.rule(by_qos, "normal", "low").suspends
    assert preemption.cluster_mode(by_qos) == "REQUEUE,GANG"


@pytest.mark.parametrize(
    ("nodes", "required", "is_idle", "words"),
    [
        ("2", "", False, ""),
        ("3-4", "", False, "it needs 3, and the partition a,b has 2"),
        ("1", "n[2-3]", False, "it asks for n3"),
        ("1", "", True, "they are all idle"),
    ],
)
def test_a_job_is_too_large_only_if_waiting_cannot_help(nodes, required, is_idle, words):
    job = Waiting("7", nodes, "a,b", required, "Resources")

    why = why_too_large(job, {"a": {"n1"}, "b": {"n1", "n2"}}, is_idle=is_idle)

    assert (words in why, bool(why)) == (True, bool(words))


def test_the_submit_plugin_learns_how_many_nodes_are_real_and_allowed():
    site = Site(
        node_groups={"n[1-2]": {}, "n[3-50]": {"State": "FUTURE"}},
        partitions={"a": {"MaxNodes": 10}, "b": {"Nodes": "n[48-50]"}},
    )

    table = files_of(site, "slurmctld")["/etc/slurmfault/real-nodes"].content

    assert table == b"a 2 10 1\nb 0 3 0\n"


def test_empty_tables_are_the_same_site_as_names():
    assert Site(partitions={"a": {}}, qos={"b": {}}) == Site(partitions=["a"], qos=["b"])


@pytest.mark.parametrize(
    "field", [{"nodes": 5}, {"gpus": 8}, {"gpu_types": ["a100"]}, {"features": ["ib"]}]
)
def test_a_field_that_node_groups_would_override_is_refused(field):
    with pytest.raises(UsageError, match=f"{next(iter(field))}=.* contradicts node_groups"):
        Site(node_groups={"a[1-3]": {}}, **field)


def test_a_mark_may_replace_like_nodes_and_ask_for_fewer_than_the_groups_have():
    groups = with_fields(Site(nodes=5, gpus=8), {"node_groups": {"a[1-4]": {}}})

    assert with_fields(groups, {"nodes": 3}).nodes == 4
    with pytest.raises(UsageError, match="contradicts"):
        with_fields(groups, {"nodes": 5})
