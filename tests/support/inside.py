"""Run the one file of `make login-tool` on the cluster's login host."""

import hashlib
import json
import runpy
import shlex
from functools import cache
from pathlib import Path

from filelock import FileLock

from slurmfault._base import settings

ROOT = Path(__file__).parents[2]
# Slurm 20.11 comes with Python 3.9, which is too old.
NEWER_PYTHON = {"for-diagnose": {"conda": ["python=3.13"]}}


@cache
def login_tool():
    """Built once for each state of the source."""
    sources = sorted(p for p in (ROOT / "harness").rglob("*") if p.suffix in (".py", ".toml"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    folder = settings.cache_directory() / "login-tool"
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / digest).exists():
            build = runpy.run_path(str(ROOT / "scripts/login_tool.py"))["build"]
            build(folder / "new")
            (folder / "new").rename(folder / digest)
    return folder / digest


class Staff:
    """Runs it apart from the test's own commands, whose output a scenario's role looks at."""

    def __init__(self, cluster):
        self.login = cluster._instance.session.hosts["login"]
        cluster.upload(login_tool())
        self.login.run(["mv", f"/shared/work/{login_tool().name}", "/tmp/slurmfault"])
        is_old = cluster.slurm == "20.11"
        self.python = "/opt/software/for-diagnose/bin/python3" if is_old else "/usr/bin/python3"

    def run(self, *words, user="user"):
        command = f"cd /shared/work; exec {self.python} /tmp/slurmfault {shlex.join(words)}"
        env = {"PEX_ROOT": f"/tmp/pex-{user}"}
        return self.login.run(["sh", "-c", command], user=user, env=env, login=True)

    def diagnose(self, job_id, user="user"):
        done = self.run("diagnose", "--job", job_id, "--json", user=user)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)
