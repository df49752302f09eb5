"""Read a run's results and its logs in the cluster."""

import json
import re
from collections.abc import Iterable, Sequence

from slurmfault._base.errors import SlurmfaultError
from slurmfault._cluster import archives
from slurmfault._hosts.host import AgentError, Host
from slurmfault._hosts.hosts import Hosts
from slurmfault._protocol.paths import USER
from slurmfault._protocol.requests import DropCaches, Read, ReadDaemonLogs, Unpack
from slurmfault._trials.paths import absolute, shown
from slurmfault._trials.run import File, Run
from slurmfault._trials.trace import saves_in

# Runs in the cluster. A folder stands for its files, and as in a shell, dot files are passed over.
_DIGEST = """
import array, glob, hashlib, json, os, re, sys
def text_of(content):
    header = re.match(rb"\\x93NUMPY\\x01...([^\\n]*'<[fc](4|8|16)'.*?\\n)", content[:999], re.S)
    if header:
        is_single = header[2] == b"4" or b"'<c8'" in header[1]
        numbers = array.array("f" if is_single else "d", content[header.end() :])
        return header[1].decode() + "".join(f"{number!r}\\n" for number in numbers)
    return None if b"\\0" in content else content.decode()
found, missing, room = {}, [], 12 << 20
for pattern in sys.argv[1:]:
    paths = glob.glob(pattern, recursive=True) + glob.glob(pattern + "/**", recursive=True)
    paths = list(filter(os.path.isfile, paths))
    missing.append(not paths)
    for path in paths:
        whole, unordered = hashlib.sha256(), 0
        lines = 0
        with open(path, "rb") as file:
            for line in iter(lambda: file.readline(1 << 20), b""):
                whole.update(line)
                lines += 1
                unordered += int.from_bytes(hashlib.md5(line).digest(), "big")
            size = file.tell()
            file.seek(0)
            start = file.read(2000).decode(errors="replace")
            file.seek(0)
            try:
                text = text_of(file.read()) if size <= min(room, 4 << 20) else None
            except ValueError:
                text = None
        cost = len(json.dumps(text))
        text, room = (text, room - cost) if cost <= room else (None, room)
        digests = [whole.hexdigest(), hex(unordered)]
        found[os.path.realpath(path)] = [*digests, start, size, text, lines]
print(json.dumps([found, missing]))
"""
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
    done = login.run(["/usr/bin/python3", "-IS", "-c", _DIGEST, *map(absolute, globs)], user=USER)
    if done.returncode != 0:
        raise SlurmfaultError(f"Cannot read the results: {done.stderr.strip()[-300:]}")
    found, missing = json.loads(done.stdout)
    files = {path: File(*fields) for path, fields in found.items()}
    return files, [glob for glob, is_missing in zip(globs, missing, strict=True) if is_missing]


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
