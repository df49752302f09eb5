"""Ask, before each call that pyfakefs serves, whether it is to fail."""

import contextlib
import functools
import inspect
import os
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from pyfakefs import fake_os, fake_path, fake_pathlib
from pyfakefs.fake_file import FakeDirWrapper, FakeFileWrapper, StandardStreamWrapper
from pyfakefs.fake_filesystem_unittest import Patcher
from pyfakefs.fake_io import FakeFcntlModule
from pyfakefs.fake_open import FakeFileOpen
from pyfakefs.fake_os import FakeOsModule
from pyfakefs.fake_path import FakePathModule

from slurmfault._plugin.fakefs.files import open_file

#: Given an operation and its absolute paths, returns the errno to fail it with, or 0.
Judge = Callable[[str, list[str]], int]

# The operation behind each function of `os`, and how many leading arguments name a file.
_OS_CALLS = {
    "chmod": ("chmod", 1),
    "fdatasync": ("fsync", 1),
    "fstat": ("stat", 1),
    "fsync": ("fsync", 1),
    "ftruncate": ("truncate", 1),
    "link": ("link", 2),
    "listdir": ("listdir", 1),
    "lstat": ("stat", 1),
    "mkdir": ("mkdir", 1),
    "read": ("read", 1),
    "remove": ("unlink", 1),
    "rename": ("rename", 2),
    "replace": ("rename", 2),
    "rmdir": ("rmdir", 1),
    "scandir": ("listdir", 1),
    "sendfile": ("write", 1),
    "stat": ("stat", 1),
    "symlink": ("symlink", 2),
    "truncate": ("truncate", 1),
    "unlink": ("unlink", 1),
    "utime": ("utime", 1),
    "write": ("write", 1),
    "open": ("open", 1),
    "close": ("close", 1),
}
_QUESTIONS = ("exists", "isdir", "isfile")
_MEASURES = ("getmtime", "getsize")
_ACCESSOR_CALLS = ("chmod", "listdir", "mkdir", "rename", "replace", "rmdir", "stat", "unlink")


@contextlib.contextmanager
def intercepted(judge: Judge) -> Iterator[Any]:
    """Fake the filesystem, and give pyfakefs's `FakeFilesystem`."""
    calls = _Calls(judge)
    with contextlib.ExitStack() as stack:

        def patch(owner: object, name: str, replacement: object) -> None:
            stack.enter_context(mock.patch.object(owner, name, replacement))

        # Before the Patcher starts, since it binds these for `from os import fsync`.
        for name, (op, files) in _OS_CALLS.items():
            served = getattr(FakeOsModule, name).__wrapped__
            patch(FakeOsModule, name, fake_os.handle_original_call(calls.wrap(served, op, files)))
        for name in (*_QUESTIONS, *_MEASURES):
            served = calls.wrap(getattr(FakePathModule, name).__wrapped__, "stat", 1)
            served = _false_on_error(served) if name in _QUESTIONS else served
            patch(FakePathModule, name, fake_path.handle_original_call(served))
        for name in ("flock", "lockf"):
            patch(FakeFcntlModule, name, calls.wrap(getattr(FakeFcntlModule, name), "lock", 1))
        patch(FakeFileOpen, "call", calls.wrap_open(FakeFileOpen.call))

        filesystem: Any = stack.enter_context(Patcher()).fs
        if sys.version_info < (3, 11):  # where pathlib does not go through `os`
            accessor = fake_pathlib._fake_accessor  # noqa: SLF001
            for name in _ACCESSOR_CALLS:
                patch(accessor, name, getattr(FakeOsModule(filesystem), name))
        yield filesystem


def _false_on_error(question: Callable[..., bool]) -> Callable[..., bool]:
    @functools.wraps(question)
    def answer(*arguments: Any, **options: Any) -> bool:
        try:
            return question(*arguments, **options)
        except OSError:
            return False

    return answer


