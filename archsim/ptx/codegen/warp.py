"""The running warp as generated code sees it: its context, its active lanes and the runtime's services."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence

from archsim.ptx.codegen.assembler import INVARIANT, Assembler
from archsim.ptx.codegen.masks import Lanes
from archsim.ptx.codegen.shape import LANES, Shape
from archsim.ptx.codegen.values import Value, vector_type

SLOT_BYTES = 256
REFUSED, STACK_OVERFLOW, INVALID_PC, TRAP = 1, 714, 718, 719
_POINTERS = (
    "origin",
    "shared",
    "local",
    "parameters",
    "symbols",
    "counts",
    "place",
    "trace_limit",
    "stack_limit",
)
_CHANGING = ("live", "owned", "observed", "news", "fuel", "trace", "counts", "work", "far_array")


class Warp:
    mask: Value
    """The lanes that execute the present instruction, as a scalar."""
    lanes = Lanes()
    """What is known of them."""

    def __init__(self, ir: Assembler, offsets: Mapping[str, int], tag: str = "") -> None:
        self.ir = ir
        self.tag = tag
        """Ends the names of its variables and labels, where a function holds several warps' code."""
        self.scratch_bytes = SLOT_BYTES
        self._offsets = offsets
        self._cells = 0

    def constant(self, value: int, bits: int = 32) -> Value:
        return Value.constant(self.ir, bits, value)

    def lane_numbers(self) -> Value:
        return Value.lanes(self.ir, 32, range(LANES))

    def first_lane(self) -> Value:
        return (self.mask | 1 << 31).intrinsic("cttz", flag=True)

    def load(
        self, element: str, pointer: str, width: int = 1, align: int = 1, invariant: bool = False
    ) -> Value:
        text = f"load {vector_type(element, width)}, ptr {pointer}, align {align}"
        return Value(
            self.ir, element, self.ir.value(f"{text}, {INVARIANT}" if invariant else text), Shape(width)
        )

    def store(self, value: Value, pointer: str, align: int = 1) -> None:
        self.ir.effect(f"store {value.typed}, ptr {pointer}, align {align}")

    def field_address(self, name: str, offset: int = 0) -> str:
        return self.ir.offset("%warp", self._offsets[name] + offset)

    def field(self, name: str, index: int = 0, bits: int = 32) -> Value:
        return self.load(
            f"i{bits}", self.field_address(name, 4 * index), align=4, invariant=name not in _CHANGING
        )

    def set_field(self, name: str, value: Value) -> None:
        self.store(value, self.field_address(name), 4)

    def pointer(self, name: str, offset: Value | int = 0) -> str:
        """One of the context's pointers, moved on by a scalar number of bytes."""
        base = f"%{name}" if name in _POINTERS else self.ir.value(f"load ptr, ptr {self.field_address(name)}")
        return self.ir.offset(base, offset.resize(64).ref if isinstance(offset, Value) else offset)

    def prologue(self, scratch_bytes: int) -> list[str]:
        lines = [f"%scratch = alloca [{scratch_bytes} x i8], align 32"]
        for name in _POINTERS:
            lines.append(f"%{name}.at = getelementptr i8, ptr %warp, i64 {self._offsets[name]}")
            lines.append(f"%{name} = load ptr, ptr %{name}.at, {INVARIANT}")
        return lines

    def variables(self) -> list[str]:
        return [f"%cell{n}{self.tag} = alloca i64" for n in range(self._cells)]

    def scratch(self, offset: int = 0, size: int = SLOT_BYTES) -> str:
        self.scratch_bytes = max(self.scratch_bytes, offset + size)
        return self.ir.offset("%scratch", offset)

    def new_cell(self) -> str:
        """Eight bytes on the stack, which start with any value."""
        self._cells += 1
        return f"%cell{self._cells - 1}{self.tag}"

    def fill_slots(self, *values: Value, first: int = 0) -> None:
        for number, value in enumerate(values, first):
            self.store(value.flat(LANES), self.scratch(number * SLOT_BYTES), 32)

    def slot(self, number: int, element: str, width: int = LANES) -> Value:
        return self.load(element, self.scratch(number * SLOT_BYTES), width, 32)

    def slot_of_lane(self, number: int, element: str, lane: Value) -> Value:
        place = self.ir.value(
            f"getelementptr {element}, ptr {self.scratch(number * SLOT_BYTES)}, {lane.typed}"
        )
        return self.load(element, place)

    @contextlib.contextmanager
    def each_lane(self, mask: Value, may_be_none: bool = False) -> Iterator[Value]:
        """A loop over a mask's lanes, lowest first. It gives the lane's number."""
        ir = self.ir
        before, head, tail, done = ir.block, ir.new_label(), ir.new_label(), ir.new_label()
        ir.branch(mask.compare("ne", 0).ref if may_be_none else "true", head, done)
        ir.place(head)
        rest = mask.emit(f"phi i32 [{mask.ref}, %{before}], [%{tail}.rest, %{tail}]")
        yield rest.emit(f"and {rest.intrinsic('cttz', flag=True).typed}, 31").knowing(bounds=(0, LANES - 1))
        ir.jump(tail)
        ir.place(tail)
        ir.effect(f"%{tail}.rest = and {rest.typed}, {(rest - 1).ref}")
        ir.branch(ir.value(f"icmp ne i32 %{tail}.rest, 0"), head, done)
        ir.place(done)

    def service(
        self, name: str, *arguments: Value | int | str, result: str = "void", cold: bool = False
    ) -> Value:
        """Calls the runtime. A number is passed as 32 bits, and a string is a pointer."""
        typed = [
            a.typed if isinstance(a, Value) else f"i32 {a:d}" if isinstance(a, int) else f"ptr {a}"
            for a in arguments
        ]
        ref = self.ir.call(f"archsim_{name}", result, *typed, attributes="cold" if cold else "")
        return Value(self.ir, result, ref, Shape()) if ref else self.constant(0)

    def by_lanes(self, name: str, options: Sequence[int], operands: Sequence[Value], result: str) -> Value:
        """A service that computes each lane of slot 0 from the same lane of the operands."""
        width = max(operand.width for operand in operands)
        self.scratch(0, 3 * SLOT_BYTES)
        for number, operand in enumerate(operands):
            self.store(operand.flat(width), self.scratch(number * SLOT_BYTES), 32)
        self.service(name, *options, "%scratch")
        return self.slot(0, result, width)

    def fail(self, kind: int, message: str, lanes: Value | None = None) -> None:
        """Ends the kernel, if there are any such lanes."""
        self.service("fail", "%warp", lanes or self.mask, kind, self.ir.module.string(message), cold=True)

    def either(
        self, usual: Value, fast: Callable[[], list[Value]], slow: Callable[[], list[Value]]
    ) -> list[Value]:
        """Branches on a scalar. Both sides give flat values of the same types."""
        if usual.known is not None:
            return fast() if usual.known else slow()
        ir = self.ir
        labels, done = (ir.new_label(), ir.new_label()), ir.new_label()
        ir.branch(usual.ref, *labels, likely=True)
        sides = []
        for label, side in zip(labels, (fast, slow), strict=True):
            ir.place(label)
            sides.append((side(), ir.block))
            ir.jump(done)
        ir.place(done)
        (left, first), (right, second) = sides
        return [
            a.emit(f"phi {vector_type(a.type, a.shape.width)} [{a.ref}, %{first}], [{b.ref}, %{second}]")
            for a, b in zip(left, right, strict=True)
        ]

    def unless(self, usual: Value, action: Callable[[], object]) -> None:
        def act() -> list[Value]:
            action()
            return []

        self.either(usual, list, act)
