"""Clears a block's shared memory, except for what its warps are certain to write before anything reads it.

What an earlier block left there would depend on which thread ran it.
"""

from __future__ import annotations

import re

from archsim.ptx import effects
from archsim.ptx.codegen import access
from archsim.ptx.codegen.emitter import Emitter, Unsupported
from archsim.ptx.codegen.masks import lanes_in
from archsim.ptx.codegen.values import Value
from archsim.ptx.program import RESERVED_SHARED_BYTES, Program
from archsim.ptx.syntax import Instruction

_LINE_BYTES = 128
"""The runtime clears whole lines."""
_MOST_WATCHED_BYTES = 256 << 10


class Clearing:
    """It hears of the warps' instructions in the order in which they run."""

    def __init__(self, program: Program) -> None:
        self._written = bytearray(min(program.dynamic_shared_offset, _MOST_WATCHED_BYTES))
        self._may_have_read = False

    def note(self, e: Emitter, i: Instruction, is_certain: bool) -> None:
        """`is_certain` says whether every block comes to it, with the present mask if that is a constant."""
        accesses = [each for each in effects.accesses(i) if each.space in ("shared", "generic")]
        if not accesses or self._may_have_read:
            return
        if i.opcode != "st":
            self._may_have_read = True
        elif is_certain and i.space == "shared" and not i.guard and e.mask.known is not None:
            try:
                addresses = access.resolve(e, i.operands[0], size := accesses[0].size).address.known_lanes
            except Unsupported:
                return
            for start in [addresses[lane] for lane in lanes_in(e.mask.known)] if addresses else ():
                if start + size <= len(self._written):
                    self._written[start : start + size] = b"\1" * size

    def emit(self, e: Emitter) -> None:
        if not e.program.uses_shared:
            return
        last = max(RESERVED_SHARED_BYTES, self._written.rfind(1) + 1)
        for gap in re.compile(b"\0+").finditer(self._written, RESERVED_SHARED_BYTES, last):
            _clear(e, gap.start(), e.constant(gap.end()))
        dynamic = e.field("dynamic_shared_bytes") if e.program.has_dynamic_shared else e.constant(0)
        _clear(e, last, dynamic + (e.program.dynamic_shared_offset + _LINE_BYTES - 1) & -_LINE_BYTES)


def _clear(e: Emitter, start: int, end: Value) -> None:
    place, size = e.pointer("shared", start), end - start
    e.ir.call("llvm.memset.p0.i32", "void", f"ptr {place}", "i8 0", size.typed, "i1 false")
