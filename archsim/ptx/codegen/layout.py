"""How a block's threads fall into warps. Each layout is compiled apart, since it decides which values are
uniform and which accesses are contiguous."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, NamedTuple

from archsim.ptx.codegen.bounds import Bounds
from archsim.ptx.codegen.masks import Lanes
from archsim.ptx.codegen.premises import Premises
from archsim.ptx.codegen.shape import LANES

if TYPE_CHECKING:
    from archsim.ptx.codegen.values import Value
    from archsim.ptx.codegen.warp import Warp

_MOST_THREADS = 1024
_MOST_ALONG_AXIS = 1 << 30
"""Threads of a grid, where the block's size is exact. Their indices are then known not to wrap around."""


class Layout(NamedTuple):
    row: int
    """32 where a warp lies within one row of the block; the row's length where a warp holds whole rows of
    one plane; otherwise 0."""
    whole_warps: bool = False
    """Whether a row is a multiple of 32 threads."""

    twins: bool = False
    """Whether some warps do exactly the same, because the kernel never reads what tells them apart."""
    size: tuple[int, int, int] | None = None
    """The block's, if the code serves no other."""
    premises: Premises | None = None
    """Of specialised code, which also has a size."""
    warp: int | None = None
    """Its number in the block, if the code serves no other."""

    @staticmethod
    def of(block: tuple[int, int, int], axes_read: str = "xyz", exact: bool = False) -> Layout:
        x, y, z = block
        spread = {"x": x > LANES, "y": y > 1 and x * y > LANES, "z": z > 1 and x * y * z > LANES}
        twins = any(spread[axis] for axis in spread if axis not in axes_read)
        size = (x, y, z) if exact else None
        if x % LANES == 0 or y * z == 1:
            return Layout(LANES, x % LANES == 0, twins, size)
        return Layout(x if LANES % x == 0 and (z == 1 or x * y % LANES == 0) else 0, False, twins, size)

    def serves(self, grid: tuple[int, int, int]) -> bool:
        return not self.size or max(map(operator.mul, grid, self.size)) <= _MOST_ALONG_AXIS

    def grid_size(self, warp: Warp, axis: int) -> Value:
        if self.premises and self.premises.grid:
            return warp.constant(self.premises.grid[axis])
        return warp.field("grid_size", axis).knowing(bounds=self.place_bounds(axis))

    def place_bounds(self, axis: int) -> Bounds | None:
        """Of a block's index in the grid."""
        if self.premises and self.premises.grid:
            return 0, self.premises.grid[axis] - 1
        return (0, _MOST_ALONG_AXIS // self.size[axis]) if self.size else None

    @property
    def warps(self) -> int:
        """In a block, or 0 if that is not known."""
        return -(-math.prod(self.size) // LANES) if self.size else 0

    @property
    def lanes(self) -> Lanes:
        """Those that a warp starts with."""
        threads = math.prod(self.size) if self.size else 0
        if self.warps == 1 or self.warp is not None:
            return Lanes((1 << min(LANES, threads - LANES * (self.warp or 0))) - 1, exact=True)
        return Lanes(exact=self.whole_warps or (threads > 0 and threads % LANES == 0))

    def thread_index(self, warp: Warp, axis: int) -> Value:
        if self.size and self.size[axis] == 1:
            return warp.constant(0)
        if self.size and self.warp is not None:
            threads, step = range(LANES * self.warp, LANES * (self.warp + 1)), math.prod(self.size[:axis])
            indices = tuple(thread // step % self.size[axis] for thread in threads)
            return warp.constant(0).with_pattern(indices)
        if not self.row:
            return warp.load(
                "i32", warp.field_address("thread_index", 4 * LANES * axis), LANES, 32, invariant=True
            )
        step = (self.row, LANES // self.row, 1)[axis]
        last = ((self.size[axis] if self.size else _MOST_THREADS) - 1) // step * step
        if not last or (axis == 0 and self.row < LANES):
            first = warp.constant(0)
        else:
            first = warp.field("thread_index", LANES * axis).knowing(
                zeros=step.bit_length() - 1, bounds=(0, last)
            )
        if axis == 2:
            return first
        return first.with_pattern(tuple(divmod(lane, self.row)[1 - axis] for lane in range(LANES)))

    def block_size(self, warp: Warp, axis: int) -> Value:
        if self.size:
            return warp.constant(self.size[axis])
        if axis == 0 and 0 < self.row < LANES:
            return warp.constant(self.row)
        return warp.field("block_size", axis).knowing(zeros=5 if axis == 0 and self.whole_warps else 0)
