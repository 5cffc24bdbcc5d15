"""Where an access points, and the inline tests that it is safe there."""

from __future__ import annotations

from typing import NamedTuple

from archsim.ptx.addresses import ARENA_BASE, ARENA_BYTES, GRANULE_BYTES
from archsim.ptx.codegen.emitter import Emitter
from archsim.ptx.codegen.values import Value
from archsim.ptx.syntax import Register

WINDOW_BYTES = 1 << 32
WINDOWS = {space: (1 << 44) + n * WINDOW_BYTES for n, space in enumerate(("shared", "local", "param"))}
SPACE_CODES = {"global": 0, "shared": 1, "local": 2, "param": 3, "generic": 4}
UNSIGNED_INDEX, WIDE_ADDRESS = 0, 2
"""In the runtime's numbering, in which a signed index is 1."""


class Place(NamedTuple):
    space: str
    address: Value
    """64 bits in global and generic space, otherwise 32."""
    trusted: bool = False
    """A variable's own bytes, which need no check."""
    base: Register | None = None
    """What the address was read from."""


class Indexing(NamedTuple):
    """Each lane's address is `base + scale * index`."""

    base: Value
    scale: int
    indices: Value
    kind: int

    def is_of_array(self, element_bytes: int) -> bool:
        return self.kind != WIDE_ADDRESS and self.scale == element_bytes

    @staticmethod
    def of(e: Emitter, address: Value, size: int) -> Indexing:
        shape = address.shape
        if address.bits == 64 and shape.width == 1:
            if address.index and not shape.pattern:
                return Indexing(address.stored, shape.scale, address.index, int(shape.signed))
            pattern = shape.pattern or (0,)
            lowest = min(pattern)
            if not address.index and max(pattern) - lowest < 1 << 31:
                scale = 1 if any((p - lowest) % size for p in pattern) else size
                indices = Value.lanes(e.ir, 32, [(p - lowest) // scale for p in pattern])
                return Indexing(address.stored + lowest, scale, indices, UNSIGNED_INDEX)
        return Indexing(e.constant(0, 64), 1, address, UNSIGNED_INDEX if address.bits == 32 else WIDE_ADDRESS)


def fits(e: Emitter, place: Place, span: int, align: int = 0, start: Value | None = None) -> Value:
    """Whether `span` bytes from a scalar address are aligned, and safe to touch."""
    if place.trusted:
        return e.constant(1, 1)
    start = start or place.address
    low_bits = 0 if 1 << start.shape.zeros >= (align or span) else (align or span) - 1
    if place.space in WINDOWS:
        limit = e.field({"param": "parameter"}.get(place.space, place.space) + "_bytes")
        inside = (start.resize(64) + span).compare("ule", limit.resize(64))
        return inside & (start & low_bits).compare("eq", 0) if low_bits else inside
    if _cannot_leave_arena(start, align or span):
        inside = e.constant(1, 1)
    else:
        inside = start.plain("and", -ARENA_BYTES | low_bits).compare("eq", ARENA_BASE)
    if span > (align or span):
        inside &= start.plain("and", GRANULE_BYTES - 1).compare("ule", GRANULE_BYTES - span)
    return inside


def is_in_arena(start: Value, align: int) -> Value:
    """Whether it is aligned, and at least a granule from the end. Turning it round makes that one test."""
    if _cannot_leave_arena(start, align):
        return Value.constant(start.ir, 1, 1)
    offset, low_bits = start - ARENA_BASE, 0 if 1 << start.shape.zeros >= align else align.bit_length() - 1
    turned = offset.intrinsic("fshr", offset, low_bits) if low_bits else offset
    return turned.compare("ult", ARENA_BYTES - GRANULE_BYTES >> low_bits)


def _cannot_leave_arena(start: Value, align: int) -> bool:
    """And is aligned."""
    reach = start.flat().shape.reach
    return reach is not None and reach[0] >= 0 and 1 << start.shape.zeros >= align
