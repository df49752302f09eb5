"""The harness's own Slurm commands. They bypass the shims, so they never count as events."""

import threading
import time
from collections.abc import Callable, Iterable

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import SlurmfaultError
from slurmfault._hosts.hosts import USER, Hosts
from slurmfault._site.site import Site
from slurmfault._slurm import records
from slurmfault._slurm.config import PREEMPTOR_PARTITION


class CommandFailed(SlurmfaultError):
    pass


class Control:
    def __init__(self, hosts: Hosts, site: Site) -> None:
        self.site = site
        self._hosts = hosts
        self._lock = threading.Lock()
        self._absences = 0
        self._postponed: list[Callable[[], object]] = []

    def run(self, command: str, *arguments: str) -> str:
        done = self._hosts.controller.run(
            [f"/usr/libexec/slurm/{command}", *arguments], env={"SLURM_TIME_FORMAT": "%s"}
        )
        if done.returncode != 0:
            words = (done.stderr or done.stdout).strip() or "no answer"
            raise CommandFailed(f"{command} failed: {words}")
        return done.stdout

    def queue(self) -> list[records.Record]:
        """Every job that the controller remembers, with one record for each array task."""
        options = ("--all", "--array", "--states=all", "--noheader")
        return records.parse_queue(self.run("squeue", *options, f"--Format={records.QUEUE_FORMAT}"))

    def node_states(self) -> dict[str, str]:
        """As sinfo gives them: idle, mixed, down*, drained and so on."""
        rows = self.run("sinfo", "--Node", "--noheader", "--format=%N %T").splitlines()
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
        """Ask for all of a node's processors, until cancelled."""
        return self.run(
            "sbatch",
            "--parsable",
            f"--partition={PREEMPTOR_PARTITION}",
            f"--nodelist={node}",
            f"--cpus-per-task={self.site.cpus}",
            "--mem=16M",
            "--chdir=/",
            "--output=/dev/null",
            "--no-requeue",
            "--wrap=exec sleep infinity",
        ).strip()

    def register_accounts(self) -> None:
        """Add the site's accounts and QOS to those that the image's database has."""
        site, stock = self.site, Site()
        if new_accounts := ",".join(name for name in site.accounts if name not in stock.accounts):
            self.run("sacctmgr", "-i", "add", "account", f"Names={new_accounts}")
            self.run("sacctmgr", "-i", "add", "user", USER, f"Accounts={new_accounts}")
        if site.accounts[0] != stock.accounts[0]:
            self.run(
                "sacctmgr",
                "-i",
                "modify",
                "user",
                USER,
                "set",
                f"DefaultAccount={site.accounts[0]}",
            )
        if new_qos := ",".join(name for name in site.qos if name not in stock.qos):
            self.run("sacctmgr", "-i", "add", "qos", new_qos)
            settings = (f"QOS={','.join(site.qos)}", f"DefaultQOS={site.qos[0]}")
            self.run("sacctmgr", "-i", "modify", "user", USER, "set", *settings)

    def forget_history(self) -> None:
        """Take all jobs out of accounting. sacctmgr cannot purge anything under an hour old."""
        statements = "DELETE FROM linux_job_table; DELETE FROM linux_step_table"
        done = self._hosts.controller.run(
            ["mariadb", "--skip-ssl", "slurm_acct_db", "-e", statements]
        )
        if done.returncode != 0:
            raise CommandFailed(f"mariadb failed: {done.stderr.strip()}")

    @property
    def is_away(self) -> bool:
        """Whether a fault has taken the controller away."""
        return self._absences > 0

    def leave(self) -> None:
        with self._lock:
            self._absences += 1

    def come_back(self) -> None:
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
