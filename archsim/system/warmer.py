"""Fills a region's caches from what came before it, and says how far that may put a launch's time out.

In a split L2, a traced line goes to the side of the block that used it. Blocks of the first wave take the
sides in turn, and later ones get one at random. Where the side is not known, or the number of SMs is odd, the
latest lines get a copy on both sides, and so do half of the older ones.
"""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING

from archsim.config.gpu_memory import LINE_BYTES, SECTOR_BYTES
from archsim.execute.observing import Recency
from archsim.report.records import PICOSECONDS
from archsim.system.footprint import is_pinned
from archsim.system.history import parts_of
from archsim.system.warming import Touch, still_cached

if TYPE_CHECKING:
    from archsim.config import Config
    from archsim.report.records import Measurement
    from archsim.system.footprint import Ranges
    from archsim.system.gpu import GpuModel
    from archsim.system.history import Past, Steps

DEPTH, DEPTH_WITHOUT_LRU = 1.5, 3.0
"""In capacities of the L2: how far back lines are replayed. Sets fill unevenly, and not all policies evict
the oldest."""
SURELY_HELD = 0.75
"""In capacities: how far back a line that was really touched is taken to be there still."""
DOUBT_OF_ORDER, DOUBT_OF_GUESS = 0.1, 0.5
"""The shares of doubtful sectors that may be on the wrong side."""
LEAST_ERROR = 0.002
"""Of a launch's time. Queues, DRAM's open rows and its refreshes all start afresh."""
_RUN_LINES = 1 << 17
_SWEEP_STEPS, _SWEEP_BYTES = 16, 1 << 20


class Warmer:
    def __init__(self, config: Config, model: GpuModel) -> None:
        self._gpu, self._mode, self._model = config.gpu, config.regions.warming, model
        self._bytes = config.last_level_bytes
        self.past: Past | None = None
        """Of the region that opens next. None where nothing was traced and no error is wanted."""
        self._sure = self._possible = Recency(0)
        self._doubt_inside = self._doubt_outside = 1.0

    def warm(self, recent: list[Touch]) -> None:
        l2 = self._gpu.l2
        self._sure, self._possible = Recency(0), Recency(0)
        placed, steps = parts_of(self.past)
        self._model.place(placed)
        if self._mode == "traced" and steps is not None:
            self._replay(steps)
            return
        self._doubt_outside = 1.0 if self._mode == "cold" else DOUBT_OF_GUESS
        if self._mode != "cold":
            for warm in still_cached(recent, self._bytes, l2.filled_by_copies):
                self._model.warm(*warm)

    def copied(self, written: Ranges) -> None:
        """What a copy writes inside the region is in no doubt."""
        if self.past is not None:
            self._fill(written)

    def _fill(self, written: Ranges) -> None:
        for address, size in _cached(written):
            for seen in (self._sure, self._possible):
                seen.fill(address // LINE_BYTES, -(-(address + size) // LINE_BYTES))

    def error_of(self, measurement: Measurement, runs: bytes) -> int:
        """A half-width in picoseconds, given the lines that the launch touched. They are then in no doubt."""
        gpu, whole = self._gpu, measurement.projection or measurement
        counters = whole.counters
        unsure, outside = self._sure.cover(runs), self._possible.cover(runs)
        doubtful = max(0, unsure - outside) * self._doubt_inside + outside * self._doubt_outside
        reads = counters.get("l2.read_sectors", 0) + counters.get("l2.atomic_sectors", 0)
        if gpu.l2.mode != "normal" or not reads:
            return round(LEAST_ERROR * whole.duration)
        # Each doubtful sector costs DRAM's bandwidth, or its latency, whichever holds the launch up more.
        doubtful = min(doubtful, reads)
        by_rate = doubtful * SECTOR_BYTES / gpu.dram.bandwidth * PICOSECONDS
        missed = min(1, counters.get("dram.read_bytes", 0) / SECTOR_BYTES / reads)
        stalls = sum(count for name, count in counters.items() if name.startswith("sm.stall."))
        waiting = whole.duration * counters.get("sm.stall.global_memory", 0) / (stalls or 1)
        by_latency = (
            waiting * doubtful / reads * gpu.dram_cycles / (gpu.l2.latency + missed * gpu.dram_cycles)
        )
        return round(LEAST_ERROR * whole.duration + max(by_rate, by_latency))

    def _replay(self, past: Steps) -> None:
        l2 = self._gpu.l2
        lines = self._bytes // LINE_BYTES
        possible = self._possible = Recency(
            int(lines * (DEPTH if l2.replacement == "lru" else DEPTH_WITHOUT_LRU))
        )
        sure = self._sure = Recency(int(lines * SURELY_HELD / self._gpu.l2_partitions))
        kept, guessed = [], False
        for step in reversed(past):
            room = possible.room
            if not room:
                break
            if isinstance(step, Touch) and step.is_copy and not l2.filled_by_copies:
                self._fill(step.footprint)
                continue
            runs = step if isinstance(step, bytes) else _sweep(step, room * LINE_BYTES)
            fresh = possible.add_earlier(runs)
            by_copy = isinstance(step, Touch) and step.is_copy
            kept.append((fresh if l2.replacement == "lru" or not possible.room else runs, by_copy))
            if isinstance(step, bytes) or by_copy:
                sure.add_earlier(runs)
            elif fresh:
                sure.room, guessed = max(0, sure.room - (room - possible.room)), True
        self._doubt_inside = DOUBT_OF_GUESS if guessed or l2.replacement != "lru" else DOUBT_OF_ORDER
        self._doubt_outside = DOUBT_OF_GUESS if guessed else 0.0
        for runs, by_copy in reversed(kept):
            self._model.warm_lines(runs, by_copy)


def _cached(ranges: Ranges) -> Ranges:
    return tuple(whole for whole in ranges if whole[1] and not is_pinned(whole[0]))


def _sweep(touch: Touch, room: int) -> bytes:
    """The last `room` bytes of a command that sweeps its ranges upwards and side by side, as runs."""
    ranges = _cached(touch.footprint)
    total = sum(size for _, size in ranges)
    wanted = min(total, room + len(ranges) * LINE_BYTES)
    steps = min(_SWEEP_STEPS, wanted // _SWEEP_BYTES + 1) if len(ranges) > 1 else 1
    words = []
    for step in range(steps):
        for address, size in ranges:
            tail = size * wanted // total
            start, end = (address + size - tail * (steps - n) // steps for n in (step, step + 1))
            sectors = 0xFF if (address, size) in touch.written else 0x0F
            last = (end - 1) // LINE_BYTES
            for line in range(start // LINE_BYTES, last + 1, _RUN_LINES):
                words.append(line | min(last - line, _RUN_LINES - 1) << 39 | sectors << 56)
    return struct.pack(f"{len(words)}Q", *words)
