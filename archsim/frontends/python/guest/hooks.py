"""Calls an adapter's `install(module)` once the module that it adapts has been imported.

If it has a `prepare(spec)`, that is called before. Its `while_importing()` is entered around the import.
"""

from __future__ import annotations

import gc
import importlib
import os
import sys

TYPE_CHECKING = False  # importing `typing` would slow the start of every Python process
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_CLOSED = "cublas curand cusolver cusparse cutensor nccl"
_BOUND = "cublas cublasLt cudss cufft curand cusolver cusolverDn cusolverSp cusparse cusparseLt cutensor"
_WRAPPING = "_functional_collectives tensor._api tensor._random"
ADAPTERS = {
    "torch": ".torch.adapter",
    "torch.utils.checkpoint": ".torch.recomputing",
    "torch.distributed.elastic.rendezvous.static_tcp_rendezvous": ".torch.rendezvous",
    **{f"torch.distributed.{name}": ".torch.distributed.wrappers" for name in _WRAPPING.split()},
    "transformers.generation.stopping_criteria": ".torch.generation",
    **dict.fromkeys(("cupy_backends", "cupy.cuda.cub", "cupy.cuda.cufft", "cuda.pathfinder"), ".cupy"),
    **{f"cupy_backends.cuda.libs.{name}": ".cupy" for name in _CLOSED.split()},
    **dict.fromkeys(("cuda.bindings._internal.runtime", "cuda.bindings._bindings.cyruntime"), ".bindings"),
    **{f"nvmath.bindings._internal.{name}": ".bindings" for name in _BOUND.split()},
    "numba.cuda.codegen": ".numba",
    "triton.backends.nvidia.compiler": ".triton",
    "triton.backends.nvidia.driver": ".triton",
}
"""From a module's name to its adapter's, in this package."""
_LARGE = {"torch", "torch._dynamo", "torch.distributed.tensor", "cupy", "numba", "triton"}
"""Their objects live to the end, and searching them for garbage takes a quarter of torch's import."""


def _adapter_of(name: str) -> ModuleType | None:
    return importlib.import_module(ADAPTERS[name], __package__) if name in ADAPTERS else None


def _is_host_timed() -> bool:
    return "ARCHSIM_MEASURE_HOST" in os.environ or "ARCHSIM_TRACER" in os.environ


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> Any:
        if prepare := getattr(_adapter_of(spec.name), "prepare", None):
            prepare(spec)
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        import contextlib

        spec = module.__spec__
        assert spec is not None
        module.__loader__ = spec.loader = self._loader
        adapter = _adapter_of(spec.name)
        with contextlib.ExitStack() as importing:
            if spec.name in _LARGE and gc.isenabled() and not _is_host_timed():
                gc.disable()
                importing.callback(gc.enable)
            with getattr(adapter, "while_importing", contextlib.nullcontext)():
                self._loader.exec_module(module)
            if adapter:
                adapter.install(module)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        is_watched = (name in ADAPTERS or name in _LARGE) and "ARCHSIM_GUEST" in os.environ
        for finder in sys.meta_path if is_watched else ():
            if finder is not self and (spec := finder.find_spec(name, path, target)):
                spec.loader = spec.loader and _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


def watch_imports() -> None:
    sys.meta_path.insert(0, _Finder())
