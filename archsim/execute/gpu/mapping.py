"""The real GPU's memory, at the simulated addresses."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from archsim.execute.gpu.driver import OUT_OF_MEMORY, DriverError, Misplaced
from archsim.execute.gpu.ranges import Ranges, Span
from archsim.ptx.addresses import ARENA_BASE, GRANULE_BYTES
from archsim.runtime.memory import HOST_VISIBLE_BASE, PINNED_BASE

if TYPE_CHECKING:
    from collections.abc import Callable

    from archsim.execute.gpu.driver import Driver

WINDOW_BYTES = 512 << 30
"""So much of each kind of memory's addresses is reserved."""
COUNTERS = ARENA_BASE + WINDOW_BYTES - GRANULE_BYTES
"""A granule of archsim's own. It has one address in every run, so that the driver's cache knows the code."""
_WINDOWS = [(base, base + WINDOW_BYTES) for base in (ARENA_BASE, HOST_VISIBLE_BASE, PINNED_BASE)]
_MOST_BYTES = 64 << 20
"""Of one mapping, which can only be given back whole."""


class NoRoom(Exception):
    """The data does not fit the GPU."""


class Mapping:
    def __init__(self, driver: Driver) -> None:
        """Raises `Misplaced`."""
        self._driver, self._mapped = driver, Ranges()
        self._ends: dict[int, int] = {}
        for start, end in _WINDOWS:
            if (given := driver.reserve(start, end - start)) != start:
                raise Misplaced(f"its driver gave the address {given:#x} for the simulated {start:#x}")
        self._usable = Ranges(_WINDOWS)
        self._usable.remove(COUNTERS, COUNTERS + GRANULE_BYTES)
        driver.map(COUNTERS, GRANULE_BYTES)
        driver.set_bytes(COUNTERS, 0, GRANULE_BYTES)

    def cover(self, start: int, end: int) -> list[Span]:
        """Of whole granules. Returns those that are new, and hold anything. Raises `NoRoom`."""
        gaps = self._mapped.gaps(start, end)
        needed = sum(last - first for first, last in gaps)
        if self._usable.gaps(start, end) or (needed > _MOST_BYTES and needed > self._driver.free_bytes()):
            raise NoRoom
        for first, last in gaps:
            for at in range(first, last, _MOST_BYTES):
                stop = min(last, at + _MOST_BYTES)
                try:
                    self._driver.map(at, stop - at)
                except DriverError as error:
                    if error.status == OUT_OF_MEMORY:
                        raise NoRoom from None
                    raise
                self._ends[at] = stop
                self._mapped.add(at, stop)
        return gaps

    def unused(self, start: int, end: int, is_used: Callable[[int, int], bool]) -> list[Span]:
        """The mappings that overlap these granules, and that nothing needs."""
        starts = range(start - _MOST_BYTES, end, GRANULE_BYTES)
        near = ((at, self._ends[at]) for at in starts if at in self._ends)
        return [(first, last) for first, last in near if last > start and not is_used(first, last)]

    def release(self, spans: list[Span] | None = None) -> None:
        """By default all. The GPU must be idle."""
        for start, end in list(self._ends.items()) if spans is None else spans:
            del self._ends[start]
            self._mapped.remove(start, end)
            self._driver.unmap(start, end - start)

    def close(self) -> None:
        with contextlib.suppress(DriverError):
            self.release()
            self._driver.unmap(COUNTERS, GRANULE_BYTES)
