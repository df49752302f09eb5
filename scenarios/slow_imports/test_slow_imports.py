import pytest

from slurmfault import faults, scenario

pytestmark = [
    pytest.mark.third_party,
    pytest.mark.slurmfault_site(nodes=1, pip=["networkx==3.2.1"], shared_software=True),
]

BUSY = faults.FileDelay(0.25, op="open")
PACK = """here=$PWD; cd /opt/software/default/lib/python*/site-packages
zip -qr "$here/packages.zip" networkx -i '*.py' -x '*/tests/*'"""


def run(cluster, *args):
    cluster.upload("worker.py", "worker.sbatch")
    return cluster.sbatch("worker.sbatch", args=args).wait()


@scenario.control("slow-imports")
def test_on_a_quiet_filesystem_it_starts_in_time(fault_cluster):
    assert run(fault_cluster).output == "edges: 10\n"


@scenario.reproduces("slow-imports")
def test_on_a_busy_one_it_is_still_importing_at_its_deadline(fault_cluster):
    fault_cluster.inject(BUSY)

    job = run(fault_cluster)

    assert job.state == "FAILED"
    assert "Timeout (0:00:20)!" in job.output


@scenario.mitigation("slow-imports")
def test_an_archive_takes_one_open(fault_cluster):
    assert fault_cluster.run(PACK).returncode == 0
    delay = fault_cluster.inject(BUSY)

    assert run(fault_cluster, "archive").output == "edges: 10\n"
    assert delay.hits < 10
