"""Points the bindings of cuda-python and nvmath-python, which CuPy calls too, at the stand-ins.

The first has a stripped copy of the runtime, whose functions native/redirect.c cannot find. The second
looks for NVIDIA's own libraries. Both pass their functions on in Cython's capsules, which can be replaced.
"""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from typing import TYPE_CHECKING, Any

from . import client

if TYPE_CHECKING:
    from collections.abc import Callable

_STAND_INS = {"cublas": "libcublas.so.13", "curand": "libcurand.so.10"}
_Refusal = ctypes.CFUNCTYPE(ctypes.c_int)
_signature_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCapsule_New", ctypes.pythonapi))
_kept: list[Any] = []


def install(module: Any) -> None:
    if module.__name__.startswith("nvmath."):
        soname = _STAND_INS.get(module.__name__.rpartition(".")[2])
        _redirect(module, ctypes.CDLL(soname) if soname else None, ("",), client.refuse_closed)
    elif sys.modules["cuda.bindings"].__version__.startswith("13."):
        per_thread = int(os.environ.get("CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM") or 0)
        _redirect(module, client.runtime, ("_ptsz", "_ptds", "") if per_thread else ("",), _refuse_newer)


def _redirect(
    module: Any, library: ctypes.CDLL | None, suffixes: tuple[str, ...], refuse: Callable[[str], None]
) -> None:
    exported = module.__pyx_capi__
    for key, capsule in exported.items():
        if key.startswith("_cu"):
            name = key.removeprefix("_")
            found = (getattr(library, name + suffix, None) for suffix in suffixes)
            _kept.append(next(filter(None, found), None) or _Refusal(functools.partial(refuse, name)))
            exported[key] = _capsule(_kept[-1], _signature_of(capsule), None)


def _refuse_newer(name: str) -> None:
    client.refuse(f"the program called {name}, which is newer than archsim's CUDA 13.0")
