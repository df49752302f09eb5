"""Run programs whose output the harness collects as it comes. A slow reader slows the program."""

from __future__ import annotations

import contextlib
import os
import selectors
import threading

from agent import commands, files
from slurmfault._protocol.requests import (
    Collect,
    Collected,
    SignalGroup,
    Start,
    StartArchive,
    StopReading,
)

_CHUNK = 1 << 20


class _Program:
    def __init__(self, request: Start) -> None:
        (out, out_end), (err, err_end) = os.pipe(), os.pipe()
        try:
            ends = (out_end, out_end if request.merged else err_end)
            self.process = commands.spawn_for(request.run, *ends)
        except BaseException:
            os.close(out)
            os.close(err)
            raise
        finally:
            os.close(out_end)
            os.close(err_end)
        exited, exited_end = os.pipe()
        self._selector = selectors.PollSelector()
        for name, descriptor in (("stdout", out), ("stderr", err), ("exited", exited)):
            self._selector.register(descriptor, selectors.EVENT_READ, name)
        self._returncode: int | None = None
        threading.Thread(target=self._await_exit, args=(exited_end,), daemon=True).start()

    def _await_exit(self, pipe: int) -> None:
        self.process.wait()
        os.close(pipe)

    def stop_reading(self, stream: str) -> None:
        for key in [key for key in self._selector.get_map().values() if key.data == stream]:
            self._selector.unregister(key.fd)
            os.close(key.fd)

    def collect(self) -> Collected:
        read: dict[str, bytes] = {}
        ready = [key for key, _ in self._selector.select()]
        if any(key.data == "exited" for key in ready):
            self._returncode = self.process.returncode
            # One read takes all that a pipe holds, so now the program's last words are among them.
            ready = [key for key, _ in self._selector.select(0)]
        for key in ready:
            read[key.data] = os.read(key.fd, _CHUNK)
            if not read[key.data]:
                self._selector.unregister(key.fd)
                os.close(key.fd)
        is_last = not self._selector.get_map()
        return Collected(
            read.get("stdout", b""), read.get("stderr", b""), self._returncode, is_last
        )


_programs: dict[str, _Program] = {}


@Start.handler
def start(request: Start) -> None:
    _programs[request.key] = _Program(request)


@StartArchive.handler
def start_archive(request: StartArchive) -> None:
    start(Start(request.key, files.archiver(request.path, request.user), merged=False))


@Collect.handler
def collect(request: Collect) -> Collected:
    collected = _programs[request.key].collect()
    if collected.is_last:
        del _programs[request.key]
    return collected


@StopReading.handler
def stop_reading(request: StopReading) -> None:
    _programs[request.key].stop_reading(request.stream)


@SignalGroup.handler
def signal_group(request: SignalGroup) -> None:
    with contextlib.suppress(KeyError, ProcessLookupError):  # it has ended
        os.killpg(_programs[request.key].process.pid, request.number)
