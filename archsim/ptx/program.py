"""A kernel with every function that it can call, cut into the segments that are counted and traced."""

from __future__ import annotations

import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from archsim.cache import cached_data, content_key, sources_key
from archsim.ptx import custom, effects
from archsim.ptx.addresses import round_up
from archsim.ptx.flow import Block, ordered_blocks
from archsim.ptx.linker import Image
from archsim.ptx.syntax import (
    Body,
    Function,
    Instruction,
    PtxError,
    Register,
    Special,
    Symbol,
    Unit,
    Variable,
    Vector,
    symbols_in,
)

MAX_SEGMENT_ACCESSES = 48
"""Bounds what one segment adds to a warp's trace buffer."""
MAX_FRAME_BYTES = 512 << 10
MAX_SHARED_BYTES = 1 << 30
RESERVED_SHARED_BYTES = 1024
"""Shared memory starts with the system's part, which cooperative groups use."""
_SHARED_SLACK_BYTES = 1024
"""Hardware allots shared memory in larger pieces than asked for, and real programs overrun into them."""
_UNORDERED_ATOMICS = ("add", "and", "or", "xor", "min", "max")


@dataclass(eq=False)
class Segment:
    """Instructions that a warp runs with one mask and without giving way to another warp."""

    index: int
    instructions: list[Instruction]
    routine: Routine = field(repr=False)
    block: Block = field(repr=False)

    @property
    def access_count(self) -> int:
        return sum(len(effects.accesses(instruction)) for instruction in self.instructions)


@dataclass(eq=False)
class Routine:
    function: Function
    body: Body
    blocks: list[Block]
    frame: dict[str, int]
    """Where its `.local` variables and its calls' `.param` variables lie in a thread's stack frame."""
    frame_bytes: int
    """With room to align it, since the stack is only kept at multiples of 16."""
    frame_align: int
    segments: dict[Block, list[Segment]] = field(default_factory=dict)
    callees: dict[Instruction, list[Function]] = field(default_factory=dict)

    def instructions(self) -> Iterator[Instruction]:
        return (instruction for block in self.blocks for instruction in block.instructions)

    def size_of(self, name: str) -> int:
        """The bytes of one of its variables or parameters."""
        variables = (*self.function.results, *self.function.parameters, self.body.variables.get(name))
        return next((variable.size for variable in variables if variable and variable.name == name), 0)


def lay_out(variables: Iterable[Variable], start: int = 0) -> tuple[list[int], int]:
    """Each variable's offset, and where the last one ends."""
    offsets = []
    for variable in variables:
        offsets.append(round_up(start, variable.align))
        start = offsets[-1] + variable.size
    return offsets, start


