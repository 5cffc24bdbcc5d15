"""Managed and pinned memory, which the workload's own code uses at any time without a call.

The GPU gets a copy. A *twin* on the host holds what that copy held when the two were last compared. Each
side's changes are where it differs from the twin, so neither overwrites the other's.
"""

from __future__ import annotations

import ctypes
import os
from typing import TYPE_CHECKING

import numpy as np

from archsim.execute import _host
from archsim.execute.gpu.ranges import Ranges, Span
from archsim.execute.gpu.transfers import HostCopy, differing, pieces_of
from archsim.ptx.addresses import ARENA_BYTES
from archsim.runtime.memory import HOST_VISIBLE_BASE, PINNED_BASE

if TYPE_CHECKING:
    from archsim.execute.gpu.transfers import Transfers

_MANAGED = HOST_VISIBLE_BASE, PINNED_BASE
_MERGED_BYTES = 32 << 20
"""At a time."""
_WORD_BYTES = 4


class SharedCopies:
    def __init__(self, host: HostCopy, transfers: Transfers, threads: int) -> None:
        self._host, self._transfers = host, transfers
        fd = os.memfd_create("archsim-twin")
        try:
            os.ftruncate(fd, ARENA_BYTES)
            self._twin = HostCopy(fd, threads)
        except OSError:
            os.close(fd)
            raise
        self._fd = fd
        self.held = Ranges()
        """What the GPU has a copy of."""
        self._on_gpu = Ranges()
        """What kernels there may have changed."""
        self._touched = Ranges()
        """Managed memory that the host may have changed."""
        self._hears_of_touches = False

    def add(self, start: int, end: int) -> None:
        """The GPU has zeros there."""
        self.held.add(start, end)
        self._touched.add(start, end)

    def remove(self, start: int, end: int) -> None:
        for span in self.held.within(start, end):
            self._twin.forget(*span)
        for ranges in (self.held, self._on_gpu, self._touched):
            ranges.remove(start, end)

    def touched(self, spans: list[Span] | None, by_workload: bool = False) -> None:
        """None stands for all. Some hosts cannot see the workload's touches, so that is first proven."""
        self._hears_of_touches |= by_workload and bool(spans)
        for span in [_MANAGED] if spans is None else spans:
            self._touched.add(*span)

    def push(self, pinned: list[Span]) -> list[Span]:
        """Before a launch that can reach all managed memory, and this pinned memory. Returns what moved."""
        managed = suspect = self.held.within(*_MANAGED)
        touched = self._touched.take()
        if self._hears_of_touches:
            suspect = [part for span in touched for part in self.held.within(*span)]
        changed: list[Span] = []
        if spans := list(Ranges([*suspect, *pinned])):
            pieces = pieces_of(spans)
            changed = differing(pieces, self._host.digests(spans, pieces), self._twin.digests(spans, pieces))
            self.pull(changed)
            for start, end in changed:
                ctypes.memmove(start + self._twin.shift, start + self._host.shift, end - start)
            self._transfers.upload(self._twin, changed)
        for span in (*managed, *pinned):
            self._on_gpu.add(*span)
        return changed

    def pull(self, spans: list[Span] | None = None) -> None:
        """Gives the host the GPU's changes, by default all."""
        if not self._on_gpu:
            return
        whole = [(start - start % _WORD_BYTES, end + -end % _WORD_BYTES) for start, end in spans or ()]
        parts = (part for span in whole for part in self._on_gpu.within(*span))
        wanted = list(self._on_gpu if spans is None else Ranges(parts))
        for first, last in self._transfers.changed(self._twin, wanted):
            for start in range(first, last, _MERGED_BYTES):
                self._merge(start, min(_MERGED_BYTES, last - start))
        for span in wanted:
            self._on_gpu.remove(*span)

    def close(self) -> None:
        self._twin.close()
        os.close(self._fd)

    def _merge(self, start: int, size: int) -> None:
        buffer, twin = np.empty(size, np.uint8), start + self._twin.shift
        self._transfers.download(buffer.ctypes.data - start, [(start, start + size)])
        _host.merge(start + self._host.shift, twin, buffer.ctypes.data, size)
        ctypes.memmove(twin, buffer.ctypes.data, size)