class _Calls:
    """Fails calls in the way that the cluster's shared filesystem does."""

    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._lock = threading.RLock()
        self._is_serving = False
        # For each descriptor that has been written to: the file's size at its last fsync.
        self._committed_sizes: dict[int, int] = {}

    def wrap(self, serve: Callable[..., Any], op: str, files: int) -> Callable[..., Any]:
        signature = inspect.signature(serve)

        @functools.wraps(serve)
        def call(*arguments: Any, **options: Any) -> Any:
            __tracebackhide__ = True
            with self._lock:
                # pyfakefs serves some calls by making others, which the program did not make.
                if self._is_serving:
                    return serve(*arguments, **options)
                if op == "listdir" and len(arguments) == 1:
                    options.setdefault("path", ".")  # pyfakefs lacks this default
                bound = signature.bind(*arguments, **options)
                bound.apply_defaults()
                module, *subjects = list(bound.arguments.values())[: 1 + files]
                filesystem = object.__getattribute__(module, "filesystem")
                self._is_serving = True
                try:
                    if op == "open":
                        bound.arguments["mode"] = _mode_after_open(filesystem, bound.arguments)
                    self._judge_call(filesystem, op, subjects)
                    return serve(*bound.args, **bound.kwargs)
                finally:
                    self._is_serving = False

        return call

    def wrap_open(self, serve: Callable[..., Any]) -> Callable[..., Any]:
        def call(opener: Any, file: Any, *arguments: Any, **options: Any) -> Any:
            filesystem = opener.filesystem
            handle = filesystem.get_open_file(file) if isinstance(file, int) else None
            is_stream = isinstance(handle, StandardStreamWrapper)
            if opener.raw_io or is_stream:
                return serve(opener, file, *arguments, **options)
            return open_file(FakeOsModule(filesystem), file, *arguments, **options)

        return call

    def _judge_call(self, filesystem: Any, op: str, subjects: list[Any]) -> None:
        __tracebackhide__ = True
        if hasattr(subjects[0], "fileno"):  # fcntl takes a file as well
            subjects = [subjects[0].fileno()]
        if isinstance(subjects[0], int):
            self._judge_descriptor(filesystem, op, subjects[0])
            return
        names = [os.fspath(subject) for subject in subjects]
        paths = [filesystem.absnormpath(os.fsdecode(name)) for name in names]
        if op in ("open", "stat", "chmod", "truncate", "utime", "listdir"):
            paths = [filesystem.resolve_path(paths[0])]
        if number := self._judge(op, paths[1:] if op == "symlink" else paths):
            raise OSError(number, os.strerror(number), names[0], None, *names[1:])

    def _judge_descriptor(self, filesystem: Any, op: str, descriptor: int) -> None:
        __tracebackhide__ = True
        handle = _handle(filesystem, descriptor)
        if handle is None:
            return
        file = handle.get_object()
        is_commit = op in ("fsync", "close")
        committed = self._committed_sizes.pop(descriptor, None) if is_commit else None
        if op == "close" and committed is None:
            return  # only a close after a write can fail
        if number := self._judge(op, [file.path]):
            if committed is not None:
                file.size = min(committed, file.st_size)
            if op == "close":
                handle.close_fd(descriptor)
            raise OSError(number, os.strerror(number))
        if op == "write":
            self._committed_sizes.setdefault(descriptor, file.st_size)
        elif op == "fsync" and committed is not None:
            self._committed_sizes[descriptor] = file.st_size


def _handle(filesystem: Any, descriptor: int) -> Any:
    """The open file or directory behind a descriptor. None for a pipe or a standard stream."""
    handle = filesystem.get_open_file(descriptor)
    return handle if isinstance(handle, FakeFileWrapper | FakeDirWrapper) else None


def _mode_after_open(filesystem: Any, arguments: dict[str, Any]) -> int:
    # pyfakefs's os.open gives its mode even to a file that exists, and ignores the umask.
    if filesystem.exists(arguments["path"]):
        return stat.S_IMODE(filesystem.stat(arguments["path"]).st_mode)
    mode = 0o777 if arguments["mode"] is None else arguments["mode"]
    return int(mode & ~filesystem.umask)
