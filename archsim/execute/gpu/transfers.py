"""Moves what differs between the host and the GPU. Each side digests its own copy, a piece at a time."""

from __future__ import annotations

import ctypes
import mmap
import os
from typing import TYPE_CHECKING

import numpy as np

from archsim.execute import _host
from archsim.execute.gpu.ranges import Ranges, Span
from archsim.ptx.addresses import ARENA_BASE, ARENA_BYTES

if TYPE_CHECKING:
    from collections.abc import Iterable

    from numpy.typing import NDArray

    from archsim.execute.gpu.driver import Driver
    from archsim.execute.gpu.queue import Queue

PIECE_BYTES = 64 << 10
_SHORT_BYTES = 64 << 20


class HostCopy:
    """A file with the arena's layout, in a mapping of its own that nothing protects."""

    def __init__(self, fd: int, threads: int) -> None:
        self._fd, self._threads = fd, threads
        self._memory = mmap.mmap(fd, ARENA_BYTES)
        self._memory.madvise(mmap.MADV_DONTDUMP)
        self.shift = ctypes.addressof(ctypes.c_char.from_buffer(self._memory)) - ARENA_BASE
        """From a device address to the host's."""

    def digests(self, spans: Iterable[Span], pieces: NDArray[np.uint64]) -> NDArray[np.uint64]:
        """`pieces` are those of the spans. Reading a hole would give it a page."""
        held = np.zeros(len(pieces), bool)
        for span in spans:
            for start, end in self.data_in(*span):
                bounds = np.array([start, end], np.uint64)
                held[pieces[:, 1].searchsorted(bounds[0], "right") : pieces[:, 0].searchsorted(bounds[1])] = (
                    True
                )
        digests, found = np.zeros(len(pieces), np.uint64), np.empty(held.sum(), np.uint64)
        _host.digest(self.shift % 2**64, pieces[held], found, self._threads)
        digests[held] = found
        return digests

    def data_in(self, start: int, end: int) -> list[Span]:
        """The pieces that have pages. Seeking the next hole could walk far beyond `end`."""
        found = Ranges()
        while start < end:
            try:
                data = ARENA_BASE + os.lseek(self._fd, start - ARENA_BASE, os.SEEK_DATA)
            except OSError:  # nothing but holes from here on
                break
            first, start = max(start, data - data % PIECE_BYTES), data - data % PIECE_BYTES + PIECE_BYTES
            if end - data > _SHORT_BYTES:
                start = max(start, ARENA_BASE + os.lseek(self._fd, data - ARENA_BASE, os.SEEK_HOLE))
            found.add(first, min(start, end))
        return list(found)

    def view(self, address: int, size: int) -> memoryview:
        return memoryview((ctypes.c_ubyte * size).from_address(address + self.shift)).cast("B")

    def forget(self, start: int, end: int) -> None:
        """Leaves zeros."""
        for first, last in self.data_in(start, end):
            ctypes.memset(first + self.shift, 0, last - first)
        first, last = start + -start % mmap.PAGESIZE, end - end % mmap.PAGESIZE
        if first < last:
            self._memory.madvise(mmap.MADV_REMOVE, first - ARENA_BASE, last - first)

    def close(self) -> None:
        self._memory.close()


def pieces_of(spans: Iterable[Span]) -> NDArray[np.uint64]:
    """A row for each, with its start and end."""
    rows = [np.empty((0, 2), np.int64)]
    for start, end in spans:
        starts = np.arange(start - start % PIECE_BYTES, end, PIECE_BYTES)
        rows.append(np.column_stack((starts, starts + PIECE_BYTES)).clip(start, end))
    return np.concatenate(rows).astype(np.uint64)


def differing(pieces: NDArray[np.uint64], one: NDArray[np.uint64], other: NDArray[np.uint64]) -> list[Span]:
    return list(Ranges(map(tuple, pieces[one != other].tolist())))


class Transfers:
    """Every method takes spans in order, and raises `Lost` after a fault."""

    def __init__(self, driver: Driver, queue: Queue) -> None:
        self._driver, self._queue = driver, queue
        self.bytes_to_gpu = self.bytes_from_gpu = self.copies = 0

    def changed(self, host: HostCopy, spans: list[Span]) -> list[Span]:
        if not spans:
            return []
        pieces = pieces_of(spans)
        return differing(pieces, host.digests(spans, pieces), self._queue.digests(pieces))

    def upload(self, host: HostCopy, spans: list[Span]) -> None:
        for start, end in spans:
            self._driver.upload(start, start + host.shift, end - start)
            self.bytes_to_gpu += end - start
        self.copies += len(spans)

    def download(self, shift: int, spans: list[Span]) -> None:
        """To each address plus `shift`."""
        if not spans:
            return
        self._queue.finish_launches()
        for start, end in spans:
            self._driver.download(start + shift, start, end - start)
            self.bytes_from_gpu += end - start
        self.copies += len(spans)
        self._queue.synchronise()
