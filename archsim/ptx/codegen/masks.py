"""What is known, before running, of which lanes are active."""

from __future__ import annotations

from typing import NamedTuple

ALL = (1 << 32) - 1
FEW = 4


class Lanes(NamedTuple):
    """A set of lanes."""

    possible: int = ALL
    """No others are ever in it."""
    exact: bool = False
    """Whether all of those always are."""
    rare: bool = False
    """Whether it is likely to hold only a few. That decides how code is emitted, never what it does."""

    @property
    def few(self) -> bool:
        return self.rare or self.possible.bit_count() <= FEW

    def both(self, other: Lanes) -> Lanes:
        return Lanes(self.possible & other.possible, self.exact and other.exact, self.few or other.few)

    def either(self, other: Lanes) -> Lanes:
        return Lanes(self.possible | other.possible, self.exact and other.exact, self.few and other.few)


class Split(NamedTuple):
    """Where a predicate holds, and where it fails."""

    holds: Lanes = Lanes()
    fails: Lanes = Lanes()

    @staticmethod
    def constant(bits: int) -> Split:
        return Split(Lanes(bits, True), Lanes(bits ^ ALL, True))

    @property
    def is_certain(self) -> bool:
        return not self.holds.possible & self.fails.possible

    def inverse(self) -> Split:
        return Split(self.fails, self.holds)

    def combined(self, name: str, other: Split) -> Split:
        if name == "and":
            return Split(self.holds.both(other.holds), self.fails.either(other.fails))
        if name == "or":
            return Split(self.holds.either(other.holds), self.fails.both(other.fails))
        return self.combined("or", other).combined("and", self.combined("and", other).inverse())


def lanes_in(mask: int) -> list[int]:
    return [lane for lane in range(32) if mask >> lane & 1]
