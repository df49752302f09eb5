"""One test's use of a cluster: what all its faults, jobs and commands share."""

import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from functools import partial

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import DeadlineExceeded, UsageError
from slurmfault._base.validate import require_one_of
from slurmfault._hosts.host import Host
from slurmfault._hosts.hosts import Hosts
from slurmfault._site.description import Description
from slurmfault._slurm import placeholders
from slurmfault._slurm.control import Control
from slurmfault._slurm.job import last_lines
from slurmfault._slurm.journal import Journal
from slurmfault._slurm.process import Process
from slurmfault._slurm.records import Record
from slurmfault._slurm.shell import Result, Shell
from slurmfault._slurm.shortcuts import Shortcuts
from slurmfault._slurm.tracker import Tracker

IF_TOO_BUSY = "If this machine is too busy for Slurm's timers, set SLURMFAULT_SLOWDOWN=3."
_RESULTS_KEPT = 200
_KEPT_OF_EACH = 100_000
_OUT_OF_REACH = {"loss": "lost", "freeze": "frozen"}


class Session:
    def __init__(self, description: Description, hosts: Hosts, first_number: int = 0) -> None:
        """Jobs with ids below `first_number` belong to earlier tests."""
        self.description = description
        self.first_number = first_number
        self.hosts = hosts
        self.control = Control(hosts, description)
        self.journal = Journal()
        self.tracker = Tracker(hosts, self.control, self.journal, first_number)
        self.tracker.on_node_failure = self._note_node_failure
        self.shortcuts = Shortcuts(description, hosts, self.control, self.tracker)
        self.tracker.take_shortcuts = self.shortcuts.take
        self.results: list[Result] = []
        """The latest of the test's commands, with the end of what each printed."""
        self._processes: list[tuple[str, Process]] = []
        self.errors: list[BaseException] = []
        """Raised in the background, for the test's next wait."""
        self.spoilt_by = ""
        """The first thing that was done and that a reset cannot undo."""
        self.is_unsettled = False
        """Whether the daemons have met something that they would remember in the next test."""
        self.may_fail_nodes = False
        """Whether the test has done something after which Slurm may give up on a node."""
        self.claims: Counter[Hashable] = Counter()
        """How many faults want each condition, such as ("drain", "c1")."""
        self.claiming = threading.RLock()
        self.closed = threading.Event()
        self.changing_faults: Counter[int] = Counter()
        """By thread, how many faults it is applying or healing."""
        if description.has_placeholders:
            self.in_background(partial(placeholders.watch, self.control, self.closed, self.report))

    def run(self, shell: Shell, on: str, deadline: Deadline) -> Result:
        __tracebackhide__ = True
        done = shell.run(self._host_for(shell, on), deadline)
        if shell.watched:
            status = -1 if done.returncode is None else done.returncode
            ends = (done.stdout[-_KEPT_OF_EACH:], done.stderr[-_KEPT_OF_EACH:])
            self.results = [*self.results[-_RESULTS_KEPT:], Result(shell.command, status, *ends)]
            self.tracker.on_wait(done.returncode is not None)
        if done.returncode is None:
            raise DeadlineExceeded(
                f"{shell.command[:200]!r} did not end in {deadline.seconds:g} s, and was killed.\n"
                f"  The end of its output:{last_lines(done.stdout + done.stderr, 10)}"
            )
        return Result(shell.command, done.returncode, done.stdout, done.stderr)

    def start(self, shell: Shell, on: str) -> Process:
        __tracebackhide__ = True
        program = shell.start(self._host_for(shell, on), merged=True)
        self._processes.append((shell.command, Process(shell.command, program, self.tracker)))
        return self._processes[-1][1]

    def all_results(self) -> list[Result]:
        """`results`, and what the started commands have printed. -1 is for one that still runs."""
        started = (
            Result(
                command,
                -1 if each.returncode is None else each.returncode,
                each.output[-_KEPT_OF_EACH:],
                "",
            )
            for command, each in self._processes[-_RESULTS_KEPT:]
        )
        return [*self.results, *started]

    def _host_for(self, shell: Shell, on: str) -> Host:
        host = self.hosts[on]
        require_one_of("user", shell.user, (*self.description.users, "root"))
        for condition, state in _OUT_OF_REACH.items():
            if self.claims[condition, on]:
                raise UsageError(
                    f"{on} is {state}, so nothing can run there. Heal its fault first."
                )
        if shell.user == "root":
            self.spoil("a command of root's", may_fail_nodes=True)
        self.journal.note("command", shell.command[:300], host=on)
        return host

    def spoil(self, cause: str, *, may_fail_nodes: bool = False) -> None:
        """Have the cluster replaced after this test, and not reset."""
        self.spoilt_by = self.spoilt_by or cause
        self.may_fail_nodes |= may_fail_nodes

    def in_background(self, work: Callable[[], object]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except BaseException as error:  # pytest.fail raises no Exception
                self.report(error)

        thread = threading.Thread(target=guarded, name="slurmfault fault", daemon=True)
        thread.start()
        return thread

    @contextlib.contextmanager
    def changing_a_fault(self) -> Iterator[None]:
        thread = threading.get_ident()
        self.changing_faults[thread] += 1
        try:
            yield
        finally:
            self.changing_faults[thread] -= 1

    def report(self, error: BaseException) -> None:
        """Have the test's next wait raise an error that came up in the background."""
        self.journal.note("error", str(error))
        self.errors.append(error)
        self.tracker.wake()

    def close(self, *, keep_output: bool) -> None:
        """End every wait. With `keep_output`, jobs can still be read after the cluster is gone."""
        self.closed.set()
        self.tracker.close(keep_output=keep_output)

    def _note_node_failure(self, ending: Record) -> None:
        if not self.may_fail_nodes:
            self.journal.note_incident(
                f"Job {ending.id} ended NODE_FAIL on {','.join(ending.nodes)}, and no fault caused "
                f"that. {IF_TOO_BUSY}",
                job=ending.number,
            )
