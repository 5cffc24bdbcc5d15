"""A short kernel as one function for a whole block, with a copy of its code for each warp.

Each copy knows its threads' indices, which decides most of its masks and shared addresses before running. The
copies share what they compute from the block's index, and a barrier is just the end of a phase.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
import operator

from archsim.ptx import effects
from archsim.ptx.codegen.assembler import Assembler, ModuleText
from archsim.ptx.codegen.clearing import Clearing
from archsim.ptx.codegen.emitter import Target
from archsim.ptx.codegen.phases import cut_at_barriers, has_phases
from archsim.ptx.codegen.routine import Learnt, RoutineEmitter, emit_until_settled, function_text
from archsim.ptx.codegen.values import Value
from archsim.ptx.flow import Block
from archsim.ptx.program import Routine, Segment
from archsim.ptx.syntax import Instruction

BLOCK_ENTRY = "block"
_MOST_INSTRUCTIONS = 1600
"""In all copies together. Longer warps gain little, and would take long to compile."""


def emit_whole_block(target: Target) -> ModuleText | None:
    """None if the kernel does not suit that."""
    program, layout = target.program, target.layout
    if layout.warps < 2 or layout.twins or layout.warps * program.routine_sizes[0][0] > _MOST_INSTRUCTIONS:
        return None
    if not has_phases(program):
        return None
    routine, phases = cut_at_barriers(program.routines[program.kernel])
    targets = [dataclasses.replace(target, layout=layout._replace(warp=n)) for n in range(layout.warps)]
    learnt = [Learnt(routine, can_fork=False, tuned=True) for _ in targets]
    module = ModuleText()
    warps: list[_WarpEmitter] = []

    def emit() -> str:
        ir, clearing = Assembler(module), Clearing(program)
        warps[:] = [
            _WarpEmitter(ir, t, routine, known, clearing) for t, known in zip(targets, learnt, strict=True)
        ]
        ir.place("cleared")
        _emit_phases(ir, routine, phases, warps)
        warps[0].hand_in_counts()
        ir.jump("done")
        ir.place("start")
        clearing.emit(warps[0])
        ir.jump("cleared")
        return function_text(f"void @{BLOCK_ENTRY}(ptr %warp)", warps)

    module.definitions.append(emit_until_settled(emit, learnt))
    # The runtime changes the warps' order if one loops for long, or exits before a barrier.
    keeps_order = len(phases) == 1 and not any(block.in_loop for block in routine.blocks)
    if (
        not keeps_order
        and sum(w.has_atomics for w in warps) > 1
        and program.atomic_order_matters(shared=True)
    ):
        return None
    return None if any(each.can_fork for each in learnt) else module


def _emit_phases(ir: Assembler, routine: Routine, phases: list[range], warps: list[_WarpEmitter]) -> None:
    turns = collections.deque(warps)
    for phase in phases:
        ir.jump(f"phase{phase.start}")
        ir.place(f"phase{phase.start}")
        for warp in turns:
            warp.emit_turn(phase)
        last = routine.blocks[phase[-1]]
        if last.is_latch and (header := last.successors[0].index) not in phase:
            again = functools.reduce(operator.or_, (warp.is_paused_at(header) for warp in warps))
            ir.branch(again.ref, f"phase{header}", onward := ir.new_label())
            ir.place(onward)
        # As in the runtime, the warp that fills a barrier is the first to go on.
        turns.rotate(any(map(effects.is_block_barrier, last.instructions)))


class _WarpEmitter(RoutineEmitter):
    def __init__(
        self, ir: Assembler, target: Target, routine: Routine, learnt: Learnt, clearing: Clearing
    ) -> None:
        super().__init__(ir, target, routine, learnt)
        self._clearing = clearing
        self._has_branched = False
        """Whether anything that only running tells has chosen its way."""
        self._number, self._phase = target.layout.warp or 0, range(0)
        self.has_atomics = False
        self._live, self._place = self.new_cell(), self.new_cell()
        self._pauses: dict[str, int] = {}
        """The labels that a turn can start at, each with what `_place` then holds."""
        self._stubs: dict[str, str] = {}
        """For those that the present turn can end before, what it jumps to instead."""

    def emit_turn(self, phase: range) -> None:
        """Runs the warp until it leaves these blocks, if it has paused among them."""
        ir, choose, end = self.ir, self.ir.new_label(), self.ir.new_label()
        self._phase, self._stubs = phase, {}
        self.set_field("warp_in_turn", self.constant(self._number))
        if phase.start:
            ir.jump(choose)
        else:
            self.set_field("live", self.constant(self.target.layout.lanes.possible))
            self._enter()
        self._emit_blocks(phase)
        for label, stub in self._stubs.items():
            ir.place(stub)
            self.store(self.constant(self._pauses[label]), self._place, 4)
            ir.jump(end)
        if phase.start in self._loop_ends and phase.start in self._stored:
            self._pauses[f"body{phase.start}{self.tag}"] = 2 * phase.start
        ir.place(choose)
        cases = " ".join(f"i32 {n}, label %{label}" for label, n in self._pauses.items() if n // 2 in phase)
        ir.effect(f"switch {self.load('i32', self._place, align=4).typed}, label %{end} [{cases}]")
        ir.place(end)

    def is_paused_at(self, index: int) -> Value:
        return self.load("i32", self._place, align=4).compare("eq", 2 * index)

    def _emit_instruction(self, instruction: Instruction) -> None:
        self.has_atomics |= instruction.opcode in ("atom", "red")
        self._clearing.note(self, instruction, not (self._has_branched or self.in_loop))
        super()._emit_instruction(instruction)

    def _leave(self, block: Block, choice: Value | None) -> None:
        self._has_branched |= choice is not None and not (block.condition and choice.known_lanes)
        super()._leave(block, choice)

    def _way_to(self, index: int, label: str) -> str:
        if index in self._phase:
            return label
        self._pauses[label] = 2 * index + label.startswith("test")
        return self._stubs.setdefault(label, self.ir.new_label())

    def _counter(self, segment: Segment) -> str:
        """Outside loops, the warps share a variable, which LLVM can often add up before running."""
        return super()._counter(segment) if segment.block.in_loop else f"%count{segment.index}"

    def hand_in_counts(self) -> None:
        for segment in self._counted_apart():
            self.add_to(super()._counter(segment), self.load("i64", self._counter(segment), align=8))

    def prologue(self, scratch_bytes: int) -> list[str]:
        counters = map(self._counter, self._counted_apart())
        return super().prologue(scratch_bytes) + [f"{c} = alloca i64\nstore i64 0, ptr {c}" for c in counters]

    def _counted_apart(self) -> list[Segment]:
        return [segment for segment in self.program.segments if not segment.block.in_loop]

    def field_address(self, name: str, offset: int = 0) -> str:
        return self._live if name == "live" else super().field_address(name, offset)

    def field(self, name: str, index: int = 0, bits: int = 32) -> Value:
        if name == "warp_index":
            return self.constant(self._number)
        return super().field(name, index, bits)
