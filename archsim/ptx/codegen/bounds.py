"""The least and the most that an integer can be. Only bounds that fit in 32 signed bits are kept."""

from __future__ import annotations

import operator
from collections.abc import Callable

Bounds = tuple[int, int]

_MOST = (1 << 31) - 1
_MONOTONIC: dict[str, Callable[[int, int], int]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "smin": min,
    "smax": max,
}
_MONOTONIC_IF_NATURAL: dict[str, Callable[[int, int], int]] = {
    "lshr": lambda a, b: a >> b,
    "ashr": lambda a, b: a >> b,
    "umin": min,
    "umax": max,
}


def within(low: int, high: int) -> Bounds | None:
    return (low, high) if low >= -_MOST and high <= _MOST else None


def hull(*all_bounds: Bounds | None) -> Bounds | None:
    known = [bounds for bounds in all_bounds if bounds]
    return (min(b[0] for b in known), max(b[1] for b in known)) if len(known) == len(all_bounds) else None


def outcome(relation: str, a: Bounds | None, b: Bounds | None) -> bool | None:
    """Of an LLVM comparison of integers, if the bounds decide it."""
    if not a or not b or (relation[0] == "u" and min(a[0], b[0]) < 0):
        return None
    least, most = a[0] - b[1], a[1] - b[0]
    test = getattr(operator, relation[-2:])
    outcomes = {test(difference, 0) for difference in (least, min(max(least, 0), most), most)}
    return outcomes.pop() if len(outcomes) == 1 else None


def bounds_of(name: str, a: Bounds | None, b: Bounds | None) -> Bounds | None:
    """Of an LLVM operation's result."""
    if name == "and":
        return min(((0, each[1]) for each in (a, b) if each and each[0] >= 0), default=None)
    if not a or not b:
        return None
    natural = a[0] >= 0 and b[0] >= 0
    if function := _MONOTONIC.get(name) or (_MONOTONIC_IF_NATURAL.get(name) if natural else None):
        corners = [function(x, y) for x in a for y in b]
        return within(min(corners), max(corners))
    if natural and name in ("or", "xor"):
        return 0, (1 << max(a[1], b[1]).bit_length()) - 1
    return (a[0] // b[1], a[1] // b[0]) if natural and b[0] and name in ("udiv", "sdiv") else None
