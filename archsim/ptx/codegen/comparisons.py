"""Comparisons of a thread's index with a uniform value, which decide most branches.

Their masks can be computed as scalars, and often something is known of them before running.
"""

from __future__ import annotations

from archsim.ptx.codegen.masks import ALL, FEW, Lanes, Split
from archsim.ptx.codegen.shape import LANES, Pattern
from archsim.ptx.codegen.values import Value

_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_OPPOSITE = {"ne": "eq", "ge": "lt", "gt": "le"}


def compare_indices(relation: str, a: Value, b: Value) -> Value:
    """The same as `a.compare(relation, b)`."""
    sign, test = relation[:-2], relation[-2:]
    if b.shape.pattern and not a.shape.pattern:
        a, b, test = b, a, _MIRRORED[test]
    pattern = a.shape.pattern
    if not pattern or a.index or a.shape.width == LANES or b.width == LANES or b.shape.pattern:
        return a.compare(sign + test, b)
    if a.known_lanes and b.known is not None:
        return a.compare(sign + test, b)
    negated, test = test in _OPPOSITE, _OPPOSITE.get(test, test)
    split = _split(sign, test, a, b, pattern)
    split = split.inverse() if negated else split
    if split.is_certain:
        return Value.flags(a.ir, split.holds.possible)
    relation = (
        sign + next(name for name, base in _OPPOSITE.items() if base == test) if negated else sign + test
    )
    if test != "eq" and _all_agree(test, a, b, pattern):
        return (a.stored + min(pattern)).compare(relation, b)
    flags = a.compare(relation, b).knowing(split=split)
    if a.width == LANES and (mask := _mask(sign, test, a, b, pattern)):
        flags.packed = ~mask if negated else mask
    return flags


def _all_agree(test: str, a: Value, b: Value, pattern: Pattern) -> bool:
    """Whether the bound lies between two warps' values, as in `threadIdx.x < 64`."""
    zeros = b.shape.zeros if test == "lt" else (b + 1).shape.zeros if b.known is not None else 0
    zeros = min(zeros, a.shape.zeros, 30)
    return min(pattern) >> zeros == max(pattern) >> zeros


def _split(sign: str, test: str, a: Value, b: Value, pattern: Pattern) -> Split:
    whole, base, bound = a.bounds, a.stored.bounds, b.bounds
    is_bounded = whole and bound and (sign != "u" or min(whole[0], bound[0]) >= 0)
    step = 1 << min(a.shape.zeros, a.bits if b.known is not None else b.shape.zeros)
    holds = fails = 0
    for lane, offset in enumerate(pattern):
        can_hold, can_fail = test != "eq" or (offset - (b.known or 0)) % step == 0, True
        if is_bounded and base and bound:
            least, most = base[0] + offset - bound[1], base[1] + offset - bound[0]
            can_hold &= least <= 0 <= most if test == "eq" else least < (test == "le")
            can_fail = test == "eq" or most >= (test == "le")
        holds, fails = holds | can_hold << lane, fails | can_fail << lane
    rare = test == "eq" and len(set(pattern)) * FEW >= LANES
    return Split(Lanes(holds, rare=rare), Lanes(fails))


def _mask(sign: str, test: str, a: Value, b: Value, pattern: Pattern) -> Value | None:
    """If each row of lanes counts up by one from the same start."""
    row = len(set(pattern))
    if a.shape.width > 1 or b.width > 1 or LANES % row:
        return None
    if any(offset != pattern[0] + lane % row for lane, offset in enumerate(pattern)):
        return None
    bounds = a.bounds
    can_wrap = not a.is_disjoint and not (bounds and (sign == "s" or bounds[0] >= 0))
    if can_wrap and test != "eq":
        return None
    start, one = a.stored + pattern[0], Value.constant(a.ir, 64, 1)
    distance = b - start
    if test == "eq":
        bits = distance.compare("ult", row).select(one << distance.resize(64).plain("and", 63), 0)
    else:
        count = distance.minimum(row) if test == "lt" else distance.minimum(row - 1) + 1
        bits = (one << start.compare(sign + test, b).select(count, 0).resize(64)) - 1
    return bits.resize(32) * (ALL // ((1 << row) - 1))
