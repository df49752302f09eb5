"""Call a function while the kernel refuses its writes to real files, whatever code makes them.

Landlock binds a kernel task and all that it starts, and can never be lifted. So the function runs
in a task of its own. That is no Python thread, where signal handlers and thread-bound objects would
fail. As after vfork(2), the caller is suspended, and the new task borrows its stack and its
thread-local storage. To Python and to the C library it is the same thread.
"""

import ctypes
import os
import signal
import struct
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace
from typing import Any, TypeVar
from unittest import mock

T = TypeVar("T")

#: The real `os`, out of the sight of pyfakefs, which replaces every module's own.
real: Any = SimpleNamespace(**vars(os), module=os)

# From linux/landlock.h. These system calls have the same numbers on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_FOR_VERSION = _PATH_BENEATH = 1
# Write to a file; remove a folder or a file, and make one of any type; move; truncate.
_CHANGES_BY_VERSION = {1: 0x2 | 0x1FF0, 2: 0x2000, 3: 0x4000}
_PR_SET_NO_NEW_PRIVS = 38
# CLONE_VM, CLONE_FS, CLONE_FILES, CLONE_SIGHAND, CLONE_VFORK, CLONE_THREAD and CLONE_SYSVSEM.
_BORROW_THIS_THREAD = 0x100 | 0x200 | 0x400 | 0x800 | 0x4000 | 0x10000 | 0x40000
# Room for the frames that the caller makes between reading its stack pointer and clone().
_STACK_GAP = 128 << 10
_NO_SIGNAL = b"\0"

_libc = ctypes.CDLL(None, use_errno=True)
_Entry = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)


def _syscall(*arguments: int | bytes | None) -> int:
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    return int(_libc.syscall(*words))


@contextmanager
def ruleset(writable: Sequence[str]) -> Iterator[int | None]:
    """Allow changes only below these folders. Gives None where the kernel has no Landlock."""
    version = _syscall(_CREATE_RULESET, None, 0, _ASK_FOR_VERSION) if sys.platform == "linux" else 0
    if version < 1:
        yield None
        return
    changes = sum(rights for first, rights in _CHANGES_BY_VERSION.items() if first <= version)
    rules = _checked(_syscall(_CREATE_RULESET, struct.pack("=Q", changes), 8, 0))
    try:
        for path in writable:
            folder = real.open(path, real.O_PATH)
            try:
                rule = struct.pack("=Qi", changes, folder)
                _checked(_syscall(_ADD_RULE, rules, _PATH_BENEATH, rule, 0))
            finally:
                real.close(folder)
        yield rules
    finally:
        real.close(rules)


def call(rules: int | None, function: Callable[[], T]) -> T:
    """Give what `function` returns or raises. It runs unbound where that cannot be helped."""
    __tracebackhide__ = True
    if rules is None or (stack := _stack_pointer()) is None:
        return function()
    results: list[T] = []
    errors: list[BaseException] = []
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    tasks: list[int] = []

    def enter(_: object) -> int:
        nonlocal mask
        __tracebackhide__ = True
        try:
            try:
                _checked(_libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
                _checked(_syscall(_RESTRICT_SELF, rules, 0))
                tasks.append(threading.get_native_id())
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
                results.append(function())
            finally:
                mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        except BaseException as error:
            errors.append(error)
        return 0

    top = ctypes.c_void_p((stack - _STACK_GAP) & ~0xFF)
    # Signals must go to the task that runs, and not wait for the one that is suspended.
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        with _interrupted_by_signals(tasks):
            task = _libc.clone(_Entry(enter), top, _BORROW_THIS_THREAD, None)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    if task < 0:  # musl refuses these flags
        return function()
    if errors:
        raise errors.pop()
    return results.pop()


@contextmanager
def _interrupted_by_signals(tasks: list[int]) -> Iterator[None]:
    """Let Ctrl-C and a timeout's alarm end a wait in `tasks`, as they do in the main thread.

    The kernel prefers the first task of a process. As that is suspended, any thread may get them.
    """
    if threading.current_thread() is not threading.main_thread() or not hasattr(_libc, "tgkill"):
        yield
        return
    nudge, pid = signal.SIGRTMAX - 1, real.getpid()

    def kill(process: int, number: int, /) -> None:
        if process == real.getpid() and number:
            signal.raise_signal(number)  # so that the handler has run when this returns
        else:
            real.kill(process, number)

    def pass_on() -> None:
        while (number := real.read(reading, 1)) != _NO_SIGNAL:
            if number[0] != nudge:
                with suppress(OSError):
                    real.write(earlier, number)
                for task in tasks:
                    _libc.tgkill(pid, task, nudge)

    reading, writing = real.pipe()
    real.set_blocking(writing, False)
    with ExitStack() as stack:
        stack.callback(real.close, reading)
        stack.callback(real.close, writing)
        stack.callback(signal.signal, nudge, signal.signal(nudge, lambda *_: None))
        thread = threading.Thread(target=pass_on, daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(real.write, writing, _NO_SIGNAL)
        earlier = signal.set_wakeup_fd(writing)
        stack.enter_context(mock.patch.object(real.module, "kill", kill))
        try:
            yield
        finally:
            if (own := signal.set_wakeup_fd(earlier)) not in (writing, -1):
                signal.set_wakeup_fd(own)  # an event loop has taken it over


def _stack_pointer() -> int | None:
    try:
        descriptor = real.open("/proc/thread-self/syscall", real.O_RDONLY)
        try:
            return int(real.read(descriptor, 256).split()[-2], 16)
        finally:
            real.close(descriptor)
    except (OSError, IndexError):
        return None


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {real.strerror(ctypes.get_errno())}")
    return result
