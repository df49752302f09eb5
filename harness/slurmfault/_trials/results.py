"""Read a run's results, and compare them with those of the clean runs."""

import json
import re
from collections.abc import Sequence

from slurmfault._base.errors import SlurmfaultError
from slurmfault._hosts.host import Host
from slurmfault._hosts.hosts import Hosts
from slurmfault._protocol.paths import USER
from slurmfault._protocol.requests import DropCaches, ReadDaemonLogs
from slurmfault._trials.comparison import Leeway
from slurmfault._trials.fitting.script_scan import absolute
from slurmfault._trials.fitting.stand_ins import shown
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
        with open(path, "rb") as file:
            for line in iter(lambda: file.readline(1 << 20), b""):
                whole.update(line)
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
        found[os.path.realpath(path)] = [whole.hexdigest(), hex(unordered), start, size, text]
print(json.dumps([found, missing]))
"""
_MOST_NAMED = 3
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


class Expectation:
    """What two clean runs agree on."""

    def __init__(self, first: Run, second: Run, leeway: Leeway | None = None) -> None:
        self._leeway = leeway or Leeway()
        self.trusts_verify = True
        """False if --verify passes without the job."""
        self._files = second.results
        writers: dict[str, set[tuple[int, str]]] = {}
        for event in second.events:
            if event.op == "write" and event.handle:
                writers.setdefault(event.path, set()).add((event.job, event.handle[0]))
        is_parallel = any(job.key.task for job in second.jobs)
        # Tasks and nodes that append to one file take turns by chance.
        self._unordered = {
            path
            for path, who in writers.items()
            if len({host for _, host in who}) > 1 or (is_parallel and len(who) > 1)
        }
        self._has_fixed_names = first.results.keys() == second.results.keys()
        self.unstable: list[str] = []
        """The files on which they differ."""
        if self._has_fixed_names:
            self.unstable = [p for p in self._files if not self._is_same(p, first.results[p])]
        elif self.differences(first):
            self.unstable = list(self._files)
        self._unstable_hint = self._hint(first, self.unstable)

    @property
    def is_whole(self) -> bool:
        """Whether a run without differences has the same result."""
        texts = (file.text for file in self._files.values())
        is_all_ignored = self._leeway.ignore and not any(
            text is None or "".join(self._leeway.lines(text)).strip() for text in texts
        )
        return bool(self._files) and not self.unstable and not is_all_ignored

    def is_verified(self, run: Run) -> bool:
        return bool(self.trusts_verify and run.verification and not run.verification.returncode)

    def why_unverified(self) -> str:
        """What keeps results from being judged, and the option that would settle it."""
        if self.unstable:
            return (
                f"Two clean runs gave a different {shown(self.unstable[0])}, so results cannot be "
                "compared. Give --verify COMMAND, which exits with 0 if a result is right. "
                f"{self._unstable_hint}"
            ).strip()
        if self._files:
            return "--ignore leaves nothing of the result to compare. Make it match less."
        if not self.trusts_verify:
            return (
                "--verify passes before the job has run, so it proves nothing. Name the job's "
                "result with --result, or leave an old one out with --exclude."
            )
        return "There is no result to compare. Give --result or --verify."

    def suggestion(self, run: Run) -> str:
        """The options that would accept a run's results, if only rounding or a date differs."""
        return self._hint(run, [path for path in self._files if path not in self.unstable])

    def _hint(self, run: Run, paths: Sequence[str]) -> str:
        pairs = []
        for path in paths:
            found, expected = run.results.get(path), self._files[path]
            if found and self._is_same(path, found):
                continue
            if not found or found.text is None or expected.text is None:
                return ""
            pairs.append((found.text, expected.text))
        return self._leeway.suggestion(pairs)

    def differences(self, run: Run) -> str:
        """What is wrong with a run's results, if anything."""
        if run.missing:
            return _listed([f"{glob} is missing" for glob in run.missing])
        if not self._has_fixed_names:  # they hold a job's id or a date
            found = {file.digest for file in run.results.values()}
            lost = [p for p, file in self._files.items() if file.digest not in found]
            lost = [p for p in lost if not any(self._is_same(p, f) for f in run.results.values())]
            lost = [path for path in lost if path not in self.unstable]
            return _listed([f"no result has the content of {shown(path)}" for path in lost])
        problems = []
        for path, expected in self._files.items():
            if path not in run.results:
                problems.append(f"{shown(path)} is missing")
            elif path not in self.unstable and not self._is_same(path, run.results[path]):
                problems.append(f"{shown(path)} {_contrast(run.results[path], expected)}")
        return _listed(problems)

    def _is_same(self, path: str, file: File) -> bool:
        expected, ordered = self._files[path], path not in self._unordered
        if file.digest == expected.digest or (not ordered and file.unordered == expected.unordered):
            return True
        if not self._leeway or file.text is None or expected.text is None:
            return False
        distance = self._leeway.distance(file.text, expected.text, ordered=ordered)
        return distance <= self._leeway.tolerance


def _contrast(found: File, expected: File) -> str:
    if not found.size:
        return "is empty"
    pairs = zip(found.start.splitlines(), expected.start.splitlines(), strict=False)
    for number, (seen, wanted) in enumerate(pairs, 1):
        if seen != wanted and (seen + wanted).isprintable() and len(seen + wanted) < 160:
            return f"has {seen!r} on line {number}, where the baseline has {wanted!r}"
    if found.size != expected.size:
        return f"has {found.size} bytes, where the baseline has {expected.size}"
    return "differs from the baseline's"


def _listed(problems: Sequence[str]) -> str:
    more = len(problems) - _MOST_NAMED
    return "; ".join(problems[:_MOST_NAMED]) + (f"; and {more} more" if more > 0 else "")
