"""Read a run's results and its logs in the cluster."""

import contextlib
import inspect
import io
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from slurmfault._base.errors import SlurmfaultError
from slurmfault._cluster import archives
from slurmfault._hosts.host import AgentError, Host
from slurmfault._hosts.hosts import Hosts
from slurmfault._protocol.paths import USER
from slurmfault._protocol.requests import DropCaches, Read, ReadDaemonLogs, Unpack
from slurmfault._trials import digest
from slurmfault._trials.paths import absolute, shown
from slurmfault._trials.run import File, Run
from slurmfault._trials.trace import saves_in

_PACK = """
import json, tarfile
with tarfile.open("/tmp/clean-results.tar", "w") as archive:
    for path, name in json.load(open("/tmp/clean-results.json")).items():
        archive.add(path, name)
"""
_MOST_LOGS = 12
_ERROR = re.compile(r"error|fatal|not found|no such file|denied|unbound variable|abort", re.I)


def collect(login: Host, globs: Sequence[str]) -> tuple[dict[str, File], list[str]]:
    """The files that the globs match, and the globs that match none."""
    if not globs:
        return {}, []
    login.call(DropCaches())
    found, missing = _digests(login, globs, of_the_site=False)
    if any(fields.get("lacks") for fields in found.values()):
        with contextlib.suppress(SlurmfaultError):  # its Python may be too old for that
            found, missing = _digests(login, globs, of_the_site=True)
    has_numbers = any(fields.get("numbers") for fields in found.values())
    numbers = io.BytesIO(login.call(Read(digest.NUMBERS, False)) if has_numbers else b"")
    files = {
        path: File(**{**fields, "numbers": numbers.read(8 * fields.get("numbers", 0))})
        for path, fields in found.items()
    }
    return files, [glob for glob, is_missing in zip(globs, missing, strict=True) if is_missing]


def _digests(login: Host, globs: Sequence[str], *, of_the_site: bool) -> Any:
    """The site's own Python has its libraries, and the system's starts sooner."""
    python = ["python3", "-I"] if of_the_site else ["/usr/bin/python3", "-IS"]
    argv = [*python, "-c", inspect.getsource(digest), *map(absolute, globs)]
    done = login.run(argv, user=USER, env={"HDF5_USE_FILE_LOCKING": "FALSE"}, login=of_the_site)
    if done.returncode != 0:
        raise SlurmfaultError(f"Cannot read the results: {done.stderr.strip()[-300:]}")
    return json.loads(done.stdout.splitlines()[-1])


def own_logs(login: Host, run: Run) -> dict[str, str]:
    """Errors that the job sent to files of its own, as with `> run.log 2>&1`."""
    paths = list(dict.fromkeys(save.path for save in reversed(saves_in(run.events))))[:_MOST_LOGS]
    if not paths:
        return {}
    script = (
        r'for path; do grep -Iq . "$path" && tail -c 8000 "$path" | tr -d \\0; printf \\0; done'
    )
    ends = login.run(["sh", "-c", script, "sh", *paths], user=USER).stdout.split("\0")
    return {shown(path): end for path, end in zip(paths, ends, strict=False) if _ERROR.search(end)}


def unopened_logs(hosts: Hosts, run: Run) -> dict[str, str]:
    """Why jobs left no output. Slurm says that only in the node's own log."""
    silent = [str(job.number) for job in run.unfinished if not job.outputs[-1]]
    if not silent:
        return {}
    pattern = re.compile(rf"\[(?:{'|'.join(silent)})\.batch\] (error: .*Could not open .*)")
    replies = hosts.call(hosts.nodes, ReadDaemonLogs()).values()
    errors = pattern.findall("\n".join(log for reply in replies for log in reply.logs.values()))
    return {"slurmd's log": errors[0]} if errors else {}


def pack(login: Host, paths: Iterable[str]) -> bytes | None:
    """Those results as a tar archive, by the names that the user knows. None if too large."""
    names = json.dumps({path: shown(path).lstrip("~/") for path in paths})
    login.call(Unpack("/tmp", archives.of_texts({"clean-results.json": names}), USER))
    login.run(["/usr/bin/python3", "-IS", "-c", _PACK], user=USER)
    try:
        return login.call(Read("/tmp/clean-results.tar", False))
    except AgentError:
        return None