class Program:
    """Its PTX is parsed only once something is asked of it that the cache lacks.

    Raises `PtxError` if it cannot be read.
    """

    _KEPT = (
        "segment_count",
        "most_accesses",
        "routine_sizes",
        "static_shared_bytes",
        "dynamic_shared_offset",
        "stack_bytes",
        "thread_axes_read",
        "uses_shared",
        "blocks_can_wait",
        "block_order_matters",
        "_called",
        "_has_customs",
    )
    """The cached properties that fast-forward needs. JSON must be able to hold them."""

    def __init__(self, image: Image, kernel: Function) -> None:
        self.image = image
        self.kernel = kernel
        self.key = content_key(sources_key("ptx", "toolchain/stand_ins.py"), image.digest, kernel.name)
        """It changes with the PTX, and with the code that reads it."""
        vars(self).update(self.kept("outline", lambda: {name: getattr(self, name) for name in self._KEPT}))

    def kept(self, name: str, make: Callable[[], object], *inputs: str) -> Any:
        """`cached_data` for an analysis. `inputs` stand for all that it depends on outside `archsim.ptx`."""
        return cached_data("analyses", content_key(self.key, name, *inputs), make)

    @functools.cached_property
    def routines(self) -> dict[Function, Routine]:
        routines: dict[Function, Routine] = {}
        pending, numbers = deque([self.kernel]), itertools.count()
        while pending:
            if (function := pending.popleft()) not in routines:
                routine = routines[function] = self._routine(function, numbers)
                pending += [callee for callees in routine.callees.values() for callee in callees]
        return routines

    @functools.cached_property
    def segments(self) -> list[Segment]:
        groups = (group for routine in self.routines.values() for group in routine.segments.values())
        return [segment for group in groups for segment in group]

    @functools.cached_property
    def segment_count(self) -> int:
        return len(self.segments)

    @functools.cached_property
    def most_accesses(self) -> int:
        """In any one segment."""
        return max((segment.access_count for segment in self.segments), default=0)

    @functools.cached_property
    def routine_sizes(self) -> Sequence[Sequence[int]]:
        """Of each routine: its instructions, the registers that they write, and the bytes of its frame."""
        return [
            (
                sum(1 for _ in each.instructions()),
                sum(len(i.writes) for i in each.instructions()),
                each.frame_bytes,
            )
            for each in self.routines.values()
        ]

    def instructions(self) -> Iterator[Instruction]:
        return (instruction for segment in self.segments for instruction in segment.instructions)

    def _routine(self, function: Function, numbers: Iterator[int]) -> Routine:
        body = self.image.body(function)
        try:
            returned = frozenset(result.name for result in function.results if result.space == "reg")
            routine = Routine(function, body, ordered_blocks(body, returned), *_lay_out_frame(body))
        except ValueError as error:
            raise PtxError(f"{function.unit.name}, in {function.name}: {error}") from None
        for block in routine.blocks:
            routine.segments[block] = [
                Segment(next(numbers), instructions, routine, block)
                for instructions in _cut(block.instructions)
            ]
        for instruction in routine.instructions():
            if instruction.opcode == "call":
                routine.callees[instruction] = self._callees(routine, instruction)
        return routine

    def _callees(self, routine: Routine, call: Instruction) -> list[Function]:
        results, target, arguments = call.operands
        assert isinstance(results, Vector) and isinstance(arguments, Vector)
        room = [
            [routine.size_of(item.name) for item in group.items if isinstance(item, Symbol)]
            for group in (results, arguments)
        ]
        candidates: Iterable[Function | None] = (
            [self.image.function(routine.function.unit, target.name)]
            if isinstance(target, Symbol)
            else self.image.function_addresses
        )
        return [
            f
            for f in candidates
            if f and not f.is_kernel and _fit(f.results, room[0]) and _fit(f.parameters, room[1])
        ]

    def shared_variable(self, routine: Routine, name: str) -> tuple[Unit | Function, Variable] | None:
        """What `name` means as a key of `shared_offsets`, if it is in shared memory."""
        own = routine.body.variables.get(name)
        found = (routine.function, own) if own else self.image.variable(routine.function.unit, name)
        return found if found and found[1].space == "shared" else None

    @property
    def shared_offsets(self) -> dict[tuple[Unit | Function, Variable], int]:
        return self._shared_layout[0]

    @functools.cached_property
    def static_shared_bytes(self) -> int:
        return self._shared_layout[1]

    @functools.cached_property
    def dynamic_shared_offset(self) -> int:
        return self._shared_layout[2]

    @property
    def fixed_shared_bytes(self) -> int:
        """What a block can touch, beside its dynamic shared memory."""
        return self.dynamic_shared_offset + _SHARED_SLACK_BYTES if self.uses_shared else 0

    @functools.cached_property
    def has_dynamic_shared(self) -> bool:
        return any(variable.external for _, variable in self.shared_offsets)

    @functools.cached_property
    def _shared_layout(self) -> tuple[dict[tuple[Unit | Function, Variable], int], int, int]:
        used: dict[tuple[Unit | Function, Variable], None] = {}
        for routine in self.routines.values():
            names = {name for each in routine.instructions() for name in symbols_in(each.operands)}
            for name in (*routine.function.unit.variables, *routine.body.variables):
                if name in names and (key := self.shared_variable(routine, name)):
                    used[key] = None
        static = [key for key in used if not key[1].external]
        offsets, end = lay_out((variable for _, variable in static), RESERVED_SHARED_BYTES)
        dynamic = round_up(end, max([16, *(variable.align for _, variable in used if variable.external)]))
        if dynamic > MAX_SHARED_BYTES:
            raise PtxError(f"{self.image.name}: {self.kernel.name} declares more than 1 GiB of shared memory")
        placed = dict.fromkeys(used, dynamic) | dict(zip(static, offsets, strict=True))
        return placed, end - RESERVED_SHARED_BYTES, dynamic

    @functools.cached_property
    def stack_bytes(self) -> int | None:
        """The local memory that a thread can use, or None if only running tells."""
        if any(instruction.opcode == "alloca" for instruction in self.instructions()):
            return None
        depths: dict[Function, int] = {}
        remaining = list(reversed(self.routines.values()))
        while remaining:
            for routine in remaining:
                callees = [callee for group in routine.callees.values() for callee in group]
                if all(callee in depths for callee in callees):
                    depths[routine.function] = routine.frame_bytes + max(
                        (depths[c] for c in callees), default=0
                    )
            if not any(routine.function in depths for routine in remaining):
                return None
            remaining = [routine for routine in remaining if routine.function not in depths]
        return depths[self.kernel]

    @functools.cached_property
    def customs(self) -> dict[str, list[Instruction]]:
        """The calls of each instruction that a plug-in must define."""
        calls: dict[str, list[Instruction]] = {}
        for instruction in self.instructions() if self._has_customs else ():
            if instruction.opcode == custom.OPCODE:
                calls.setdefault(custom.name_of(instruction), []).append(instruction)
        return calls

    @functools.cached_property
    def _has_customs(self) -> bool:
        return any(instruction.opcode == custom.OPCODE for instruction in self.instructions())

    @functools.cached_property
    def thread_axes_read(self) -> str:
        operands = (operand for instruction in self.instructions() for operand in instruction.operands)
        axes = {o.name[-1] for o in operands if isinstance(o, Special) and o.name.startswith("%tid.")}
        return "".join(sorted(axes))

    @functools.cached_property
    def uses_shared(self) -> bool:
        return bool(self.shared_offsets) or any(
            instruction.space == "shared" for instruction in self.instructions()
        )

    @functools.cached_property
    def shares_local_addresses(self) -> bool:
        """Whether a generic address can be a local one, and so mean another place in each thread."""
        return any(i.opcode == "cvta" and i.space in ("local", "param") for i in self.instructions())

    def calls(self, *names: str) -> bool:
        """Whether it calls one of the system's functions, such as `malloc`."""
        return any(name in self._called for name in names)

    @functools.cached_property
    def _called(self) -> list[str]:
        targets = (call.operands[1] for routine in self.routines.values() for call in routine.callees)
        return sorted({target.name for target in targets if isinstance(target, Symbol)})

    @functools.cached_property
    def observers(self) -> frozenset[Instruction]:
        """The instructions through which a loop can be waiting for another thread."""
        found: set[Instruction] = set()
        for routine in self.routines.values():
            used = self._registers_read[routine.function]
            for block in routine.blocks:
                if block.in_loop or not routine.function.is_kernel:
                    found.update(
                        instruction
                        for instruction in block.instructions
                        if effects.observes(instruction) and any(r.name in used for r in instruction.writes)
                    )
        return frozenset(found)

    @functools.cached_property
    def blocks_can_wait(self) -> bool:
        """Whether a block might wait for another block, stream or the host."""
        if any(instruction.space != "shared" for instruction in self.observers):
            return True
        return any(
            effects.is_fence(instruction) and not instruction.has("cta")
            for segment in self.segments
            if segment.block.in_loop
            for instruction in segment.instructions
        )

    @functools.cached_property
    def block_order_matters(self) -> bool:
        """Whether results can depend on the order in which blocks perform their atomics."""
        return self.atomic_order_matters(shared=False)

    def atomic_order_matters(self, shared: bool) -> bool:
        """`shared` counts in those on shared memory."""
        operations = set()
        for routine in self.routines.values():
            used = self._registers_read[routine.function]
            for instruction in routine.instructions():
                if instruction.opcode in ("atom", "red") and (shared or instruction.space != "shared"):
                    name, kind = instruction.choice(*_UNORDERED_ATOMICS), "".join(instruction.types)
                    if (
                        not name
                        or "f" in kind
                        or any(register.name in used for register in instruction.writes)
                    ):
                        return True
                    operations.add(name + kind if name in ("min", "max") else name)
        return len(operations) > 1 or self.calls("malloc", "free")

    @functools.cached_property
    def warp_order_matters(self) -> bool:
        """Whether results can depend on the order in which a block's warps run, races aside."""
        instructions = (each for routine in self.routines.values() for each in routine.instructions())
        return (
            self.calls("malloc", "free") or bool(self.customs) or any(map(effects.is_ordered, instructions))
        )

    def is_result_read(self, routine: Routine, instruction: Instruction) -> bool:
        return any(register.name in self._registers_read[routine.function] for register in instruction.writes)

    @functools.cached_property
    def _registers_read(self) -> dict[Function, set[str]]:
        read: dict[Function, set[str]] = {}
        for function, routine in self.routines.items():
            registers: list[Register] = [
                r for instruction in routine.instructions() for r in instruction.reads
            ]
            registers += [block.condition for block in routine.blocks if block.condition]
            read[function] = {r.name for r in registers} | {result.name for result in function.results}
        return read


