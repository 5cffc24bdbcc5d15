"""The real GPU's one stream: what has been launched on it, how far it has got, and archsim's own kernels.

A small kernel follows each launch, and writes its counts and its number into the host's memory. So the host
learns of them with no copy and no synchronisation, and after a fault it still knows which launch was running.
"""

from __future__ import annotations

import contextlib
import ctypes
import math
import os
import struct
import time
from collections import deque
from typing import TYPE_CHECKING

import numpy as np

from archsim.cache import cached_bytes, content_key
from archsim.execute.gpu.driver import DriverError, Lost
from archsim.ptx.export.counting import COUNTER_BYTES
from archsim.resources import PACKAGE
from archsim.toolchain import toolkit_version

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import NDArray

    from archsim.execute.gpu.driver import Driver, Function
    from archsim.ptx.export import Counting
    from archsim.runtime.commands import Fill, Launch

_RING_WORDS, _MOST_PIECES = 1 << 19, 1 << 16
"""The ring holds the counters of any two launches."""
_ONE, _BLOCK = (1, 1, 1), (256, 1, 1)
_SERVICES = {"report": 7, "digest": 2, "fill": 8, "delay": 1}
"""How many words each takes."""
_MOST_FILL_BLOCKS = 4096
_MOST_BEHIND_POLLING = 128
"""So few launches cannot fill the driver's queue."""
_DELAY_CYCLES = 100_000
_SPIN_SECONDS, _NAP_SECONDS, _QUERY_SECONDS, _SLICE_SECONDS = 0.002, 0.0001, 0.002, 0.05


class Refused(DriverError):
    """A launch did not begin, as when there is no room for its local memory."""


class Flight:
    """A launch on the GPU. What it tells is there once it `is_finished`."""

    def __init__(self, number: int, sums: slice, polling_kernel: str) -> None:
        self.number, self.sums = number, sums
        self.events: tuple[int, int] | None = None
        self.polling_kernel = polling_kernel
        """Its symbol, if it may be waiting for ever."""
        self.is_finished = False
        self.totals: list[int] = []
        self.seconds: float | None = None


