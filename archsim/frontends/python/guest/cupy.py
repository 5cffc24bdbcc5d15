"""Has CuPy compile to PTX, and load stand-ins for the closed libraries."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from typing import Any

from . import client

_CLOSED = ("cublas", "curand", "cusolver", "cusparse", "cufft", "cutensor", "nccl")
_LAST_PLAIN_CUB = 300199
"""Later ones can scan with clusters and bulk copies, in the only PTX that CuPy ships of them."""
_loaded: dict[str, ctypes.CDLL] = {}


def prepare(spec: Any) -> None:
    if spec.name == "cupy_backends":
        os.environ["CUPY_COMPILE_WITH_PTX"] = "1"
        cache = os.environ.get("CUPY_CACHE_DIR") or os.path.expanduser("~/.cupy/kernel_cache")
        if os.path.basename(cache) != "archsim":  # a real GPU's entries are machine code
            os.environ["CUPY_CACHE_DIR"] = os.path.join(cache, "archsim")
    elif spec.name.endswith(_CLOSED):
        paths = ctypes.c_char_p()
        client.native.cuArchsimStandInFor(ctypes.byref(paths), os.fsencode(spec.origin))
        for path in (paths.value or b"").splitlines():
            _loaded[spec.name.rpartition(".")[2]] = ctypes.CDLL(os.fsdecode(path))


def install(module: Any) -> None:
    if module.__name__ == "cupy.cuda.cub" and module.get_build_version() > _LAST_PLAIN_CUB:
        module.cub_scan = lambda array, operation: None  # CuPy then uses its own kernels
    elif module.__name__ == "cuda.pathfinder":
        load = module.load_nvidia_dynamic_lib

        @functools.wraps(load)
        def load_unless_closed(libname: str) -> Any:
            if library := _loaded.get(libname):
                return module.LoadedDL(
                    library._name, True, library._handle, "was-already-loaded-from-elsewhere"
                )
            is_for_cupy = libname in _CLOSED and sys._getframe(1).f_code.co_name == "__getattr__"
            return None if is_for_cupy else load(libname)

        module.load_nvidia_dynamic_lib = load_unless_closed
