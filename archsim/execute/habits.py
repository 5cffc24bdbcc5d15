"""Watches a kernel's launches, to tell when to compile specialised code, and for what."""

from __future__ import annotations

from archsim.ptx.codegen.premises import Premises

_MOST_SPECIALISATIONS = 3
_SHORT_INSTRUCTIONS = 1000


class Habits:
    """It counts work, not time, so that each launch gets the same code in every run.

    Only the launches in the later half of that work are compared, as a program's first are often unusual.
    """

    def __init__(self, after: int, instructions: int, parameter_bytes: int) -> None:
        self._due = after * max(_SHORT_INSTRUCTIONS, instructions) // _SHORT_INSTRUCTIONS
        self._size = parameter_bytes
        self.work = 0
        """The segments run by launches that no specialised code has served, since the latest was made."""
        self._made = 0
        self._grid: tuple[int, int, int] | None = None
        self._arguments: int | None = None
        self._varied = 0

    @property
    def is_watching(self) -> bool:
        return self._made > 0 or 2 * self.work >= self._due

    def note(self, grid: tuple[int, int, int], arguments: int) -> Premises | None:
        """Comes before such a launch, while watching. Returns what to specialise for, if that is due."""
        if self._arguments is None:
            self._grid, self._arguments = grid, arguments
        self._varied |= arguments ^ self._arguments
        if grid != self._grid:
            self._grid = None
        if self.work < self._due or self._made == _MOST_SPECIALISATIONS:
            return None
        self.work, self._due, self._made = 0, 2 * self._due, self._made + 1
        return Premises.of(self._grid, self._arguments, self._varied, self._size)
