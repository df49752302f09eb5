"""Autocast for `cuda` also switches the CPU's, which does the work."""

from __future__ import annotations

from typing import Any

import torch
import torch.fx.experimental.proxy_tensor  # under any mode, autocast needs it imported

from slurmfault_gpus.pytorch.patching import Function, around


def _for_both(switch: Function, *args: Any) -> None:
    switch(*args)
    if args[0] == "cuda":
        switch("cpu", *args[1:])


def install() -> None:
    for name in ("set_autocast_enabled", "set_autocast_dtype"):
        around(torch, name, _for_both)
