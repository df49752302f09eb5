"""Keep code that pyfakefs cannot see away from real files, and notice that it met no fault."""

import contextlib
import functools
import inspect
import re
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from unittest import mock

from slurmfault._base.errors import FaultNeverFired, UsageError
from slurmfault._plugin.fakefs import landlock
from slurmfault._plugin.fakefs.descriptors import Descriptors
from slurmfault._plugin.fakefs.landlock import real

T = TypeVar("T")

_STARTS_A_PROGRAM = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "os.exec")
_DATABASE_IN_MEMORY = re.compile(r"(file:)?:memory:.*|file:.*[?&](mode=memory|vfs=memdb)\b.*|")
_REMEDY = "fault_fs fakes only Python's own file functions. Use fault_cluster for this code."

_active: list["Guard"] = []


class Guard:
    """The real working directory is an empty one, and `call` lets nothing else be changed."""

    def __init__(self, is_faulty: Callable[[], bool], writable: Sequence[str]) -> None:
        """`is_faulty` says whether a fault is in force. Create this before the fake starts."""
        self._is_faulty = is_faulty
        self._refused: list[UsageError] = []
        with contextlib.ExitStack() as stack:
            self._top = stack.enter_context(tempfile.TemporaryDirectory(prefix="fault_fs."))
            self._work, self._decoys = f"{self._top}/work", f"{self._top}/decoys"
            for folder in self._work, self._decoys:
                real.mkdir(folder)
            real.utime(self._work, (0, 0))
            allowed = [self._work, self._decoys, "/dev", *writable]
            self._rules = stack.enter_context(landlock.ruleset(allowed))
            self._home = real.getcwd()
            self._folders = stack.pop_all()

    def close(self) -> None:
        """Call this after the fake has ended."""
        self._folders.close()

    @contextlib.contextmanager
    def around(self, filesystem: Any) -> Iterator[None]:
        self._patcher = filesystem.patcher
        self._descriptors = Descriptors(filesystem, self._decoys)
        _listen()
        with contextlib.ExitStack() as stack:
            stack.callback(self._descriptors.close)
            stack.callback(real.chdir, self._home)
            real.chdir(self._work)
            self._keep_real_paths_working(filesystem)
            stack.enter_context(self._sparing_thread_pools())
            _active.append(self)
            stack.callback(_active.remove, self)
            yield

    def call(self, function: Callable[..., T], /, *arguments: Any, **options: Any) -> T:
        __tracebackhide__ = True
        rules = self._rules if self in _active and not self._is_bound() else None
        return landlock.call(rules, functools.partial(function, *arguments, **options))

    def verify(self, has_faults: bool) -> None:
        """Raise if files were used past the fake, even if the code hid the error that it got."""
        __tracebackhide__ = True
        if self._refused:
            raise self._refused[0]
        if written := self._descriptors.written():
            raise UsageError(
                f"A C library or another program wrote to the descriptor of {written[0]}, and the "
                f"data did not reach that file.\n  {_REMEDY}"
            )
        if has_faults and real.stat(self._work).st_mtime:
            names = ", ".join(sorted(real.listdir(self._work))[:3]) or "files"
            raise FaultNeverFired(
                f"A C library or another program wrote {names}, and no fault could reach it.\n"
                f"  {_REMEDY}"
            )

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        __tracebackhide__ = True
        if not self._patcher.is_patching:
            return
        if event == "mmap.__new__":
            if path := self._descriptors.path_of(arguments[0]):
                self._refuse(f"{path} cannot be mapped into memory.")
        elif event == "sqlite3.connect":
            name = real.fsdecode(arguments[0])
            if not _DATABASE_IN_MEMORY.fullmatch(name):
                self._refuse(f"SQLite would open the real {name}, and meet no fault.")
        elif self._is_faulty():
            self._refuse(f"The program {arguments[0]!r} would not meet the fault that is in force.")
        elif not self._is_bound():
            self._refuse(f"The program {arguments[0]!r} could change real files.")

    def _refuse(self, reason: str) -> None:
        __tracebackhide__ = True
        self._refused.append(UsageError(f"{reason}\n  {_REMEDY}"))
        raise self._refused[-1]

    def _is_bound(self) -> bool:
        """Whether the kernel refuses this thread's writes."""
        try:
            real.close(real.open(f"{self._top}/probe", real.O_WRONLY | real.O_CREAT))
        except PermissionError:
            return True
        return False

    def _keep_real_paths_working(self, filesystem: Any) -> None:
        """A relative path to a real file still starts where the test was started."""

        def add_file(add: Any, source_path: Any, *rest: Any, **options: Any) -> Any:
            bound = inspect.signature(add).bind(source_path, *rest, **options).arguments
            bound["target_path"] = bound.get("target_path") or source_path
            bound["source_path"] = real.path.join(self._home, real.fsdecode(source_path))
            return add(**bound)

        def at(folder: str, function: Any, *arguments: Any, **options: Any) -> Any:
            real.chdir(folder)
            return function(*arguments, **options)

        def add_paths(add: Any, *arguments: Any, **options: Any) -> None:
            try:
                at(self._home, add, *arguments, **options)
            finally:
                real.chdir(self._work)

        for name in "add_real_file", "add_real_directory", "add_real_symlink":
            setattr(filesystem, name, functools.partial(add_file, getattr(filesystem, name)))
        filesystem.add_real_paths = functools.partial(add_paths, filesystem.add_real_paths)
        filesystem.pause = functools.partial(at, self._home, filesystem.pause)
        filesystem.resume = functools.partial(at, self._work, filesystem.resume)

    @contextlib.contextmanager
    def _sparing_thread_pools(self) -> Iterator[None]:
        """A thread inherits its starter's bounds for life, and a pool may outlive the test.

        So a free thread starts a pool's workers, and each piece of work is bound by itself.
        """
        submit, earlier = ThreadPoolExecutor.submit, set(threading.enumerate())
        free: list[threading.Thread] = []

        def start_workers(pool: ThreadPoolExecutor, *arguments: Any, **options: Any) -> Any:
            future = submit(pool, self.call, *arguments, **options)
            free.extend(thread for thread in pool._threads if thread not in free)  # noqa: SLF001
            return future

        with ThreadPoolExecutor(1, "fault_fs") as starter:
            starter.submit(int).result()

            def submit_bound(pool: ThreadPoolExecutor, /, *arguments: Any, **options: Any) -> Any:
                return submit(starter, start_workers, pool, *arguments, **options).result()

            with mock.patch.object(ThreadPoolExecutor, "submit", submit_bound):
                yield
        left = [each.name for each in threading.enumerate() if each not in {*earlier, *free}]
        if left and self._rules is not None:
            warnings.warn(
                f"Threads that were started under fault_fs cannot write real files in later tests: "
                f"{', '.join(left)}. End them in this test, or start them before it.",
                stacklevel=1,
            )


@functools.cache
def _listen() -> None:
    """An audit hook cannot be removed, so one serves all tests."""
    events = frozenset([*_STARTS_A_PROGRAM, "sqlite3.connect", "mmap.__new__"])

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        __tracebackhide__ = True
        if _active and event in events:
            _active[-1].hear(event, arguments)

    sys.addaudithook(hook)
