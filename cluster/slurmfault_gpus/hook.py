"""Adapt each library as it is imported. A .pth file imports this into every Python of the node."""

from __future__ import annotations

import importlib
import sys

TYPE_CHECKING = False  # every Python of the node would pay for importing typing
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

#: By library, the module here with the function that takes the place of its loading.
_LOADERS = {
    "torch": "torch_loader.load",
    "torch.utils.cpp_extension": "pytorch.kernels.load_cpp_extension",
    "triton.runtime.jit": "pytorch.kernels.load_triton",
}


class _Finder:
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in _LOADERS:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and (loader := spec.loader):
            execute = loader.exec_module

            def adapted(module: ModuleType) -> None:
                where, _, function = _LOADERS[name].rpartition(".")
                load = getattr(importlib.import_module(f"slurmfault_gpus.{where}"), function)
                load(module, lambda: execute(module))

            loader.exec_module = adapted  # type: ignore[method-assign]
        return spec


sys.meta_path.insert(0, _Finder())
