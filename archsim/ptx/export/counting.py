"""Code that counts how often warps run each basic block, in a sample of a large grid's thread blocks."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from archsim.ptx.addresses import round_up

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from archsim.ptx.program import Program, Routine

COUNTER_BYTES = 8
_LINE_BYTES, _MOST_ROWS = 128, 32
_GOLDEN = 0x9E3779B1
"""Its multiples spread evenly, so a sample favours no row or edge of a grid."""
_GUARD = re.compile(r"@\s*(!?)\s*([\w$%]+)")


class Counting:
    """Counters lie at `address` in `rows` copies, so that blocks seldom share one. The first counts warps."""

    def __init__(self, program: Program, address: int, room: int, most_blocks: int) -> None:
        blocks = dict.fromkeys(segment.block for segment in program.segments)
        self._numbers = {block: number for number, block in enumerate(blocks, 1)}
        self._of_segments = [self._numbers[segment.block] for segment in program.segments]
        self._address, self._sample_bits = address, (most_blocks - 1).bit_length()
        self.counters = 1 + len(blocks)
        self.row_bytes = round_up(COUNTER_BYTES * self.counters, _LINE_BYTES)
        self.rows = min(_MOST_ROWS, 1 << (room // self.row_bytes).bit_length() >> 1)
        """0 if there is no room."""

    def segment_counts(self, totals: Sequence[int], warps: int) -> list[int]:
        """From the sums over the rows, for a launch of so many warps."""
        counted = totals[0] or 1
        return [(totals[number] * warps + counted // 2) // counted for number in self._of_segments]

    def insertions(self, routine: Routine) -> Iterator[tuple[int, str]]:
        """What goes into the function's text, and where."""
        text = routine.function.text
        yield 0, self._prologue() + (_count(0) if routine.function.is_kernel else "")
        first_of = {each.span: each for each in reversed(routine.body.instructions)}
        written = set(routine.body.instructions)
        for block in routine.blocks:
            if not block.instructions:
                continue
            leader, code = block.instructions[0], _count(number := self._numbers[block])
            if leader.span is None:
                yield len(text), code
            elif leader not in written and (guard := _GUARD.match(text, leader.span[0])):
                # It is a guarded instruction that has been given a block of its own.
                skip = f"$archsim_skip{number}"
                yield leader.span[0], f"@{'' if guard[1] else '!'}{guard[2]} bra {skip};\n{code}{skip}:\n"
            else:
                yield leader.span[leader is not first_of[leader.span]], code

    def _prologue(self) -> str:
        """A block is counted if its hash has as many leading zeros as the grid has bits too many."""
        return f"""
.reg .pred %archsim_counted;
.reg .b32 %archsim_lower;
.reg .b64 %archsim_row;
{{
.reg .b32 %id, %x, %y, %z, %nx, %ny, %nz;
.reg .b64 %n;
mov.u32 %x, %ctaid.x; mov.u32 %y, %ctaid.y; mov.u32 %z, %ctaid.z;
mov.u32 %nx, %nctaid.x; mov.u32 %ny, %nctaid.y; mov.u32 %nz, %nctaid.z;
mad.lo.u32 %id, %z, %ny, %y;
mad.lo.u32 %id, %id, %nx, %x;
mad.lo.u32 %id, %id, {_GOLDEN}, {_GOLDEN};
mul.lo.u32 %y, %ny, %nz;
mul.wide.u32 %n, %nx, %y;
sub.u64 %n, %n, 1;
shr.u64 %n, %n, {self._sample_bits};
min.u64 %n, %n, 0x7fffffff;
cvt.u32.u64 %x, %n;
clz.b32 %x, %x;
shr.u32 %x, %id, %x;
setp.eq.u32 %archsim_counted, %x, 0;
and.b32 %id, %id, {self.rows - 1};
mul.wide.u32 %n, %id, {self.row_bytes};
add.u64 %archsim_row, %n, {self._address:#x};
mov.u32 %archsim_lower, %lanemask_lt;
}}
"""


def _count(number: int) -> str:
    """The lowest active lane adds for its warp."""
    return f"""{{
.reg .b32 %archsim_lanes;
.reg .pred %archsim_adds;
activemask.b32 %archsim_lanes;
and.b32 %archsim_lanes, %archsim_lanes, %archsim_lower;
setp.eq.and.u32 %archsim_adds, %archsim_lanes, 0, %archsim_counted;
@%archsim_adds red.global.add.u64 [%archsim_row+{COUNTER_BYTES * number}], 1;
}}
"""
