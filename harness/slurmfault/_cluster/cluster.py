"""The object that a test drives."""

import errno
import os
import posixpath
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType

from slurmfault._base import progress
from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import DeadlineExceeded, SlurmfaultError, SubmissionRefused, UsageError
from slurmfault._base.validate import require_one_of, require_seconds, require_text
from slurmfault._cluster import archives, boot
from slurmfault._hosts import engine, images
from slurmfault._hosts.host import AgentError
from slurmfault._hosts.hosts import LOGIN, USER, WORK, Hosts
from slurmfault._signatures import signatures_in
from slurmfault._site import defaults, releases
from slurmfault._site.site import Site, node_names
from slurmfault._slurm.control import Control
from slurmfault._slurm.job import Job, last_lines
from slurmfault._slurm.records import submitted_id
from slurmfault._slurm.tracker import Tracker
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.injection import Injection
from slurmfault._timeline.journal import Journal
from slurmfault._timeline.stage import Scene
from slurmfault._timeline.timeline import Timeline
from slurmfault._timeline.trigger import Trigger

StrPath = str | os.PathLike[str]

_RESULTS_KEPT = 200
_KEPT_OF_EACH = 100_000


@dataclass(frozen=True)
class Result:
    """What `Cluster.run` gives."""

    command: str
    returncode: int
    stdout: str
    stderr: str

    @property
    def signatures(self) -> tuple[str, ...]:
        return signatures_in(f"{self.stdout}\n{self.stderr}")


