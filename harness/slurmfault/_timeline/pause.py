"""Keep jobs still, on all their nodes, for the length of a `with` block."""

import secrets

from slurmfault._hosts.hosts import Hosts
from slurmfault._protocol.requests import PauseJob, ResumeJob


class Pause:
    """Pauses may overlap: a job runs again once the last of them has let it go."""

    def __init__(self, hosts: Hosts) -> None:
        self._hosts = hosts
        self._key = secrets.token_hex(4)
        self._jobs: set[int] = set()
        self._is_over = False
        self.doomed: set[tuple[str, int]] = set()
        """By host, the threads that Slurm will kill as soon as the pause is over."""

    def __enter__(self) -> "Pause":
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over = True
        self.release()

    def add(self, number: int) -> int:
        """Stop the job's processes, and its tasks as they start. Returns how many are stopped."""
        if self._is_over:
            return 0
        self._jobs.add(number)
        return sum(self._hosts.call(self._hosts.nodes, PauseJob(self._key, number)).values())

    def release(self, *numbers: int) -> None:
        """Let those jobs go, or all."""
        for number in self._jobs.intersection(numbers or self._jobs):
            self._jobs.remove(number)
            self._hosts.call(self._hosts.nodes, ResumeJob(self._key, number))
