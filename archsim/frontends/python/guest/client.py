"""The guest's way to archsim: CUDA's own calls, and messages that `frontends/cuda/api/guest.py` reads."""

from __future__ import annotations

import ctypes
import json
import os
import sys
from typing import Any, NoReturn

CALL, TOLD = 0, 1
"""A message's first word. The rest is more words, or JSON."""
SETTINGS: dict[str, Any] = json.loads(os.environ.get("ARCHSIM_GUEST") or "{}")

runtime = ctypes.CDLL("libcudart.so.13")
_own = ctypes.CDLL(None)
native = ctypes.PyDLL(None)
post = native.cuArchsimPost
post.argtypes = ctypes.c_char_p, ctypes.c_size_t


def call(name: str, *arguments: Any, allowed: int = 0) -> int:
    """Of CUDA's runtime, or of archsim's own. Integers have 64 bits."""
    status: int = getattr(runtime if name.startswith("cuda") else _own, name)(
        *(ctypes.c_uint64(each) if isinstance(each, int) else each for each in arguments)
    )
    if status not in (0, allowed):
        runtime.cudaGetErrorString.restype = ctypes.c_char_p
        raise RuntimeError(f"CUDA error: {runtime.cudaGetErrorString(status).decode()}")
    return status


def ask(name: str, *arguments: Any, kind: Any = ctypes.c_uint64) -> Any:
    """Returns what the call writes through its first argument."""
    answer = kind()
    call(name, ctypes.byref(answer), *arguments)
    return answer.value


def tell(*words: object) -> None:
    message = TOLD.to_bytes(8, "little") + json.dumps(words).encode()
    post(message, len(message))


def note(line: str) -> None:
    """archsim prints it once."""
    tell("note", line)


def refuse(reason: str) -> NoReturn:
    """Stops the run as archsim's own refusal."""
    _stop("refuse", reason)


def refuse_closed(function: str) -> NoReturn:
    _stop("closed", function)


def _stop(message: str, text: str) -> NoReturn:
    sys.stdout.flush()
    tell(message, text)
    call("cudaDeviceSynchronize")
    raise RuntimeError(text)
