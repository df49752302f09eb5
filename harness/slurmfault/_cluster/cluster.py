"""The object that a test drives."""

import contextlib
import functools
import os
import posixpath
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import TracebackType

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import SubmissionRefused, UsageError
from slurmfault._base.validate import require_one_of, require_seconds
from slurmfault._cluster import archives
from slurmfault._cluster.access import Rest, Ssh
from slurmfault._cluster.copies import Copies
from slurmfault._cluster.download import download
from slurmfault._cluster.instance import Instance
from slurmfault._cluster.landing import Landing
from slurmfault._hosts.host import AgentError
from slurmfault._protocol.paths import USER, WORK
from slurmfault._protocol.requests import Read
from slurmfault._site import defaults, releases
from slurmfault._site.description import LOGIN
from slurmfault._site.site import Site
from slurmfault._slurm.job import Job, all_jobs
from slurmfault._slurm.process import Process
from slurmfault._slurm.records import submitted_id
from slurmfault._slurm.shell import Result, Shell
from slurmfault._timeline.fault import Fault, is_built_in
from slurmfault._timeline.injection import Injection
from slurmfault._timeline.trigger import Trigger, TriggerOn

StrPath = str | os.PathLike[str]


class Cluster:
    """Containers that run real Slurm. Use it in a `with` block, or as `fault_cluster` in pytest.

    Leaving the block removes the cluster, and raises `FaultNeverFired` if a required fault had
    no effect.
    """

    def __init__(self, site: Site | None = None, *, slurm: str | None = None) -> None:
        if not isinstance(site, Site | None):
            raise UsageError(f"site must be a slurmfault.Site, not {site!r}.")
        self._instance = Instance(site or defaults.site(), releases.choose(slurm))

    def __repr__(self) -> str:
        return f"<Cluster of {self.site.nodes} nodes, Slurm {self.slurm}>"

    @functools.cached_property
    def _copies(self) -> Copies:
        return Copies()

    @property
    def site(self) -> Site:
        return self._instance.site

    @property
    def slurm(self) -> str:
        """The Slurm release, such as "24.11". Releases sort as strings."""
        return self._instance.slurm

    @property
    def ssh(self) -> Ssh:
        """How this process can log in, on a site with `ssh=True`."""
        return self._instance.access.ssh

    @property
    def rest(self) -> Rest:
        """How this process can reach slurmrestd, on a site with `rest=True`."""
        return self._instance.access.rest

    def __enter__(self) -> "Cluster":
        self._instance.start()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        __tracebackhide__ = True
        timeline, has_passed = self._instance.timeline, False
        try:
            with contextlib.ExitStack() as ending:
                if isinstance(error, Exception | None):  # after Ctrl-C, wait for nothing
                    ending.callback(timeline.heal, built_in=False)
                if error is None:
                    timeline.verify()
                    has_passed = True
        finally:
            self._instance.stop(keep_output=has_passed)

    def upload(self, *paths: StrPath) -> None:
        """Copy files or folders into the shared working directory, each under its own name.

        A relative path starts at the test file's folder, or without pytest at the current one.
        """
        __tracebackhide__ = True
        sources = [self._instance.uploads_from / path for path in paths]
        archive = archives.of_paths(sources)
        self._instance.unpack(WORK, [archive])
        tops = {Path(os.path.abspath(path)).name: path.resolve() for path in sources}
        self._copies.note_upload(
            archive, lambda name: tops.get(name.split("/")[0], Path()) / name.partition("/")[2]
        )

    def write_text(self, path: StrPath, text: str) -> None:
        """Write a shared file, with its folders. One that starts with #! is executable."""
        __tracebackhide__ = True
        directory, name = posixpath.split(shared_path(path))
        self._instance.unpack(directory, [archives.of_texts({name: text})])

    def read_text(self, path: StrPath) -> str:
        """Read a shared file. Raises `FileNotFoundError` and its kin, as `Path.read_text` does."""
        __tracebackhide__ = True
        return self.read_bytes(path).decode(errors="replace")

    def read_bytes(self, path: StrPath) -> bytes:
        """Read a shared file of up to 256 MB. `download` takes any size."""
        __tracebackhide__ = True
        with as_os_error(path):
            return self._instance.session.hosts.controller.call(Read(shared_path(path), False))

    def download(self, path: StrPath, folder: StrPath) -> Path:
        """Copy a shared file or folder into a local `folder`, under its own name, and return that.

        Special files, and links that lead out of the copy, are left out. A local file that has
        changed since it was uploaded or downloaded stays. If the cluster's has changed too, that
        is saved as NAME.cluster, and `UsageError` is raised.
        """
        __tracebackhide__ = True
        shared = shared_path(path)
        landing = Landing(shared, Path(folder), Path(posixpath.basename(shared)), self._copies)
        with as_os_error(path):
            download(self._instance.session.hosts.controller, landing)
        return landing.folder / landing.name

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
        shell = Shell(command=command, env=env or {}, user=user)
        require_seconds("timeout", timeout)
        return self._instance.session.run(shell, on, Deadline(timeout))

    def start(
        self,
        command: str,
        *,
        on: str = LOGIN,
        env: Mapping[str, str] | None = None,
        user: str = USER,
    ) -> Process:
        """Start a command as `run` does, but return at once."""
        __tracebackhide__ = True
        return self._instance.session.start(Shell(command=command, env=env or {}, user=user), on)

    def sbatch(
        self,
        script: StrPath,
        *options: str,
        args: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        user: str = USER,
    ) -> Job:
        """Submit a script from the shared directory. Each option is one word: "--mem=1G".

        Raises `SubmissionRefused`, with Slurm's message, if `sbatch` fails.
        """
        __tracebackhide__ = True
        name = os.fspath(script)
        words = [*options, f"./{name}" if name.startswith("-") else name, *args]
        if isinstance(args, str) or not all(isinstance(word, str) for word in words):
            raise UsageError("Each option must be a string, and args a list of strings.")
        tracker = self._instance.session.tracker
        result = self.run(shlex.join(["sbatch", *words]), env=env, user=user)
        job_id = submitted_id(result.stdout)
        if job_id is None and result.returncode != 0:
            words_of_slurm = result.stderr.strip() or f"exit status {result.returncode}"
            raise SubmissionRefused(f"sbatch refused {name}: {words_of_slurm}")
        if job_id is None:
            raise UsageError("sbatch printed no job id. Leave out --quiet and --test-only.")
        return Job(tracker, job_id)

    def jobs(self) -> list[Job]:
        """This test's jobs, whoever submitted them, oldest first. An array counts as one."""
        return all_jobs(self._instance.session.tracker)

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
            if not isinstance(trigger, TriggerOn | None):
                raise UsageError(f"{name} must be such as when.output('text'), not {trigger!r}.")
        if not isinstance(job, Job | None):
            raise UsageError(f"job must be a Job from sbatch() or jobs(), not {job!r}.")
        if type(fault).apply is Fault.apply:
            raise UsageError(f"{type(fault).__name__} must define apply(self, context).")
        if is_built_in(fault) and (node := getattr(fault, "node", None)):
            require_one_of("node", node, self._instance.session.hosts.names)
        target = job.id if job else None
        return self._instance.timeline.inject(
            fault, when, until=until, job=target, required=required
        )


def shared_path(path: StrPath) -> str:
    absolute = posixpath.normpath(posixpath.join(WORK, os.fspath(path)))
    if not absolute.startswith("/shared/"):
        raise UsageError(
            f"{os.fspath(path)!r} is not on the shared filesystem. Give a relative path, "
            "or reach a host's own files with run(..., on=host)."
        )
    return absolute


@contextlib.contextmanager
def as_os_error(path: StrPath) -> Iterator[None]:
    try:
        yield
    except AgentError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, os.strerror(error.errno), os.fspath(path)) from None


def cluster_of(instance: Instance) -> Cluster:
    """The public face of a cluster whose life its caller manages."""
    cluster = Cluster.__new__(Cluster)
    cluster._instance = instance  # noqa: SLF001 (the public constructor takes no such thing)
    return cluster
