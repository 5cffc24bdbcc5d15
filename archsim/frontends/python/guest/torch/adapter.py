"""Makes a CPU build of torch act as one with a GPU.

A device tensor is a CPU tensor whose storage has a `Block`. torch's own CPU kernels give every result, and
archsim is told of each operator, so that it can time its own kernels for it.
"""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator
from typing import Any

from .. import client


@contextlib.contextmanager
def while_importing() -> Iterator[None]:
    """A CUDA build loads NVIDIA's libraries, though none of its tensors will be on CUDA in this process."""
    is_unused = ctypes.c_bool.in_dll(client.native, "archsim_loads_unused")
    is_unused.value = True
    try:
        yield
    finally:
        is_unused.value = False


def install(torch: Any) -> None:
    from . import autocast, cuda_api, functions, origin, sharing, transfers

    for part in (cuda_api, origin, transfers, sharing, autocast, functions):
        part.install()
    if client.SETTINGS["shape_only"]:
        from . import shape_only

        shape_only.install()
