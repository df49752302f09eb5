"""Ask this machine's Slurm. Each of these commands only reads."""

import os
import re
import subprocess
from functools import cache

from slurmfault._base import amounts
from slurmfault._support import attempts
from slurmfault._support.attempts import Attempt

_PATIENCE = 30
_SEPARATOR = "\x1f"
# These would change what is printed, or hide jobs.
_OF_THE_USER = re.compile(r"(SACCT|SINFO|SCONTROL)_")


class NoAnswer(Exception):
    """Its text is the command's own error."""


def _ask(*command: str) -> str:
    env = {name: value for name, value in os.environ.items() if not _OF_THE_USER.match(name)}
    env |= {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}
    try:
        done = subprocess.run(
            command, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE
        )
    except subprocess.TimeoutExpired:
        raise NoAnswer(f"{command[0]} gave no answer in {_PATIENCE} seconds") from None
    except OSError as error:
        raise NoAnswer(f"{command[0]}: {error.strerror}") from None
    if done.returncode:
        lines = os.fsdecode(done.stderr or done.stdout).strip().splitlines()
        raise NoAnswer(lines[-1].strip(" .") if lines else f"{command[0]} failed")
    return os.fsdecode(done.stdout)


class Slurm:
    """`accounted` and `current` raise `NoAnswer`. The others then give nothing."""

    def __init__(self) -> None:
        self.node_trouble = cache(self._node_trouble)
        self.longest_time = cache(self._longest_time)
        self.largest_memory = cache(self._largest_memory)

    def accounted(self, job: str) -> list[Attempt]:
        known = _ask("sacct", "--helpformat").split()
        fields = [name for name in attempts.SACCT_FIELDS if name in known]
        options = ("--duplicates", "--parsable", "--noheader", f"--delimiter={_SEPARATOR}")
        text = _ask("sacct", f"--jobs={job}", *options, f"--format={','.join(fields)}")
        # A name or a command line can hold line feeds.
        rows = re.findall(rf"((?:[^{_SEPARATOR}]*{_SEPARATOR}){{{len(fields)}}})\n", text)
        cells = (dict(zip(fields, row.split(_SEPARATOR), strict=False)) for row in rows)
        return attempts.of_accounting(cells)

    def current(self, job: str) -> list[Attempt]:
        try:
            return list(attempts.of_the_controller(_ask("scontrol", "--all", "show", "job", job)))
        except NoAnswer as error:
            if "Invalid job id" in str(error):
                return []
            raise

    def script(self, attempt: Attempt) -> str:
        """As it was submitted. The controller has it for a while, and some sites' accounting."""
        stored = self._quietly("scontrol", "write", "batch_script", attempt.number, "-")
        stored = stored or self._quietly("sacct", f"--jobs={attempt.number}", "--batch-script")
        return stored[stored.find("#!") :] if "#!" in stored else ""

    def _node_trouble(self, nodes: str) -> list[str]:
        """What is wrong with those of them that are out of service now."""
        rows = self._quietly("sinfo", "-ahN", f"--nodes={nodes}", "--format=%N %T %E").splitlines()
        parts = (row.split(" ", 2) for row in dict.fromkeys(rows) if row.count(" ") > 1)
        return [f"{node} is now {state}: {why}." for node, state, why in parts if why != "none"]

    def _longest_time(self, partition: str) -> int | None:
        return amounts.seconds(self._of_a_partition(partition, "%l")[0])

    def _largest_memory(self, partition: str) -> int:
        return max(amounts.size(each) or 0 for each in self._of_a_partition(partition, "%m"))

    def _of_a_partition(self, name: str, column: str) -> list[str]:
        options = ("-ah", "--exact", f"--partition={name}", f"--format={column}")
        return self._quietly("sinfo", *options).split() or [""]

    def _quietly(self, *command: str) -> str:
        try:
            return _ask(*command)
        except NoAnswer:
            return ""
