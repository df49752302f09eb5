"""The harness's own Slurm commands. They bypass the shims, so they never count as events."""

import re
import threading
import time
from collections.abc import Callable, Iterable

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import SlurmfaultError, UsageError
from slurmfault._hosts.host import Finished
from slurmfault._hosts.hosts import Hosts
from slurmfault._protocol.paths import SLURM_COMMANDS
from slurmfault._site import preemption
from slurmfault._site.description import Description
from slurmfault._site.preemption import PREEMPTOR
from slurmfault._slurm import records
from slurmfault._slurm.tiers import Tiers


class CommandFailed(SlurmfaultError):
    pass


def _output_of(command: str, done: Finished) -> str:
    if done.returncode != 0:
        words = (done.stderr or done.stdout).strip() or "no answer"
        raise CommandFailed(f"{command} failed: {words}")
    return done.stdout


class Control:
    def __init__(self, hosts: Hosts, description: Description) -> None:
        self.site = description.site
        self.tiers = Tiers(self.site, self.run)
        self._settings = description.settings
        self._hosts = hosts
        self._lock = threading.Lock()
        self._absences = 0
        self._postponed: list[Callable[[], object]] = []

    def run(self, command: str, *arguments: str, **variables: str) -> str:
        env = {"SLURM_TIME_FORMAT": "%s", **variables}
        done = self._hosts.controller.run([f"{SLURM_COMMANDS}/{command}", *arguments], env=env)
        return _output_of(command, done)

    def queue(self) -> list[records.Record]:
        """Every job that the controller remembers, with one record for each array task."""
        options = ("--all", "--array", "--states=all", "--noheader")
        return records.parse_queue(self.run("squeue", *options, f"--Format={records.QUEUE_FORMAT}"))

    def node_states(self) -> dict[str, str]:
        """As sinfo gives them: idle, mixed, down*, drained and so on."""
        rows = self.run("sinfo", "--all", "--Node", "--noheader", "--format=%N %T").splitlines()
        return dict(map(str.split, rows))

    def await_nodes(
        self, nodes: Iterable[str], is_ready: Callable[[str], bool], deadline: Deadline
    ) -> None:
        while True:
            states = self.node_states()
            late = [f"{node} is {states[node]}" for node in nodes if not is_ready(states[node])]
            if not late:
                return
            if deadline.passed:
                raise SlurmfaultError(f"After {deadline.seconds:g} s, {' and '.join(late)}.")
            time.sleep(0.02)  # Slurm announces no change of a node's state

    def drain(self, node: str) -> None:
        self.run("scontrol", "update", f"NodeName={node}", "State=DRAIN", "Reason=maintenance")

    def undrain(self, node: str) -> None:
        try:
            self.run("scontrol", "update", f"NodeName={node}", "State=UNDRAIN")
        except CommandFailed:
            # Before a node has registered with a restarted controller, Slurm obeys and complains.
            if "drain" in self.node_states()[node]:
                raise

    def submit_preemptor(self, node: str) -> str:
        """Ask for all of a node's processors, until cancelled. No filter of the site sees it."""
        has_filter = "CliFilterPlugins" in self._settings
        return self.run(
            "sbatch",
            "--parsable",
            f"--partition={PREEMPTOR}",
            f"--nodelist={node}",
            *[f"--qos={PREEMPTOR}"] * preemption.needs_qos(self.site),
            "--exclusive",
            "--mem=1M",
            "--time=365-0",
            "--chdir=/",
            "--output=/dev/null",
            "--no-requeue",
            "--wrap=exec sleep infinity",
            **({"SLURM_CONF": preemption.UNFILTERED_CONF} if has_filter else {}),
        ).strip()

    def qos_of(self, number: int) -> str:
        return self.run("squeue", "--all", "--noheader", f"--jobs={number}", "--format=%q").split()[
            0
        ]

    def eligibility(self, number: int) -> tuple[int, int] | None:
        """If a job is pending: when it was submitted or last requeued, and when it may start."""
        fields = "--Format=JobID,State,SubmitTime,EligibleTime"
        rows = self.run("squeue", "--all", "--noheader", f"--jobs={number}", fields)
        # An array's own number lists its other tasks too.
        row = re.search(rf"^{number} +PENDING +(\S+) +(\S+)", rows, re.MULTILINE)
        return (records.seconds(row[1]), records.seconds(row[2])) if row else None

    def sacctmgr(self, *arguments: str) -> None:
        try:
            self.run("sacctmgr", "-i", *arguments)
        except CommandFailed as error:
            if "Nothing modified" not in str(error):
                raise UsageError(
                    f"Slurm refuses `sacctmgr {' '.join(arguments)}`. {error}"
                ) from None

    @property
    def is_away(self) -> bool:
        """Whether a fault has taken the controller away."""
        return self._absences > 0

    def mark_away(self) -> None:
        with self._lock:
            self._absences += 1

    def mark_back(self) -> None:
        with self._lock:
            self._absences -= 1
            due = [] if self.is_away else self._postponed
            self._postponed = self._postponed[len(due) :]
        for action in due:
            action()

    def when_present(self, action: Callable[[], object]) -> None:
        """Act now, or once the controller is back: faults heal in any order."""
        with self._lock:
            if self.is_away:
                self._postponed.append(action)
                return
        action()