class Queue:
    def __init__(self, driver: Driver, counters: int, heartbeat: Callable[[], None]) -> None:
        """`counters` is the address of zeros on the GPU. Waits call `heartbeat`, which may raise."""
        self._driver, self._counters, self._heartbeat = driver, counters, heartbeat
        module = driver.load(_services_ptx())
        self._services = {
            name: driver.function(module, name, range(0, 8 * words, 8), 8 * words)
            for name, words in _SERVICES.items()
        }
        self._finished, self._ring, self._pieces, self._digests = (
            np.ctypeslib.as_array((ctypes.c_uint64 * words).from_address(driver.pinned(8 * words)))
            for words in (1, _RING_WORDS, 2 * _MOST_PIECES, _MOST_PIECES)
        )
        self._finished[0] = 0
        self._addresses = self._ring.ctypes.data, self._finished.ctypes.data
        self._flights: deque[Flight] = deque()
        self._launched = self._ring_used = 0
        self._spare_events: list[tuple[int, int]] = []
        self._next_query = 0.0
        self.synchronisations = 0
        self.last_polling: Flight | None = None
        driver.before_blocking = self._pass_polling

    @property
    def running(self) -> Flight | None:
        """The oldest that has not finished."""
        self._collect()
        return self._flights[0] if self._flights else None

    def launch(
        self, function: Function, launch: Launch, counting: Counting | None, timed: bool, polls: bool
    ) -> Flight:
        """After a fault, the flight is one that never finishes."""
        driver, count = self._driver, counting.counters if counting else 0
        sums = self._room_for(count)
        self._launched += 1
        flight = Flight(self._launched, sums, launch.kernel.name if polls else "")
        if len(self._flights) >= _MOST_BEHIND_POLLING:
            with contextlib.suppress(Lost):
                self._finish(self._flights[0] if self.last_polling else None)
        try:
            if timed:
                flight.events = (
                    self._spare_events.pop() if self._spare_events else (driver.event(), driver.event())
                )
                self._serve("delay", _ONE, _ONE, _DELAY_CYCLES)
                driver.record(flight.events[0])
            shape = launch.grid, launch.block, launch.parameters, launch.dynamic_shared_bytes
            try:
                driver.launch(function, *shape, launch.cooperative)
            except DriverError as error:
                raise (error if driver.lost else Refused("launch", error.status, error.text)) from None
            if flight.events:
                driver.record(flight.events[1])
            rows = (counting.rows, counting.row_bytes // COUNTER_BYTES) if counting else (0, 0)
            ring, finished = self._addresses
            report = self._counters, count, *rows, ring + 8 * sums.start, finished, flight.number
            self._serve("report", _ONE, _BLOCK if counting else _ONE, *report)
        except Lost:
            pass
        self._flights.append(flight)
        self.last_polling = flight if polls else self.last_polling
        return flight

    def wait(self, flight: Flight, seconds: float = _SLICE_SECONDS) -> bool:
        """Whether it has finished by then. Raises `Lost` if it never will."""
        began = time.monotonic()
        while self.running and not flight.is_finished:
            now = time.monotonic()
            if self._driver.lost or now >= max(self._next_query, began + _QUERY_SECONDS):
                self._next_query = now + _QUERY_SECONDS
                try:
                    self._driver.raise_fault()
                except Lost:
                    self._collect()
                    if not flight.is_finished:
                        raise
            if now >= began + seconds:
                break
            if now < began + _SPIN_SECONDS:
                os.sched_yield()
            else:
                time.sleep(_NAP_SECONDS)
        return flight.is_finished

    def finish_launches(self) -> None:
        """Unlike the driver's own waits, this one can be interrupted."""
        self._finish(self._flights[-1] if self._flights else None)

    def synchronise(self) -> None:
        self.finish_launches()
        self.synchronisations += 1
        self._driver.synchronise()

    def digests(self, pieces: NDArray[np.uint64]) -> NDArray[np.uint64]:
        found = np.empty(len(pieces), np.uint64)
        for first in range(0, len(pieces), _MOST_PIECES):
            count = len(part := pieces[first : first + _MOST_PIECES])
            self._pieces[: 2 * count] = part.ravel()
            self._serve("digest", (count, 1, 1), _BLOCK, self._pieces.ctypes.data, self._digests.ctypes.data)
            self.synchronise()
            found[first : first + count] = self._digests[:count]
        return found

    def fill(self, command: Fill) -> None:
        place, (width, rows, slices), size = command.destination, command.extent, len(command.pattern)
        if rows == slices == len(set(command.pattern)) == 1:
            self._driver.set_bytes(place.address, command.pattern[0], width)
            return
        items = width // size * rows * slices
        blocks = min(_MOST_FILL_BLOCKS, math.ceil(items / _BLOCK[0]))
        box = place.address, place.row_pitch, place.slice_pitch, width // size, rows, items
        self._serve("fill", (blocks, 1, 1), _BLOCK, *box, size, int.from_bytes(command.pattern, "little"))

    def _serve(self, name: str, grid: tuple[int, int, int], block: tuple[int, int, int], *words: int) -> None:
        self._driver.launch(self._services[name], grid, block, struct.pack(f"{len(words)}Q", *words))

    def _finish(self, flight: Flight | None) -> None:
        while flight and not self.wait(flight):
            self._heartbeat()

    def _pass_polling(self) -> None:
        """Nothing could interrupt a call of the driver that waited for a launch that never ends."""
        self._finish(self.last_polling)

    def _room_for(self, count: int) -> slice:
        """The ring's halves take turns, and one is used again only once its launches have finished."""
        half = _RING_WORDS // 2
        if count and (self._ring_used - 1) // half != (self._ring_used + count - 1) // half:
            self._ring_used = -(-self._ring_used // half) * half % _RING_WORDS
            users = (
                each for each in reversed(self._flights) if 0 <= each.sums.stop - 1 - self._ring_used < half
            )
            with contextlib.suppress(Lost):
                self._finish(next(users, None))
        self._ring_used += count
        return slice(self._ring_used - count, self._ring_used) if count else slice(0, 0)

    def _collect(self) -> None:
        finished, flights = self._finished[0], self._flights
        while flights and flights[0].number <= finished:
            flight = flights.popleft()
            self.last_polling = None if flight is self.last_polling else self.last_polling
            flight.totals, flight.is_finished = self._ring[flight.sums].tolist(), True
            if flight.events:
                try:
                    flight.seconds = self._driver.seconds_between(*flight.events)
                except Lost:
                    continue
                self._spare_events.append(flight.events)


def _services_ptx() -> str:
    folder = PACKAGE / "execute" / "gpu"
    source, header = (folder.joinpath(name).read_text() for name in ("services.cu", "digest.hpp"))

    def build() -> bytes:
        from archsim.toolchain.nvrtc import runtime_compile

        return runtime_compile(source, "services.cu", ["-arch=compute_75", f"-I{folder}"]).encode()

    return cached_bytes("services", content_key(toolkit_version(), source, header), build).decode()
