"""Make one process hang."""

from __future__ import annotations

import threading

from agent import processes
from agent.restrictions.limit import Limit, impose
from agent.sharedfs.callers import is_doomed
from agent.stops import Stop
from slurmfault._protocol.requests import HangProcess

_LOOK = 0.02


class _Hang(Limit):
    def __init__(self, pid: int) -> None:
        super().__init__()
        self._pid, self._stop, self._is_lifted = pid, Stop(), threading.Event()
        self._stop.add([pid])
        self._was_alive = processes.is_alive(pid)
        threading.Thread(target=self._let_die, daemon=True).start()

    def hits(self, value: int) -> int:
        return int(self._was_alive)

    def enforce(self, value: int | None) -> None:
        if value is None:
            self._is_lifted.set()
            self._stop.end()

    def _let_die(self) -> None:
        """As in a deadlock, a signal without a handler ends it. Its parent must hear of that."""
        while not self._is_lifted.wait(_LOOK):
            if not processes.is_alive(self._pid) or is_doomed(processes.live_thread(self._pid)):
                self._stop.end()
                return


@HangProcess.handler
def hang_process(request: HangProcess) -> None:
    impose(request.key, _Hang, (request.pid,), lambda _: 0)
