"""Break a simulated GPU, or take its memory, in the node's record of them."""

from __future__ import annotations

import functools

from agent.restrictions.limit import Limit, impose
from slurmfault._protocol.requests import BreakGpu, TakeGpuMemory
from slurmfault_gpus.record import Record

_record = functools.cache(Record)


class _Broken(Limit):
    """Its value is how often the fault had been felt before."""

    def __init__(self, index: int, how: str) -> None:
        super().__init__()
        self._card, self._how = _record().cards[index], how

    def hits(self, value: int) -> int:
        return int(getattr(self._card, f"felt_{self._how}")) - value

    def enforce(self, value: int | None) -> None:
        setattr(self._card, self._how, value is not None)


@BreakGpu.handler
def break_gpu(request: BreakGpu) -> None:
    impose(request.key, _Broken, (request.index, request.how), lambda broken: broken.hits(0))


class _Taken(Limit):
    """Its value is the number of bytes that are left to all processes together."""

    def __init__(self, index: int) -> None:
        super().__init__()
        self._card = _record().cards[index]
        self._felt_before = self._card.felt_taken

    def hits(self, value: int) -> int:
        return int(self._card.felt_taken - self._felt_before) if value < self._card.total else 0

    def enforce(self, value: int | None) -> None:
        self._card.taken = 0 if value is None else max(0, self._card.total - value)


@TakeGpuMemory.handler
def take_gpu_memory(request: TakeGpuMemory) -> None:
    held = sum(_record().holders(request.index).values())
    impose(request.key, _Taken, (request.index,), lambda _: held + request.free)
