"""What the semantics of an instruction are written against: its operands, and the warp that runs it."""

from __future__ import annotations

import abc
import zlib
from collections.abc import Mapping
from dataclasses import dataclass

from archsim.ptx.codegen.assembler import Assembler
from archsim.ptx.codegen.guesses import Guesses
from archsim.ptx.codegen.layout import Layout
from archsim.ptx.codegen.registers import RegisterFile, RegisterShapes, blend
from archsim.ptx.codegen.shape import LANES, Shape
from archsim.ptx.codegen.values import Value, concatenate
from archsim.ptx.codegen.warp import SLOT_BYTES, Warp
from archsim.ptx.linker import immediate_bits
from archsim.ptx.program import Program, Routine, lay_out
from archsim.ptx.syntax import (
    TYPE_BITS,
    Address,
    Immediate,
    Instruction,
    Operand,
    Register,
    Sink,
    Symbol,
    Vector,
)

_RUNTIME_VECTOR_BITS = 256


class Unsupported(Exception):
    """The instruction is refused if a warp ever reaches it. The text, if any, says why."""


@dataclass(frozen=True)
class Target:
    """What one compilation of a program is for."""

    program: Program
    layout: Layout
    traced: bool
    context_offsets: Mapping[str, int]
    observed: bool = False
    """Whether it leaves marks. Traced code needs none to be observed."""
    masks_stores: bool = False
    """Whether the host can cheaply store only some elements of a vector, as with AVX-512."""
    gathers: bool = False
    """Whether the host's instruction that gathers is quicker than a call of the runtime."""
    gathers_quickly: bool = False
    """Whether it, and the one that scatters, even beat inline code for each lane."""

    @property
    def tuned(self) -> bool:
        """Whether it is compiled for speed alone. What an observer samples depends on which accesses are
        inline, and timing costs so much more than traced code that its compile time matters most."""
        return not self.traced and not self.observed


