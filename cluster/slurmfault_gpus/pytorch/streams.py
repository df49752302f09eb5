"""Streams and events. The CPU does everything at once and in order, so nothing ever waits."""

from __future__ import annotations

import contextlib
import functools
import time
from abc import ABCMeta
from typing import Any

import torch

from slurmfault_gpus.pytorch import gpus
from slurmfault_gpus.pytorch.patching import nothing, replace


class Event(torch.Event):
    def __new__(cls, *_: Any, **__: Any) -> Any:
        return super().__new__(cls, device="cpu")

    def __init__(self, *_: Any, **__: Any) -> None:
        self._at = 0.0

    def record(self, stream: Any = None) -> None:
        self._at = time.perf_counter()

    def elapsed_time(self, end_event: Event) -> float:
        return (end_event._at - self._at) * 1000

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        gpus.opened().check()

    wait = nothing


class Stream(torch.Stream):
    def __new__(cls, *_: Any, **__: Any) -> Any:
        return super().__new__(cls, stream_id=0, device_index=0, device_type=0)

    def __init__(self, device: Any = None, *_: Any, **__: Any) -> None:
        self._ordinal = torch.cuda._get_device_index(device, optional=True, allow_cpu=True)

    @property
    def device(self) -> Any:
        return torch.device("cuda", self._ordinal) if self._ordinal >= 0 else torch.device("cpu")

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False

    def synchronize(self) -> None:
        gpus.opened(self._ordinal).check()

    def __enter__(self) -> Stream:
        return self

    wait_event = wait_stream = __exit__ = nothing


def install() -> None:
    of_ordinal = functools.cache(Stream)

    def current(device: Any = None) -> Stream:
        return of_ordinal(torch.cuda._get_device_index(device, optional=True))

    for own in (Stream, Event):  # torch._dynamo insists on these bases before 2.6
        for base in getattr(torch.cuda, own.__name__).__bases__:
            if isinstance(base, ABCMeta):
                base.register(own)
    replace(torch, torch.cuda, torch.cuda.streams, Stream=Stream, Event=Event)
    replace(torch.cuda, current_stream=current, default_stream=current, set_stream=nothing)
    replace(torch.cuda, stream=lambda stream: contextlib.nullcontext())
    replace(torch._C, _accelerator_getStream=current, _accelerator_setStream=nothing)
