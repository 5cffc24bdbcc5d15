"""What specialised code takes for granted of a launch: its grid, and some bits of its arguments."""

from __future__ import annotations

from typing import NamedTuple

from archsim.ptx.addresses import ARENA_BASE, ARENA_BYTES

_QUARTER = ARENA_BYTES // 4
_QUARTER_BITS = (1 << 64) - _QUARTER
_ROUND_BITS = 5
"""Of an argument that is no constant. A multiple of 32 divides no warp, and aligns any access."""


class Premises(NamedTuple):
    """The arguments are read as one little-endian number."""

    grid: tuple[int, int, int] | None = None
    known: int = 0
    """Which of its bits are."""
    bits: int = 0

    def __repr__(self) -> str:
        """Python writes no decimal as long as the largest arguments."""
        return f"Premises({self.grid}, {self.known:#x}, {self.bits:#x})"

    @staticmethod
    def of(grid: tuple[int, int, int] | None, arguments: int, varied: int, size: int) -> Premises:
        """From one launch's arguments of `size` bytes, and the bits in which other launches' differed.

        A pointer is never a constant, so that the code serves other runs, and buffers that change places.
        """
        known = first = 0
        while first < 8 * size:
            value, changes = arguments >> first, varied >> first
            is_pointer = first % 64 == 0 and _is_pointer(value)
            if not is_pointer and not changes & 0xFFFFFFFF:
                known |= 0xFFFFFFFF << first
            else:
                ones = value | changes | 1 << _ROUND_BITS
                known |= (ones & -ones) - 1 << first
            if is_pointer and not changes & _QUARTER_BITS:
                known |= _QUARTER_BITS << first
            first += 64 if is_pointer else 32
        return Premises(grid, known, arguments & known)

    def hold(self, grid: tuple[int, int, int], arguments: int) -> bool:
        return arguments & self.known == self.bits and self.grid in (None, grid)

    def constant(self, offset: int, bits: int) -> int | None:
        """What the arguments hold at this byte, if all of it is known."""
        field = (1 << bits) - 1
        return self.bits >> 8 * offset & field if self.known >> 8 * offset & field == field else None

    def is_pointer(self, offset: int) -> bool:
        """Whether the 8 bytes there point into the arena, far from its end."""
        return self.known >> 8 * offset & _QUARTER_BITS == _QUARTER_BITS and _is_pointer(
            self.bits >> 8 * offset
        )

    def zeros(self, offset: int, bits: int) -> int:
        """How many of its low bits are known to be zero."""
        ones = (self.bits | ~self.known) >> 8 * offset | 1 << bits
        return (ones & -ones).bit_length() - 1


def _is_pointer(word: int) -> bool:
    return ARENA_BASE <= word & _QUARTER_BITS < ARENA_BASE + ARENA_BYTES - _QUARTER
