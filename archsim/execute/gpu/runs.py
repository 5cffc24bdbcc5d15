"""A launch on the real GPU, as the timeline sees it."""

from __future__ import annotations

import contextlib
import math
import time
from typing import TYPE_CHECKING

from archsim.config.gpu import WARP_SIZE
from archsim.errors import ArchsimError
from archsim.execute.backend import Progress
from archsim.execute.gpu.driver import TIMEOUT, Lost
from archsim.runtime.faults import DeviceFault, FaultKind

if TYPE_CHECKING:
    from collections.abc import Sequence

    from archsim.execute.gpu.driver import Driver
    from archsim.execute.gpu.queue import Flight, Queue
    from archsim.ptx.export import Counting
    from archsim.runtime.commands import Launch


class Counts:
    """Those of one launch, which later ones that must take the same paths share."""

    def __init__(self, flight: Flight, counting: Counting, launch: Launch) -> None:
        self._flight, self._counting = flight, counting
        self._warps = math.prod(launch.grid) * -(-math.prod(launch.block) // WARP_SIZE)
        self._known: list[int] = []

    def of_segments(self) -> list[int]:
        if not self._known and self._flight.is_finished:
            self._known = self._counting.segment_counts(self._flight.totals, self._warps)
        return self._known


class GpuRun:
    stuck, blocks_done = False, 0

    def __init__(
        self, queue: Queue, flight: Flight, launch: Launch, counts: Counts | None, clock_hz: float
    ) -> None:
        self._queue, self._flight, self._launch, self._counts = queue, flight, launch, counts
        self._clock_hz = clock_hz

    @property
    def is_finished(self) -> bool:
        with contextlib.suppress(Lost):
            return self._queue.wait(self._flight, 0)
        return True

    def resume(self) -> Progress:
        try:
            return Progress.FINISHED if self._queue.wait(self._flight) else Progress.RUNNING
        except Lost as lost:
            raise fault_of(self._launch, lost) from None

    def describe_wait(self) -> str:
        return "it is running on the real GPU"

    @property
    def seconds(self) -> float | None:
        return self._flight.seconds

    @property
    def segment_counts(self) -> Sequence[int]:
        known = self._counts.of_segments() if self._counts else []
        return known or [0] * len(self._launch.kernel.program.segments)

    @property
    def clock_cycles(self) -> int:
        """A launch that was measured has no counts, so its time stands for them."""
        return round((self._flight.seconds or 0) * self._clock_hz)


def fault_of(launch: Launch, lost: Lost) -> DeviceFault | ArchsimError:
    place = f"kernel {launch.kernel.name}, on the real GPU: {lost.text}"
    if lost.status == TIMEOUT:
        return ArchsimError(f"{place}. Choose a fast_forward.device that drives no display")
    kind = FaultKind(lost.status) if lost.status in list(FaultKind) else FaultKind.TRAP
    return DeviceFault(kind, f"{place}. With --fast-forward host, archsim names the thread and the cause")


class Watchdog:
    """Looks for what no launch's own wait would report."""

    def __init__(self, driver: Driver, queue: Queue, timeout: float) -> None:
        self._driver, self._queue, self._timeout = driver, queue, timeout
        self._flight: Flight | None = None
        self._since = 0.0

    def check(self) -> None:
        if self._driver.lost:
            if not self._queue.running:
                raise self._driver.lost
        elif self._queue.last_polling:
            self._check_polling()

    def _check_polling(self) -> None:
        """A launch that waits for the host or another stream would never end."""
        flight, now = self._queue.running, time.monotonic()
        if flight is not self._flight:
            self._flight, self._since = flight, now
        elif flight and flight.polling_kernel and now - self._since > self._timeout:
            with contextlib.suppress(Lost):
                self._driver.raise_fault()
                raise ArchsimError(
                    f"kernel {flight.polling_kernel} may be polling memory, and has run on the real GPU for "
                    f"{self._timeout:g} s (limits.deadlock_timeout). If it waits for the host or another "
                    "stream, name it in fast_forward.on_host. If it only takes long, in fast_forward.on_gpu"
                )
