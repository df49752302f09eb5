"""Unrelated jobs of the same user, in every odd state."""

import contextlib
import shlex

from slurmfault._base.deadline import Deadline
from slurmfault._protocol.paths import USER
from slurmfault._site.description import LOGIN
from slurmfault._slurm.control import CommandFailed
from slurmfault._slurm.records import Record
from slurmfault._slurm.shell import Shell
from slurmfault._timeline.session import Session

_FOR_EVER = "exec sleep infinity"
_GREEDY = "exec tail /dev/zero"
# Slurm looks at time limits twice a minute.
_SLOWEST_STATE = 35


class Neighbours:
    """Whatever the site refuses is left out."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._tracker = session.tracker
        self._has_made_room = False
        self._ids: list[str] = []

    def create(self) -> None:
        first, last = self._session.hosts.nodes[0], self._session.hosts.nodes[-1]
        self._end_from_outside(last)
        on_first = f"--nodelist={first}"
        timed_out = self._running("timed-out", on_first)
        self._control("scontrol", "update", f"JobId={timed_out}", "EndTime=now+1")
        late = self._submit("too-late", "true", "--hold", "--time=1", "--deadline=now+63")
        failed = self._submit("failed", "exit 3")
        endings = [
            timed_out,
            failed,
            self._submit("completed | with spaces", "true"),
            self._submit("signalled", "kill -SEGV $$"),
            self._submit("half-failed-array", "exit $SLURM_ARRAY_TASK_ID", "--array=0-1"),
            self._submit("out-of-memory", f"ulimit -v 500000; {_GREEDY}", "--mem=30M"),
        ]
        self._submit("held", "true", "--hold")
        self._submit("held-array", "true", "--hold", "--array=1-9:2%2")
        self._submit("tomorrow", "true", "--begin=now+1day")
        self._submit("never-satisfied", "true", f"--dependency=afterok:{failed}")
        self._submit("heterogeneous", "true", "--hold", "--ntasks=1", ":", "--ntasks=1")
        self._as_user("scancel", self._submit("cancelled", "true", "--hold"))
        self._running("running", on_first)
        self._control("scontrol", "suspend", self._running("suspended", on_first))
        self._control("scancel", "--signal=STOP", self._running("stopped", on_first))
        self._control("scontrol", "requeuehold", self._running("requeued", "--requeue"))
        special = self._running("special-exit", "--requeue")
        self._control("scontrol", "requeuehold", "State=SpecialExit", special)
        self._await_ends(endings)
        self._as_user("scontrol", "release", late)
        self._await_ends([late])

    def states(self) -> list[str]:
        return sorted({record.state for record in self._records()})

    def make_room(self) -> None:
        """For a client whose job needs what the neighbours have."""
        if not self._has_made_room:
            self._has_made_room = True
            self._control("scancel", *(r.id for r in self._records() if r.is_on_nodes))

    def cancelled_by_others(self) -> int:
        cancelled = {r.submission for r in self._records() if r.state == "CANCELLED"}
        return 0 if self._has_made_room else max(0, len(cancelled) - 1)

    def _end_from_outside(self, node: str) -> None:
        """These take a whole node, so they come first."""
        session, options = self._session, ("--no-requeue", f"--nodelist={node}")
        if preempted := self._running("preempted", *options):
            preemptor = session.control.submit_preemptor(node)
            self._await_ends([preempted], seconds=5)
            self._control("scancel", preemptor)
        if lost := self._running("node-failed", *options):
            session.may_fail_nodes = True
            self._control("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=lost")
            self._control("scontrol", "update", f"NodeName={node}", "State=RESUME")
            self._await_ends([lost])
            session.may_fail_nodes = False

    def _records(self) -> list[Record]:
        return [record for job in self._ids for record in self._tracker.records(job)]

    def _as_user(self, *words: str) -> str:
        shell = Shell(command=shlex.join(words), env={}, user=USER, watched=False)
        return shell.run(self._session.hosts[LOGIN], Deadline()).stdout

    def _control(self, command: str, *arguments: str) -> None:
        with contextlib.suppress(CommandFailed):  # the site refused the job
            self._session.control.run(command, *arguments)

    def _submit(self, name: str, command: str, *options: str) -> str:
        usual = ("--parsable", "--chdir=/tmp", "--output=/dev/null", "--mem=100M", "--time=60")
        printed = self._as_user("sbatch", *usual, f"--job-name={name}", *options, "--wrap", command)
        job = "".join(printed.split()[-1:]).partition(";")[0]
        if job.isdecimal():
            self._ids.append(job)
        return job

    def _running(self, name: str, *options: str) -> str:
        job = self._submit(name, _FOR_EVER, *options)
        for _ in self._tracker.watch(Deadline(10 * bool(job))):
            if any(record.is_on_nodes for record in self._tracker.records(job)):
                break
        return job

    def _await_ends(self, jobs: list[str], seconds: float = _SLOWEST_STATE) -> None:
        for _ in self._tracker.watch(Deadline(seconds)):
            records = (record for job in jobs for record in self._tracker.records(job))
            if all(map(self._tracker.is_final, records)):
                break
