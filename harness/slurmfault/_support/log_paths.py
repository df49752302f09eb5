"""Where a job's logs are."""

import os
import re
import shlex
from collections.abc import Iterator
from functools import cache
from itertools import islice

from slurmfault._script import sbatch
from slurmfault._site import hostlist
from slurmfault._support.attempts import Attempt
from slurmfault._support.logs import NOT_A_LOG

_PATTERN = re.compile(r"%(\d*)(.)")
_NO_ARRAY = "4294967294"
_MOST_LISTED = 100_000


def named_by_slurm(attempt: Attempt, script: str) -> list[str]:
    """Before 24.05, accounting does not keep them, so they follow from the job's options."""
    patterns = attempt.logs
    if not patterns:
        options = sbatch.parts_of(sbatch.options_of(script), submission(attempt)[0])[0]
        default = "slurm-%A_%a.out" if "_" in attempt.id else "slurm-%j.out"
        patterns = (options.get("output", default), *filter(None, [options.get("error")]))
    paths = (os.path.join(attempt.folder, _filled_in(each, attempt)) for each in patterns)
    return [path for path in dict.fromkeys(paths) if path != os.devnull]


def submission(attempt: Attempt) -> tuple[list[sbatch.Option], list[str]]:
    """sbatch's options, and the script with its arguments."""
    try:
        words = shlex.split(attempt.submit_line)
    except ValueError:  # Slurm does not keep the quotes
        words = attempt.submit_line.split()
    return sbatch.parse(words[1:]) if words and words[0].endswith("sbatch") else ([], [])


def _filled_in(pattern: str, attempt: Attempt) -> str:
    if "\\" in pattern:
        return pattern.replace("\\", "")
    array, _, index = attempt.id.partition("_")
    values = {
        "A": array if index else attempt.number,
        "a": index or _NO_ARRAY,
        "b": index[-1:],
        **dict.fromkeys("jJ", attempt.number),
        **dict.fromkeys("nt", "0"),
        "N": hostlist.expand(attempt.nodes)[0] if attempt.nodes else "",
        "s": "batch",
        "u": attempt.user,
        "x": attempt.name,
        "%": "%",
    }

    def filled(match: re.Match[str]) -> str:
        value = values.get(match[2], match[0])
        return value.zfill(min(10, int(match[1] or 0))) if value.isdigit() else value

    return _PATTERN.sub(filled, pattern)


class Search:
    """Finds files with a job's id in their name, in a folder and those directly in it."""

    def __init__(self) -> None:
        self._by_number = cache(self._index)

    def named_after(self, job_id: str, folder: str) -> list[str]:
        number, _, index = job_id.partition("_")
        own = re.compile(rf"(?<!\d){number}" + (rf"[_.-]0*{index}" if index else "") + r"(?!\d)")
        paths = self._by_number(folder).get(number, ())
        return sorted(path for path in paths if own.search(os.path.basename(path)))

    def _index(self, folder: str) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        inner = [entry.path for entry in _entries(folder) if entry.is_dir(follow_symlinks=False)]
        for each in (folder, *inner[:100]):
            for entry in _entries(each):
                if re.search(r"slurm|\b(out|err|log|[oe]\d+)\b", entry.name, re.IGNORECASE):
                    is_log = entry.is_file() and not NOT_A_LOG.search(entry.name)
                    for number in {*re.findall(r"\d+", entry.name)} if is_log else ():
                        found.setdefault(number, []).append(entry.path)
        return found


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            yield from islice(entries, _MOST_LISTED)
    except OSError:
        return
