"""sshd and slurmrestd, reached from the test's own process."""

import os
import re
import subprocess
import sys
from types import SimpleNamespace

import paramiko
import pytest
import requests

from slurmfault import faults, when

pytestmark = pytest.mark.slurmfault_site(nodes=1, ssh=True, rest=True, pip=["six"])
API = {
    "20.11": "v0.0.36",
    "22.05": "v0.0.38",
    "23.11": "v0.0.40",
    "24.11": "v0.0.42",
    "25.11": "v0.0.44",
    "26.05": "v0.0.44",
}


def ssh(config, host, command, **options):
    words = ["ssh", "-F", config, host, command]
    return subprocess.run(words, capture_output=True, timeout=120, **options)


def api(rest, slurm, path, job=None, token=None):
    with requests.Session() as session:
        session.trust_env = False  # no proxy
        headers = {"X-SLURM-USER-NAME": "user", "X-SLURM-USER-TOKEN": token or rest.token}
        url = f"{rest.url}/slurm/{API[slurm]}/{path}"
        return session.request("POST" if job else "GET", url, json=job, headers=headers, timeout=60)


def test_openssh_reaches_each_host_with_the_sites_software(fault_cluster):
    config, data = fault_cluster.ssh.config, os.urandom(3 << 20)
    fault_cluster.inject(faults.Banner("sbatch", "charged"))

    done = ssh(config, "login", "module load python && python -c 'import six' && ssh c1 hostname")

    assert (done.stdout, done.stderr) == (b"c1\n", b"")
    assert ssh(config, "c1", "cat; exit 3", input=data).stdout == data
    assert ssh(config, "login", "sbatch --wrap true").stderr == b"charged\n"
    assert fault_cluster.jobs()[0].wait().state == "COMPLETED"


@pytest.fixture
def client(fault_cluster):
    with paramiko.SSHClient() as client:
        client.set_missing_host_key_policy(paramiko.AutoAddPolicy)
        way = fault_cluster.ssh
        client.connect(way.host, way.port, way.user, key_filename=str(way.key), allow_agent=False)
        yield client


def test_paramiko_copies_a_file_and_outlasts_an_outage_of_sshd(fault_cluster, client):
    outage = fault_cluster.inject(faults.Outage("sshd", node="login"))

    with client.open_sftp().open("/shared/work/note", "w") as file:
        file.write("hello")

    assert fault_cluster.read_text("note") == "hello"
    assert [ssh(fault_cluster.ssh.config, h, "true").returncode for h in ("login", "c1")] == [
        255,
        0,
    ]
    outage.heal()
    assert ssh(fault_cluster.ssh.config, "login", "true").returncode == 0


def test_a_stalled_sshd_answers_once_healed(fault_cluster):
    stall = fault_cluster.inject(faults.Stall("sshd"))
    words = ["ssh", "-F", fault_cluster.ssh.config, "-o", "ConnectTimeout=1", "login", "true"]

    assert b"timed out" in subprocess.run(words, capture_output=True).stderr
    stall.heal()
    assert ssh(fault_cluster.ssh.config, "login", "true").returncode == 0


@pytest.mark.parametrize(
    "fault", [faults.NodeLoss("login"), faults.NetworkPartition("login")], ids=repr
)
def test_losing_the_login_host_breaks_connections_until_healed(fault_cluster, client, fault):
    channel = client.exec_command("sleep 600")[1].channel

    injection = fault_cluster.inject(fault)

    assert channel.recv_exit_status() == -1
    assert ssh(fault_cluster.ssh.config, "login", "true").returncode == 255
    with pytest.raises(requests.ConnectionError):
        api(fault_cluster.rest, fault_cluster.slurm, "ping")
    injection.heal()
    assert ssh(fault_cluster.ssh.config, "login", "sinfo").returncode == 0
    assert api(fault_cluster.rest, fault_cluster.slurm, "ping").ok


def test_rest_submits_a_job_and_its_token_outlasts_a_jump_of_the_clock(fault_cluster):
    rest, slurm = fault_cluster.rest, fault_cluster.slurm
    environment = ["PATH=/bin"] if slurm >= "23.02" else {"PATH": "/bin"}
    job = {"current_working_directory": "/shared/work", "environment": environment}
    job["time_limit"] = 30 * 24 * 60
    fault_cluster.inject(faults.TimeLimit(), when.output("up"))

    reply = api(rest, slurm, "job/submit", {"script": "#!/bin/sh\necho up; sleep 600", "job": job})

    (followed,) = fault_cluster.jobs()
    assert (followed.id, followed.wait().state) == (str(reply.json()["job_id"]), "TIMEOUT")
    assert "TIMEOUT" in api(rest, slurm, f"job/{followed.id}").text
    assert not api(rest, slurm, "jobs", token="a.b.c").ok


def test_slurmrestd_and_munged_can_be_taken_away(fault_cluster):
    rest, slurm = fault_cluster.rest, fault_cluster.slurm
    outages = [fault_cluster.inject(faults.Outage(name)) for name in ("slurmrestd", "munged")]

    with pytest.raises(requests.ConnectionError):
        api(rest, slurm, "ping")
    assert "munge-auth" in fault_cluster.run("squeue").signatures
    for outage in outages:
        outage.heal()
    assert api(rest, slurm, "jobs").ok
    assert fault_cluster.run("srun hostname").stdout == "c1\n"


@pytest.mark.engine
def test_up_gives_both_until_down(tmp_path):
    def slurmfault(*words):
        command = [sys.executable, "-m", "slurmfault", *words]
        return subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True).stdout

    printed = slurmfault("up", "--nodes=1", "--ssh", "--rest")
    name, slurm = re.search(r"(\S+) is up, with Slurm ([\d.]+)\.", printed).groups()
    try:
        url, token = re.search(r"is at (\S+), with: export SLURM_JWT=(\S+)", printed).groups()
        config = re.search(r"ssh -F (\S+) login", printed)[1]

        assert ssh(config, "login", "srun hostname").stdout == b"c1\n"
        assert api(SimpleNamespace(url=url, token=token), slurm, "jobs").ok
    finally:
        slurmfault("down", "--cluster", name)