def _fit(parameters: tuple[Variable, ...], room: list[int]) -> bool:
    """A function reaches its parameters unchecked, so the caller's must be as large."""
    return len(parameters) == len(room) and all(
        p.size <= size for p, size in zip(parameters, room, strict=True)
    )


def _lay_out_frame(body: Body) -> tuple[dict[str, int], int, int]:
    """Scopes that do not nest share their space. Offsets are whole words, as local memory is interleaved."""
    offsets: dict[str, int] = {}
    ends: dict[tuple[int, ...], int] = {}
    for variable in sorted(body.variables.values(), key=lambda v: len(v.scope)):
        if variable.space in ("local", "param"):
            start = max(ends.get(variable.scope[:depth], 0) for depth in range(len(variable.scope) + 1))
            offsets[variable.name] = round_up(start, max(4, variable.align))
            ends[variable.scope] = offsets[variable.name] + variable.size
    align = max([16, *(body.variables[name].align for name in offsets)])
    size = max(ends.values(), default=0) + align - 16
    if size > MAX_FRAME_BYTES:
        raise ValueError(
            f"it needs {size} bytes of local memory a thread, and the limit is {MAX_FRAME_BYTES}"
        )
    return offsets, round_up(size, 16), align


def _cut(instructions: list[Instruction]) -> Iterator[list[Instruction]]:
    current: list[Instruction] = []
    records = 0
    for instruction in instructions:
        count = len(effects.accesses(instruction))
        leads = effects.is_ordered(instruction) or effects.is_warp_collective(instruction)
        if current and (leads or records + count > MAX_SEGMENT_ACCESSES):
            yield current
            current, records = [], 0
        current.append(instruction)
        records += count
        if instruction.opcode == "call" or effects.is_block_barrier(instruction):
            yield current
            current, records = [], 0
    if current:
        yield current
