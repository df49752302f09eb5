"""Random numbers.

The GPUs draw from the CPU's generator, which gives a run the numbers of a run on the CPU. They get
a generator of their own once a program seeds or restores only one of the two. So a checkpoint that
forgets the GPU's state does not resume exactly, as on a real GPU.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from slurmfault_gpus.pytorch import gpus
from slurmfault_gpus.pytorch.patching import Function, around, replace

_Native = torch.Generator
_of_the_cpu = torch.default_generator


class _OfTheGpus:
    def __init__(self) -> None:
        self._own: Any = None
        self._is_only_seeded = False

    def _in_use(self) -> Any:
        # Not at once, as torch.manual_seed comes to the CPU last.
        if self._is_only_seeded and self._own.initial_seed() == _of_the_cpu.initial_seed():
            self._own = None
        self._is_only_seeded = False
        return self._own or _of_the_cpu

    def manual_seed(self, seed: int) -> None:
        self._own, self._is_only_seeded = _Native().manual_seed(int(seed)), True

    def seed(self) -> None:
        self.manual_seed(_Native().seed())

    def initial_seed(self) -> int:
        return int(self._in_use().initial_seed())

    def get_state(self, device: Any = None) -> Any:
        return self._in_use().get_state()

    def set_state(self, new_state: Any, device: Any = None) -> None:
        is_shared = torch.equal(new_state, _of_the_cpu.get_state())
        self._own = None if is_shared else _Native().set_state(new_state)
        self._is_only_seeded = False

    def set_only_that_of_the_cpu(self, set_state: Function, new_state: Any) -> None:
        state = self.get_state()
        set_state(new_state)
        self.set_state(state)

    @contextlib.contextmanager
    def drawing(self) -> Iterator[None]:
        if (own := self._in_use()) is _of_the_cpu:
            yield
            return
        before = _of_the_cpu.get_state()
        _of_the_cpu.set_state(own.get_state())
        try:
            yield
        finally:
            own.set_state(_of_the_cpu.get_state())
            _of_the_cpu.set_state(before)


of_the_gpus = _OfTheGpus()


class _OnGpu(torch.Generator):
    device = torch.device("cuda")


class _Kind(type):
    def __call__(cls, device: Any = "cpu") -> Any:
        return _OnGpu() if gpus.as_device(device).type == "cuda" else _Native(device)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, _Native)


class Generator(metaclass=_Kind):
    pass


def _on_the_cpu(set_state: Function, new_state: Any, *args: Any, **kwargs: Any) -> None:
    """A checkpoint that is loaded with map_location="cuda" has this fault."""
    if new_state.is_cuda:
        raise TypeError("RNG state must be a torch.ByteTensor")
    set_state(new_state, *args, **kwargs)


def install() -> None:
    own = of_the_gpus
    replace(
        torch.cuda,
        torch.cuda.random,
        **dict.fromkeys(("manual_seed", "manual_seed_all"), own.manual_seed),
        **dict.fromkeys(("seed", "seed_all"), own.seed),
        initial_seed=own.initial_seed,
        get_rng_state=own.get_state,
        set_rng_state=own.set_state,
    )
    around(torch.random, "set_rng_state", own.set_only_that_of_the_cpu)
    torch.set_rng_state = around(torch.random, "set_rng_state", _on_the_cpu)
    torch.cuda.set_rng_state = around(torch.cuda.random, "set_rng_state", _on_the_cpu)
    torch.cuda.default_generators = (own,) * len(gpus.record.cards)
    torch.Generator = Generator
