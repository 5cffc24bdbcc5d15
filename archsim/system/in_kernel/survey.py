"""Looks ahead at blocks from all over a grid, without timing them: are they alike, and what do they touch?"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from archsim.config.gpu import WARP_SIZE
from archsim.config.gpu_memory import SECTOR_BYTES
from archsim.engine import _engine
from archsim.ptx.effects import accesses
from archsim.runtime.commands import words_of

if TYPE_CHECKING:
    from collections.abc import Generator, Sequence

    from numpy.typing import NDArray

    from archsim.execute.backend import TracedRun
    from archsim.runtime.commands import Launch
    from archsim.runtime.memory import DeviceMemory

MOST_WORK_SPREAD = 0.05
MOST_LOCALITY_SPREAD = 0.15
"""Both are standard deviations over blocks, as shares of the mean."""
LEAST_BLOCKS, MOST_BLOCKS = 8, 64
BLOCKS_FOR_EACH_SURVEYED = 48
MOST_BLOCK_INSTRUCTIONS = 1 << 25
"""Bounds the wait for a block that never ends."""
HEAVIEST_BLOCK = 1.25
"""Times the mean."""
MOST_REACH_RATIO = 2
"""Between two quarters of the grid, in how far apart a block's addresses lie."""
SHARED_READS = 4
"""Data that this many blocks read counts as shared."""
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


class Area(NamedTuple):
    """What the whole launch touches of one array. Each block counts each of its bytes once."""

    address: int
    size: int
    read_bytes: float
    written_bytes: float

    @property
    def shared(self) -> bool:
        return self.read_bytes >= SHARED_READS * self.size

    @property
    def touched_bytes(self) -> float:
        return min(self.size, max(self.read_bytes, self.written_bytes))

    @property
    def dirtied_bytes(self) -> float:
        return min(self.size, self.written_bytes)


class Survey(NamedTuple):
    areas: list[Area]
    spread: float
    """Of the blocks' instructions: their standard deviation as a share of their mean."""


class _Block(NamedTuple):
    warp_instructions: int
    thread_instructions: int
    sectors: int
    arrays: dict[int, tuple[int, int, int, int]]
    """For each, the first and last sector, and how many were read and written."""

    @property
    def distinct_sectors(self) -> int:
        return sum(read + written for _, _, read, written in self.arrays.values())

    @property
    def reach(self) -> int:
        return sum(last - first + 1 for first, last, _, _ in self.arrays.values())


def scattered(number: int) -> float:
    """Fractions that cover 0 to 1 evenly, and fall in step with no row length."""
    return (0.5 + number * _GOLDEN_RATIO) % 1


def survey(
    launch: Launch, run: TracedRun, memory: DeviceMemory, least_instructions: int
) -> Generator[None, None, Survey | None]:
    """Yields after each block. Gives nothing for a launch that is short or irregular, or that faults."""
    total, warps = math.prod(launch.grid), -(-math.prod(launch.block) // WARP_SIZE)
    segments = [
        (len(segment.instructions), [a.writes for each in segment.instructions for a in accesses(each)])
        for segment in launch.kernel.program.segments
    ]
    starts = _array_starts(launch, memory)
    count = min(total, max(LEAST_BLOCKS, min(MOST_BLOCKS, total // BLOCKS_FOR_EACH_SURVEYED)))
    indices = [int((number + scattered(number)) * total / count) for number in range(count)]
    blocks: dict[int, _Block] = {}
    for index in dict.fromkeys([*indices, 0, total - 1]):
        seen = _engine.survey_block(run.source, segments, index, warps, MOST_BLOCK_INSTRUCTIONS)
        if seen is None or (not blocks and seen[0] * total < least_instructions):
            return None
        blocks[index] = _Block(*seen[:3], _by_array(*seen[3:], starts))
        yield
    # The first block often has a job of its own, and the last one is often partly empty.
    typical, everything = [blocks[index] for index in indices], list(blocks.values())
    if not _alike(typical, everything):
        return None
    return Survey(_areas(typical, everything, total), _spread([each.warp_instructions for each in typical]))


def _array_starts(launch: Launch, memory: DeviceMemory) -> NDArray[np.uint64]:
    """In sectors. A framework's pool is one allocation, which the arguments divide into arrays."""
    words = words_of(launch.parameters)
    addresses = {each.address for each in memory.allocations()} | set(filter(memory.find, words))
    return np.array(sorted(addresses), np.uint64) // np.uint64(SECTOR_BYTES)


def _by_array(
    read: bytes, written: bytes, starts: NDArray[np.uint64]
) -> dict[int, tuple[int, int, int, int]]:
    sectors = np.frombuffer(read + written, np.uint64)
    arrays = np.searchsorted(starts, sectors, side="right")
    is_written = np.arange(len(sectors)) >= len(read) // 8
    found = {}
    for array in np.unique(arrays):
        own = sectors[arrays == array]
        writes = int(is_written[arrays == array].sum())
        found[int(array)] = int(own.min()), int(own.max()), len(own) - writes, writes
    return found


def _spread(values: Sequence[int]) -> float:
    return float(np.std(values) / (np.mean(values) or 1))


def _alike(typical: list[_Block], everything: list[_Block]) -> bool:
    work = [each.warp_instructions for each in typical]
    reaches = [
        np.median(part) for part in np.array_split([each.reach for each in typical], min(4, len(work)))
    ]
    return bool(
        _spread(work) <= MOST_WORK_SPREAD
        and _spread([each.thread_instructions for each in typical]) <= 2 * MOST_WORK_SPREAD
        and _spread([each.sectors for each in typical]) <= MOST_LOCALITY_SPREAD
        and _spread([each.distinct_sectors for each in typical]) <= MOST_LOCALITY_SPREAD
        and max(each.warp_instructions for each in everything) <= HEAVIEST_BLOCK * np.mean(work)
        and max(reaches) <= MOST_REACH_RATIO * min(reaches)
    )


def _areas(typical: list[_Block], everything: list[_Block], total: int) -> list[Area]:
    areas = []
    for array in sorted({array for each in typical for array in each.arrays}):
        first = min(each.arrays[array][0] for each in everything if array in each.arrays)
        last = max(each.arrays[array][1] for each in everything if array in each.arrays)
        counts = np.sum([each.arrays[array][2:] for each in typical if array in each.arrays], axis=0)
        read, written = (float(count) * SECTOR_BYTES * total / len(typical) for count in counts)
        areas.append(Area(first * SECTOR_BYTES, (last - first + 1) * SECTOR_BYTES, read, written))
    return areas
