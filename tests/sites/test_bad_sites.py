"""A site that is wrong, or past a limit, is refused by name. No cluster is needed."""

import os

import pytest

from slurmfault import Site, UsageError
from slurmfault._cli import main

DIGITS = "9" * 5000
NODE = "NodeName=a\n"
CGROUPS = "/etc/slurm/cgroup.conf"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"nodes": 1001}, "nodes is 1,001, and the limit is 1,000"),
        ({"cpus": 70_000}, "cpus is 70,000"),
        ({"memory_mb": 10**5000}, "memory_mb has a number of more than 20 digits"),
        ({"ssh": [-(10**5000)]}, "ssh has a number"),
        ({"shm_mb": 10**18}, "shm_mb is"),
        ({"attribute_cache": 1e300}, "attribute_cache is"),
        ({"gpus": 600, "gpu_types": ["a", "b"]}, "GPUs of each node of c.* is 1,200"),
        ({"node_groups": {"a": {"Gres": "gpu:2K"}}}, "GPUs of each node of a is 2,048"),
        ({"node_groups": {"a": {"Sockets": 300, "CoresPerSocket": 300}}}, "CPUs of each node"),
        ({"node_groups": {"a[1-999]b[1-999]": {}}}, "more than 65,536 nodes"),
        ({"node_groups": {"a[1-40000]": {}, "b[1-40000]": {}}}, "count of nodes is 80,000"),
        ({"node_groups": {"a" + "[1-60000]" * 5000: {}}}, "more than 255 characters"),
        ({"partitions": {"p": {"Nodes": "a[1-"}}}, "stray bracket"),
        ({"partitions": {"p": {"MaxNodes": DIGITS}}}, "MaxNodes.* more than 20 digits"),
        ({"partitions": [f"p{n}" for n in range(2001)]}, "count of partitions is 2,001"),
        ({"preempt_mode": "suspend", "preempt_by_tier": False}, "needs preempt_by_tier"),
        ({"accounts": ["a" * 256]}, "255 at most"),
        ({"files": {"/a": {"path": "a\0"}}}, "without NUL"),
        ({"files": {CGROUPS: "constraindevices = yes"}}, "cannot set constraindevices"),
        ({"files": {CGROUPS: "ConstrainDevices=yes"}}, "cannot set ConstrainDevices"),
        ({"config": {"ConstrainCores": "yes"}}, "cannot set ConstrainCores"),
        ({"cpus": os.cpu_count() + 1, "config": {"TaskPlugin": "task/affinity"}}, "task/affinity"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else next(iter(value)),
)
def test_a_site_is_refused(fields, words):
    with pytest.raises(UsageError, match=words):
        Site(**fields)


FILES = {
    "a long tier": (f"{NODE}PartitionName=p Nodes=a PriorityTier={DIGITS}", "PriorityTier of"),
    "a high tier": (f"{NODE}PartitionName=p Nodes=a PriorityTier=70000", "limit is 65,535"),
    "a long time": (f"{NODE}PartitionName=p Nodes=a MaxTime={DIGITS}", "MaxTime of"),
    "a long grace": (f"Name|GraceTime\nq|{DIGITS}:00", "GraceTime of the QOS q"),
    "many cpus": (f"NodeName=a CPUs={DIGITS}", "CPUs of the node a"),
    "many gpus": ("NodeName=a Gres=gpu:99999999", "count of GPUs"),
    "no name": ("NodeName= CPUs=2", "NodeName= with no name"),
    "a unit": ("NodeName=a RealMemory=64G", "only a whole number"),
    "many nodes": ("NodeName=a[1-60000]\nNodeName=b[1-60000]", "limit is 65,536"),
    "repeated nodes": ("NodeName=a[1-60000]\n" * 9999, "nodes that the file names"),
    "many partitions": ("".join(f"PartitionName=p{n}\n" for n in range(2001)), "of partitions"),
    "many sets": (f"{NODE}" + "NodeSet=s Nodes=ALL\n" * 2001, "count of node sets"),
    "a long log": ("step=1 loss=0.5\n" * 100_000, "has no settings of Slurm"),
    "many keys": ("".join(f"Key{n}=1\n" for n in range(6000)), "different keys"),
    "many lines": (NODE + "\n" * 2_000_000, "count of lines"),
    "a long line": ("NodeName=a Gres=" + "(" * 2**20, "length of a line"),
    "many includes": ("Include /*/*/*/*/*/*/*/*/x\n" * 2001, "Include lines"),
    "our table": ('[tool.slurmfault.config]\nClusterName = "a"', "Give it to --site"),
    "gres.conf": ("NodeName=a[1-4] Name=gpu File=/dev/nvidia[0-3]", "is a gres.conf"),
    "slurmdbd.conf": ("DbdHost=a\nSlurmUser=slurm", "is a slurmdbd.conf"),
    "an environment": ("SLURM_JOB_ID=3\nSLURM_NNODES=1", "has no settings of Slurm"),
    "a template": (f"{{% if big %}}\n{NODE}{{% endif %}}", "is a template"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_refused(tmp_path, capsys, name):
    text, words = FILES[name]
    (tmp_path / "file").write_text(text)

    assert main(["site", str(tmp_path / "file")]) == 2
    assert words in capsys.readouterr().err


def test_a_chain_of_includes_has_an_end(tmp_path):
    for number in range(500):
        (tmp_path / str(number)).write_text(f"Include {number + 1}")

    with pytest.raises(UsageError, match="depth of includes is 33"):
        Site.from_slurm(tmp_path / "0")


def test_a_device_is_no_site(capsys):
    assert main(["site", "/dev/zero"]) == 2
    assert "larger than the limit of 64 MB" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"[tool.slurmfault]\nslurm = 0x{DIGITS}", "slurm has a number"),
        (f"[tool.slurmfault]\nnodes = {DIGITS}", "It must be TOML"),
        ("[tool.slurmfault]\nnodes = 20000", "limit is 1,000"),
        ("nodes = 3", "has no [tool.slurmfault]"),
    ],
    ids=["slurm", "digits", "nodes", "no heading"],
)
def test_a_table_is_refused(tmp_path, capsys, text, words):
    (tmp_path / "site.toml").write_text(text)

    assert main(["up", "--site", str(tmp_path / "site.toml")]) == 2
    assert words in capsys.readouterr().err