class Emitter(Warp, abc.ABC):
    instruction: Instruction
    guard: Value | None = None
    in_loop = False
    frame: Value
    """Where this function's frame starts in local memory."""

    def __init__(self, ir: Assembler, target: Target, routine: Routine, learnt: RegisterShapes) -> None:
        warp = target.layout.warp
        super().__init__(ir, target.context_offsets, "" if warp is None else f".w{warp}")
        self.target = target
        self.program = target.program
        self.routine = routine
        self.registers = RegisterFile(self, learnt)
        self.guesses = Guesses(self.registers, learnt.guessed)

    @abc.abstractmethod
    def after_possible_fork(self) -> None:
        """Follows a call after which this strand may own fewer lanes, or none of the present ones."""

    @abc.abstractmethod
    def open_segment(self) -> None:
        """Counts and traces the present segment, unless that has been done."""

    @abc.abstractmethod
    def warp_can_fork(self) -> bool:
        """Whether some live lanes could be missing here, or be in another strand."""

    @abc.abstractmethod
    def call_routine(self, routine: Routine, mask: Value, places: list[Value]) -> None:
        """`places` says where in local memory its results and then its arguments lie."""

    def slot(self, number: int, element: str, width: int = LANES) -> Value:
        """The runtime stores vectors of AVX2's size. A wider load would wait for them to reach the cache."""
        piece = _RUNTIME_VECTOR_BITS // Value(self.ir, element, "", Shape()).bits
        if not self.target.masks_stores or width <= piece:
            return super().slot(number, element, width)
        places = (self.scratch(number * SLOT_BYTES + 32 * n, 32) for n in range(width // piece))
        refs = (self.ir.value(f"load volatile <{piece} x {element}>, ptr {at}, align 32") for at in places)
        return concatenate([Value(self.ir, element, ref, Shape(piece)) for ref in refs])

    def raw(self, operand: Operand, kind: str) -> Value:
        """An operand as the PTX type `kind`, perhaps with a loose NaN."""
        bits = TYPE_BITS[kind]
        if isinstance(operand, Register):
            value = self.registers.read(operand)
            if operand.negated and bits == 1:
                return ~value
            return value if value.bits == bits else value.exact().resize(bits, kind[0] == "s")
        if isinstance(operand, Immediate):
            return self.constant(immediate_bits(operand, kind), bits)
        if isinstance(operand, Symbol):
            return (self.symbol(operand.name)[1] + operand.offset).resize(bits)
        if isinstance(operand, Address) and isinstance(operand.base, Register):
            return self.read(operand.base, kind) + operand.offset
        if isinstance(operand, Vector):
            return Value.pack([self.read(item, f"b{bits // len(operand.items)}") for item in operand.items])
        if isinstance(operand, Sink):
            return self.constant(0, bits)
        raise Unsupported("an operand is not a register or a constant")

    def read(self, operand: Operand, kind: str) -> Value:
        """An operand's bits."""
        return self.raw(operand, kind).exact()

    def sources(self, *kinds: str) -> list[Value]:
        """The bits of the operands after the first: all as the instruction's type, or each as given."""
        operands = self.instruction.operands[1:]
        kinds = kinds or (self.instruction.types[-1],) * len(operands)
        return [self.read(operand, kind) for operand, kind in zip(operands, kinds, strict=False)]

    def write(self, operand: Operand, value: Value, signed: bool = False) -> None:
        """A narrower value is extended to the register's width."""
        if isinstance(operand, Vector):
            for item, part in zip(operand.items, value.exact().split(len(operand.items)), strict=True):
                self.write(item, part, signed)
        elif isinstance(operand, Register):
            if value.bits != operand.bits:
                value = value.exact().resize(operand.bits, signed)
            if self.guard:
                value = blend(self.guard, value, self.registers.read(operand))
            self.registers.write(operand, value)
        elif not isinstance(operand, Sink):
            raise Unsupported("its result is not a register")

    def result(self, value: Value, signed: bool = False) -> None:
        self.write(self.instruction.operands[0], value, signed)

    def results(self, *values: Value) -> None:
        """Writes `a|b` or `{a, b}`. A lone register takes the first value."""
        for operand, value in zip(items(self.instruction.operands[0]), values, strict=False):
            self.write(operand, value)

    def symbol(self, name: str) -> tuple[str, Value]:
        """The space that a name lies in, and its address there. A call's parameters are in local memory."""
        function, image = self.routine.function, self.program.image
        if name in self.routine.frame:
            return "local", (self.frame + self.routine.frame[name]).resize(64)
        for number, parameter in enumerate((*function.results, *function.parameters)):
            if parameter.name == name and function.is_kernel:
                return "param", self.constant(lay_out(function.parameters)[0][number], 64)
            if parameter.name == name:
                return "local", self.parameter_place(number).resize(64)
        if key := self.program.shared_variable(self.routine, name):
            return "shared", self.constant(self.program.shared_offsets[key], 64)
        if definition := image.variable(function.unit, name.partition("@")[0]):
            place = self.pointer("symbols", 8 * image.device_variables[definition])
            return "global", self.load("i64", place, align=8, invariant=True).knowing(zeros=8)
        if (callee := image.function(function.unit, name)) in image.function_addresses:
            return "global", self.constant(image.function_addresses[callee], 64)
        if (outer := function.unit.variables.get(name)) and not outer.external:
            raise Unsupported(f"`{name}` is a `.{outer.space}` variable outside any function")
        raise Unsupported(f"`{name}` is not defined in the program's PTX")

    def parameter_place(self, number: int) -> Value:
        return Value(self.ir, "i32", f"%place{number}", Shape(zeros=2, nan="never"))

    def meet_in_place(self, members: Value, rows: int, lane_bytes: int) -> Value:
        """Waits for the named lanes, whose operands join those packed from slot 1 on. Returns who came."""
        present = self.mask
        if self.warp_can_fork():
            instruction = self.instruction
            kind = zlib.crc32(instruction.name.encode()) >> 1

            def meet() -> list[Value]:
                self.fill_slots(members)
                shape = rows << 8 | lane_bytes
                arguments = (self.mask, kind, instruction.line, shape)
                return [self.service("meet", "%warp", *arguments, "%scratch", result="i32", cold=True)]

            (present,) = self.either(
                (self.field("live") & ~self.mask).compare("eq", 0), lambda: [self.mask], meet
            )
            self.after_possible_fork()
        self.open_segment()
        return present

    def meet(self, members: Value, operand: Value) -> tuple[Value, Value]:
        """Waits for the named lanes. Returns who came, and the operand with their lanes too."""
        if not self.warp_can_fork():
            self.open_segment()
            return self.mask, operand
        self.fill_slots(operand, first=1)
        return self.meet_in_place(members, 1, operand.bits // 8), self.slot(1, operand.type)

    def observe(self, address: Value, values: list[Value]) -> None:
        """Lets a polling loop tell whether this trip read anything new."""
        if self.instruction not in self.program.observers:
            return
        digest = address.resize(32)
        for value in values:
            for word in value.split(2) if value.bits == 64 else [value.resize(32)]:
                digest = digest * 0x01000193 + word
        if digest.width > 1:
            weights = Value.lanes(self.ir, 32, [(2 * lane + 1) ** 5 for lane in range(LANES)])
            active = self.mask.lane_flags().select(digest.plain("mul", weights), 0)
            digest = Value(
                self.ir,
                "i32",
                self.ir.call("llvm.vector.reduce.add.v32i32", "i32", active.typed),
                self.mask.shape,
            )
        digest = self.mask.compare("eq", 0).select(0, digest)
        self.set_field("observed", self.field("observed") + (digest ^ digest >> 15) * 0x2545F491)


def items(operand: Operand) -> tuple[Operand, ...]:
    return operand.items if isinstance(operand, Vector) else (operand,)