class Cluster:
    """Containers that run real Slurm. Use it in a `with` block, or as `fault_cluster` in pytest.

    Leaving the block removes the cluster, and raises `FaultNeverFired` if a required fault had
    no effect.
    """

    def __init__(self, site: Site | None = None, *, slurm: str | None = None) -> None:
        if not isinstance(site, Site | None):
            raise UsageError(f"site must be a slurmfault.Site, not {site!r}.")
        self._site = site or defaults.site()
        self._slurm = images.slurm_of(self._site, releases.choose(slurm))
        self._uploads_from = Path()
        self._results: list[Result] = []
        self._current: Timeline | None = None

    def __repr__(self) -> str:
        return f"<Cluster of {self._site.nodes} nodes, Slurm {self._slurm}>"

    @property
    def site(self) -> Site:
        return self._site

    @property
    def slurm(self) -> str:
        """The Slurm release, such as "24.11". Releases sort as strings."""
        return self._slurm

    def __enter__(self) -> "Cluster":
        self._start(detached=False)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            if error is None:
                self._timeline.verify()
                self._scene.tracker.close(keep_output=True)
        finally:
            self._stop()

    def upload(self, *paths: StrPath) -> None:
        """Copy files or folders into the shared working directory, each under its own name.

        A relative path starts at the test file's folder, or without pytest at the current one.
        """
        __tracebackhide__ = True
        self._put(WORK, archives.of_paths(self._uploads_from / path for path in paths))

    def write_text(self, path: StrPath, text: str) -> None:
        """Write a shared file, with its folders. One that starts with #! is executable."""
        __tracebackhide__ = True
        directory, name = posixpath.split(self._shared(path))
        self._put(directory, archives.of_text(name, text))

    def read_text(self, path: StrPath) -> str:
        """Read a shared file. Raises `FileNotFoundError` and its kin, as `Path.read_text` does."""
        __tracebackhide__ = True
        try:
            reply = self._scene.hosts.controller.call(
                "read", path=self._shared(path), abridged=False
            )
        except AgentError as error:
            if error.errno is None:
                raise
            raise OSError(error.errno, os.strerror(error.errno), os.fspath(path)) from None
        return str(reply["data"].decode(errors="replace"))

    def run(
        self,
        command: str,
        *,
        on: str = LOGIN,
        timeout: float = 120,
        env: Mapping[str, str] | None = None,
        user: str = USER,
    ) -> Result:
        """Run a bash command in the shared working directory. A non-zero exit does not raise.

        What it starts in the background lives until the test ends. At the timeout it is killed,
        and `DeadlineExceeded` is raised. After `user="root"`, the next test gets a new cluster.
        """
        __tracebackhide__ = True
        require_text("command", command)
        require_seconds("timeout", timeout)
        require_one_of("user", user, (USER, "root"))
        variables = self._environment(env or {})
        scene, deadline = self._scene, Deadline(timeout)
        host = scene.hosts[on]
        scene.is_spent |= user == "root"
        scene.journal.note("command", command[:300], host=on)
        # The agent must not enter the mount itself: a fault may hang whoever does.
        argv = ["env", "--chdir", WORK, "/bin/bash", "-c", command]
        try:
            done = host.run(argv, user=user, env=variables, login=True, deadline=deadline)
        except AgentError as error:
            if error.errno != errno.E2BIG:
                raise
            raise UsageError(
                "The command or env is too large for execve. Put the data in a file (write_text)."
            ) from None
        status = -1 if done.returncode is None else done.returncode
        kept = Result(command, status, done.stdout[-_KEPT_OF_EACH:], done.stderr[-_KEPT_OF_EACH:])
        self._results = [*self._results[-_RESULTS_KEPT:], kept]
        self._timeline.settle(done.returncode is not None)
        if done.returncode is None:
            raise DeadlineExceeded(
                f"{command[:200]!r} did not end in {deadline.seconds:g} s, and was killed.\n"
                f"  The end of its output:{last_lines(done.stdout + done.stderr, 10)}"
            )
        return Result(command, done.returncode, done.stdout, done.stderr)

    def sbatch(
        self,
        script: StrPath,
        *options: str,
        args: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
    ) -> Job:
        """Submit a script from the shared directory. Each option is one word: "--mem=1G".

        Raises `SubmissionRefused`, with Slurm's message, if `sbatch` fails.
        """
        __tracebackhide__ = True
        name = os.fspath(script)
        words = [*options, f"./{name}" if name.startswith("-") else name, *args]
        if isinstance(args, str) or not all(isinstance(word, str) for word in words):
            raise UsageError("Each option must be a string, and args a list of strings.")
        tracker = self._scene.tracker
        result = self.run(shlex.join(["sbatch", *words]), env=env)
        job_id = submitted_id(result.stdout)
        if job_id is None and result.returncode != 0:
            words_of_slurm = result.stderr.strip() or f"exit status {result.returncode}"
            raise SubmissionRefused(f"sbatch refused {name}: {words_of_slurm}")
        if job_id is None:
            raise UsageError("sbatch printed no job id. Leave out --quiet and --test-only.")
        return Job(tracker, job_id)

    def jobs(self) -> list[Job]:
        """This test's jobs, whoever submitted them, oldest first. An array counts as one."""
        tracker = self._scene.tracker
        tracker.refresh()
        return [Job(tracker, job_id) for job_id in tracker.job_ids()]

    def inject(
        self,
        fault: Fault,
        when: Trigger | None = None,
        *,
        until: Trigger | None = None,
        job: Job | None = None,
        required: bool = True,
    ) -> Injection:
        """Apply a fault at the trigger `when`, or now; heal it at `until`, or when the test ends.

        A fault that acts on a job takes `job`, else the job that triggered it, else the only one.
        Unless `required` is false, the test fails if the fault had no effect.
        """
        __tracebackhide__ = True
        if not isinstance(fault, Fault):
            raise UsageError(f"fault must be a value such as faults.Preempt(), not {fault!r}.")
        for name, trigger in (("when", when), ("until", until)):
            if not isinstance(trigger, Trigger | None):
                raise UsageError(f"{name} must be such as when.output('text'), not {trigger!r}.")
        if not isinstance(job, Job | None):
            raise UsageError(f"job must be a Job from sbatch() or jobs(), not {job!r}.")
        if node := getattr(fault, "node", None):
            require_one_of("node", node, self._scene.hosts.names)
        target = job.id if job else None
        return self._timeline.inject(fault, when, until=until, job=target, required=required)

    @property
    def _timeline(self) -> Timeline:
        if self._current is None:
            raise UsageError("The cluster is not running. Use it inside `with Cluster() as c:`.")
        return self._current

    @property
    def _scene(self) -> Scene:
        return self._timeline.scene

    def _environment(self, extra: Mapping[str, str]) -> dict[str, str]:
        """What a command gets on top of a login shell's variables."""
        for name, value in extra.items():
            if not (isinstance(name, str) and isinstance(value, str)) or "\0" in name + value:
                raise UsageError(f"env[{name!r}] must be a string without NUL, not {value!r}.")
            if not name or "=" in name:
                raise UsageError(f"{name!r} cannot be the name of a variable.")
        return dict(extra)

    @staticmethod
    def _shared(path: StrPath) -> str:
        absolute = posixpath.normpath(posixpath.join(WORK, os.fspath(path)))
        if not absolute.startswith("/shared/"):
            raise UsageError(
                f"{os.fspath(path)!r} is not on the shared filesystem. Give a relative path, "
                "or reach a host's own files with run(..., on=host)."
            )
        return absolute

    def _put(self, directory: str, archive: bytes) -> None:
        hosts = self._scene.hosts
        try:
            hosts.controller.call("put", directory=directory, data=archive, user=USER)
        except AgentError as error:
            raise UsageError(f"Cannot write to {directory}. {error}") from None
        hosts.call(hosts.names, "filesystem", request={"do": "drop_caches"})

    def _start(self, *, detached: bool) -> None:
        if self._current:
            raise UsageError("This cluster is running already.")
        client = engine.connect()
        hosts = Hosts(client, node_names(self._site))
        try:
            boot.start(client, hosts, self._site, self._slurm, detached)
            self._begin(hosts, Control(hosts, self._site), first_number=0)
        except BaseException:
            hosts.remove()
            raise

    def _begin(self, hosts: Hosts, control: Control, first_number: int) -> None:
        journal = Journal()
        tracker = Tracker(hosts, control, first_number=first_number, note=journal.note)
        self._results = []
        self._current = Timeline(Scene(hosts, control, tracker, journal))

    def _reset(self) -> bool:
        """Make ready for another test. If that is impossible, stop, and return False."""
        scene = self._scene
        if not scene.is_spent:
            try:
                self._timeline.heal_all()
                first_number = boot.reset(scene.hosts, scene.control)
                self._end()
                self._begin(scene.hosts, scene.control, first_number)
                return True
            except SlurmfaultError as error:
                progress.say(f"replacing the cluster, because its reset failed: {error}")
        self._stop()
        return False

    def _end(self) -> None:
        self._timeline.close()
        self._scene.tracker.close(keep_output=False)

    def _let_go(self) -> Hosts:
        hosts = self._scene.hosts
        self._end()
        self._current = None
        return hosts

    def _leave_running(self) -> str:
        """Leave a detached cluster as it is, and return its name."""
        hosts = self._let_go()
        hosts.detach()
        return hosts.name

    def _stop(self) -> None:
        self._let_go().remove()
