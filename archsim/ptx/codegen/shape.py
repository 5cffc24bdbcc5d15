"""What is known, before running, of how a value differs between a warp's lanes."""

from __future__ import annotations

import functools
from typing import NamedTuple

from archsim.ptx.codegen.bounds import Bounds
from archsim.ptx.codegen.masks import Split

LANES = 32
WIDTHS = (1, 2, 4, LANES)
"""Into how many runs of equal lanes a stored value can divide the warp."""

Pattern = tuple[int, ...]


class Shape(NamedTuple):
    """Lane l holds `stored[l * width // 32] + pattern[l] + scale * extended(index[l])`.

    A uniform value has width 1 and nothing else. `threadIdx.x` has the pattern 0, 1, 2, ... Only 64-bit
    values have an index, which is a 32-bit value with a shape of its own.
    """

    width: int = 1
    pattern: Pattern | None = None
    indexed: Shape | None = None
    scale: int = 0
    signed: bool = False
    zeros: int = 0
    """How many low bits of the stored part are zero."""
    constant: int | None = None
    """The stored part, if it is known."""
    space: str = ""
    """The window that a generic address points into, if it is known."""
    nan: str = "exact"
    """`loose` if a NaN's bits are the host's and must be replaced before anyone sees them; `never` if the
    value is no single-precision NaN."""
    bounds: Bounds | None = None
    """Of the stored part, as a signed number."""
    split: Split | None = None
    """Of a predicate."""
    reach: Bounds | None = None
    """Of how far the stored part lies past an address that is in the arena, and far from its end."""

    @property
    def form(self) -> tuple[Pattern | None, int, bool]:
        """Values of one form differ only in their stored parts and indices."""
        return self.pattern, self.scale, self.signed

    @property
    def flat_width(self) -> int:
        """The width that holds the whole value, with no pattern or index."""
        width = max(self.width, pattern_width(self.pattern)) if self.pattern else self.width
        return max(width, self.indexed.flat_width) if self.indexed else width


@functools.lru_cache(maxsize=1024)
def pattern_width(pattern: Pattern) -> int:
    return next(w for w in WIDTHS if all(p == pattern[i - i % (LANES // w)] for i, p in enumerate(pattern)))


def join(a: Shape, b: Shape) -> Shape:
    """A shape that can hold the values of both."""
    if a == b:
        return a
    space = a.space if a.space == b.space else ""
    nan = "exact" if "exact" in (a.nan, b.nan) else "loose" if "loose" in (a.nan, b.nan) else "never"
    if a.form != b.form:
        return Shape(max(a.flat_width, b.flat_width), space=space, nan=nan)
    index = join(a.indexed, b.indexed) if a.indexed and b.indexed else None
    return Shape(
        max(a.width, b.width), a.pattern, index, a.scale, a.signed, min(a.zeros, b.zeros), None, space, nan
    )
