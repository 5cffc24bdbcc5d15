"""Emits one function's control flow.

Each block has a mask of the lanes that wait to run it, and the earliest block with any runs next. A uniform
branch is an ordinary jump. Which blocks can have lanes waiting while another runs is worked out alongside:
it tells which writes must spare other lanes, and through that which registers stay uniform.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from archsim.ptx import effects
from archsim.ptx.codegen import access, marks, polling
from archsim.ptx.codegen.assembler import Assembler, ModuleText
from archsim.ptx.codegen.emitter import Emitter, Target, Unsupported
from archsim.ptx.codegen.few_lanes import suits_single_lanes
from archsim.ptx.codegen.instructions import emit_instruction
from archsim.ptx.codegen.masks import FEW, Lanes, lanes_in
from archsim.ptx.codegen.places import Place
from archsim.ptx.codegen.registers import RegisterShapes
from archsim.ptx.codegen.shape import LANES, Shape
from archsim.ptx.codegen.values import Value
from archsim.ptx.codegen.warp import REFUSED, STACK_OVERFLOW
from archsim.ptx.flow import Block
from archsim.ptx.program import Routine, Segment
from archsim.ptx.syntax import TYPE_BITS, Instruction, Register

ENTRY = "kernel"
_PATIENT_PASSES = 8
_STRAIGHT_RUN = 128


class Learnt(RegisterShapes):
    def __init__(self, routine: Routine, can_fork: bool, tuned: bool) -> None:
        super().__init__(routine, tuned)
        self.waiting: dict[int, set[int]] = defaultdict(set)
        """For each block, the later ones that can have lanes waiting while it runs."""
        self.grain: dict[int, int] = defaultdict(lambda: 1)
        """For each block, how finely the branches that left those lanes waiting can divide a warp."""
        self.can_fork = can_fork
        self.entered_sideways: set[int] = set()
        """The first blocks of loops, if lanes can come round to them that never entered there."""


def emit_routine(module: ModuleText, target: Target, routine: Routine) -> None:
    learnt = Learnt(routine, can_fork=len(target.program.routines) > 1, tuned=target.tuned)
    module.definitions.append(
        emit_until_settled(
            lambda: RoutineEmitter(Assembler(module), target, routine, learnt).emit(), [learnt]
        )
    )


def emit_until_settled(emit: Callable[[], str], learnt: Sequence[Learnt]) -> str:
    passes = 0
    while True:
        text = emit()
        if not any(each.changed for each in learnt):
            return text
        passes += 1
        for each in learnt:
            each.restart(give_up=passes >= _PATIENT_PASSES)


def function_text(head: str, emitters: Sequence[RoutineEmitter]) -> str:
    """Of what they have all emitted with one assembler."""
    lines = [
        f"define {head} nounwind noredzone {{",
        *emitters[0].prologue(max(each.scratch_bytes for each in emitters)),
        *(line for each in emitters for line in each.variables()),
        "%top = alloca i32\n%taken = alloca i32\nbr label %start",
    ]
    return "\n".join([*lines, *emitters[0].ir.lines, "done:\nret void\n}"])


class RoutineEmitter(Emitter):
    def __init__(self, ir: Assembler, target: Target, routine: Routine, learnt: Learnt) -> None:
        super().__init__(ir, target, routine, learnt)
        self._learnt = learnt
        self._block = routine.blocks[0]
        self._segment: Segment | None = None
        self._tested: dict[int, set[int]] = {}
        """The blocks whose masks are tested, each with the later ones that can be waiting then."""
        self._grain = 1
        self._test_grains: dict[int, int] = defaultdict(lambda: 1)
        self._polls: list[int] = []
        self._stored: dict[int, list[str]] = {}
        self._first_lanes = target.layout.lanes if routine.function.is_kernel else Lanes()
        self._arriving = {0: self._first_lanes}
        """What is known of the lanes that reach each block."""
        self._some_have_left = False
        self._loop_ends = {
            block.successors[0].index: block.index for block in routine.blocks if block.is_latch
        }

    @property
    def _waiting(self) -> set[int]:
        return self._learnt.waiting[self._block.index]

    def emit(self) -> str:
        function = self.routine.function
        self.ir.place("start")
        self._enter()
        self._emit_blocks(range(len(self.routine.blocks)))
        places = "".join(f", i32 %place{n}" for n in range(len(function.results) + len(function.parameters)))
        callable_head = f"internal void @{self._name(self.routine)}(ptr %warp, i32 %mask, i32 %frame{places})"
        return function_text(f"void @{ENTRY}(ptr %warp)" if function.is_kernel else callable_head, [self])

    def variables(self) -> list[str]:
        words = [self._wait_at(n) for n in range(len(self.routine.blocks))]
        words += [f"%{name}{n}" for n in self._polls for name in ("start", "trip")]
        return [
            *super().variables(),
            *self.registers.prologue(self.routine.blocks[0].live_in),
            *(f"{word} = alloca i32\nstore i32 0, ptr {word}" for word in words),
        ]

    def _emit_blocks(self, indices: range) -> None:
        for index in indices:
            self._block = self.routine.blocks[index]
            if index in self._tested:
                self._emit_test(index)
            elif not any(n in self._arriving for n in range(index, self._loop_ends.get(index, index) + 1)):
                continue
            self._emit_block(self._block)

    def _name(self, routine: Routine) -> str:
        return f"f{routine.segments[next(b for b in routine.blocks if b.instructions)][0].index}"

    def _enter(self) -> None:
        function = self.routine.function
        if function.is_kernel:
            self.mask, self.frame = self.field("live"), self.constant(0)
        else:
            self.mask = Value(self.ir, "i32", "%mask", Shape())
            self.frame = Value(self.ir, "i32", "%frame", Shape(zeros=4))
        stack_top = self.frame + self.routine.frame_bytes
        if (align := self.routine.frame_align) > 16:
            self.frame = self.frame + (align - 16) & -align
        if not function.is_kernel:
            host_room = Value(self.ir, "i1", self.ir.value("icmp ugt ptr %scratch, %stack_limit"), Shape())
            room = host_room & stack_top.compare("ule", self.field("local_bytes"))
            self.unless(room, lambda: self.fail(STACK_OVERFLOW, "the call stack overflowed"))
            self._burn_fuel(forks=False)
        for number, parameter in enumerate(function.parameters, len(function.results)):
            if parameter.space == "reg":
                place = Place("local", self.parameter_place(number), trusted=True)
                bits = TYPE_BITS[parameter.type]
                self.registers.write(Register(parameter.name, bits), access.load(self, place, bits, 1)[0])
        self.registers.end_block(self.routine.blocks[0].live_in, frozenset(), self.mask, 1)
        self.store(stack_top, "%top", 4)
        self.store(self.mask, self._wait_at(0), 4)
        self.ir.jump(f"body0{self.tag}")

    def _emit_test(self, index: int) -> None:
        self.ir.place(f"test{index}{self.tag}")
        later, self._grain = self._tested[index], self._test_grains[index]
        self._learn_waiting(index, later)
        self.ir.branch(self._wait(index).compare("ne", 0).ref, f"body{index}{self.tag}", self._next(later))

    def _next(self, waiting: set[int]) -> str:
        """The label that finds the first of these blocks to have lanes."""
        if not waiting:
            return self._way_to(len(self.routine.blocks), "done")
        first = min(waiting)
        self._tested.setdefault(first, set()).update(waiting - {first})
        self._test_grains[first] = max(self._test_grains[first], self._grain)
        return self._way_to(first, f"test{first}{self.tag}")

    def _way_to(self, index: int, label: str) -> str:
        """Where to jump, to go on at a label of that block."""
        return label

    def _learn_waiting(self, index: int, later: set[int]) -> None:
        known = self._learnt.waiting[index]
        self._learnt.changed |= index in self._stored and not later <= known
        known |= later
        if self._grain > self._learnt.grain[index] and not all(
            self.routine.blocks[n].only_exits for n in later
        ):
            self._learnt.grain[index] = self._grain
            self._learnt.changed |= index in self._stored

    def _wait_at(self, index: int) -> str:
        return f"%wait{index}{self.tag}"

    def _wait(self, index: int) -> Value:
        return self.load("i32", self._wait_at(index), align=4)

    def _lanes_at(self, block: Block) -> Lanes:
        if not self.target.tuned:
            return Lanes()
        first, can_fork = self._first_lanes, self._learnt.can_fork
        if first.exact and not (self._waiting or self._some_have_left or can_fork):
            return first
        if block.index in self._learnt.entered_sideways:
            return Lanes(first.possible)
        lanes = self._arriving.get(block.index, Lanes(first.possible))
        return lanes._replace(exact=False) if can_fork or block.index in self._loop_ends else lanes

    def _emit_block(self, block: Block) -> None:
        self.ir.place(f"body{block.index}{self.tag}")
        self.lanes = lanes = self._arriving[block.index] = self._lanes_at(block)
        self.in_loop = block.in_loop
        self.mask, self._grain = self._wait(block.index), self._learnt.grain[block.index]
        if lanes.exact:
            # LLVM folds it. Instructions' semantics take a mask's flags to be a whole vector.
            self.mask = Value(self.ir, "i32", str(lanes.possible), Shape())
        self.store(self.constant(0), self._wait_at(block.index), 4)
        wanted = frozenset[str]().union(*(self._learnt.wanted[index] for index in self._waiting))
        live_out = frozenset[str]().union(*(self._learnt.live_in[s.index] for s in block.successors))
        only_lane = (
            self.constant(lanes.possible.bit_length() - 1) if lanes.possible.bit_count() == 1 else None
        )
        self.registers.start_block(block, only_lane)
        if lanes.few and not only_lane and suits_single_lanes(block):
            stored = self.registers.end_block(
                self._learnt.live_in[block.index], wanted, self.mask, self._grain
            )
            choice = self._emit_lane_by_lane(block, live_out, stored)
        else:
            choice = self._emit_body(block)
            stored = self.registers.end_block(live_out, wanted, self.mask, self._grain)
        self._stored[block.index] = stored
        if block.is_latch:
            self._emit_latch(block, wanted)
        if block.instructions and self._exits(block.instructions[-1]):
            self._retire(self.mask)
        self._some_have_left |= not block.successors and bool(self._waiting)
        self._leave(block, choice)

    def _emit_body(self, block: Block, is_counted: bool = False) -> Value | None:
        """Returns what chooses among its successors."""
        for segment in self.routine.segments[block]:
            self._segment = None if is_counted else segment
            if not effects.is_warp_collective(segment.instructions[0]):
                self.open_segment()
            for number, instruction in enumerate(segment.instructions, 1):
                self._emit_instruction(instruction)
                if number % _STRAIGHT_RUN == 0:
                    self._break_straight_run()
        last = block.instructions[-1] if block.instructions else None
        if last and last.opcode == "ret":
            self._return_registers()
        if last and last.opcode == "brx":
            return self.read(last.operands[0], "u32")
        return self.raw(block.condition, "pred") if block.condition else None

    def _emit_lane_by_lane(self, block: Block, live_out: frozenset[str], stored: list[str]) -> Value | None:
        for segment in self.routine.segments[block]:
            self._segment = segment
            self.open_segment()
        mask, lanes = self.mask, self.lanes
        self.store(self.constant(0), "%taken", 4)
        for lane in self._lanes_in_turn():
            self.mask, self.registers.lane = self.constant(1) << lane, lane
            self.lanes = lanes._replace(exact=False)
            if choice := self._emit_body(block, is_counted=True):
                self.store(self.load("i32", "%taken", align=4) | self.mask & choice.ballot(), "%taken", 4)
            stored += self.registers.end_block(live_out, live_out, self.mask, LANES)
        self.mask, self.lanes = mask, lanes
        return self.load("i32", "%taken", align=4).lane_flags() if choice else None

    def _lanes_in_turn(self) -> Iterator[Value]:
        if self.lanes.exact and self.lanes.possible.bit_count() <= FEW:
            yield from map(self.constant, lanes_in(self.lanes.possible))
        else:
            with self.each_lane(self.mask) as lane:
                yield lane

    def _break_straight_run(self) -> None:
        """A branch that LLVM cannot remove. Its time grows faster than the length of a basic block."""
        self.unless(
            self.field("owned").compare("ne", 0), lambda: self.service("give_way", "%warp", cold=True)
        )

    def _emit_instruction(self, instruction: Instruction) -> None:
        self.instruction, mask, lanes = instruction, self.mask, self.lanes
        if instruction.guard and instruction.opcode != "bra":
            self.guard = self.raw(instruction.guard, "pred")
            self.mask, self.lanes = mask & self.guard.ballot(), lanes.both(self.guard.truth.holds)
        start, sources = len(self.ir.lines), self.guesses.sources(instruction)
        try:
            emit_instruction(self)
            if sources:
                self.guesses.note(instruction, sources)
        except Unsupported as reason:
            self._refuse(instruction, str(reason), self.ir.lines[start:])
        if self.guard:
            self.guard, self.mask, self.lanes = None, mask, lanes

    def _refuse(self, instruction: Instruction, reason: str, emitted: list[str]) -> None:
        place = f"PTX line {instruction.line}" + (f": {reason}" if reason else "")
        self.fail(REFUSED, f"archsim cannot execute `{instruction.name}` ({place})")
        for register in instruction.writes:
            self.write(register, self.constant(0, register.bits))
        if self.target.traced:
            # Its guard may let the warp pass, and then the engine still expects its records.
            recorded = sum("@archsim_record(" in line for line in emitted)
            for _ in effects.accesses(instruction)[recorded:]:
                self.service("record", *access.describe(self, Place("global", self.constant(0, 64))))

    def _return_registers(self) -> None:
        for number, result in enumerate(self.routine.function.results):
            if result.space == "reg":
                value = self.read(Register(result.name, TYPE_BITS[result.type]), result.type)
                access.store(self, Place("local", self.parameter_place(number), trusted=True), [value])

    def _exits(self, instruction: Instruction) -> bool:
        return instruction.opcode == "exit" or (
            instruction.opcode == "ret" and self.routine.function.is_kernel
        )

    def _retire(self, lanes: Value) -> None:
        self.set_field("live", self.field("live") & ~lanes)

    def _emit_latch(self, latch: Block, wanted: frozenset[str]) -> None:
        header = latch.successors[0]
        stored = dict.fromkeys(
            name for index in range(header.index, latch.index) for name in self._stored.get(index, ())
        )
        self.registers.forget(
            name for name in stored if name not in wanted and name not in self._learnt.live_in[header.index]
        )
        if polling.polls(self.program, self.routine, latch):
            self._poll(latch)
        self._burn_fuel(forks=polling.might_wait(self.program, self.routine, latch))

    def _poll(self, latch: Block) -> None:
        """Tells the runtime of a trip that read just what the one before did."""
        self._polls.append(latch.index)
        total, start, previous = self.field("observed"), f"%start{latch.index}", f"%trip{latch.index}"
        trip = total - self.load("i32", start, align=4)
        differs = trip.compare("ne", self.load("i32", previous, align=4))
        self.store(total, start, 4)
        self.store(trip, previous, 4)
        self.set_field("news", self.field("news") | differs.resize(32))
        flags = polling.poll_flags(self.routine, latch, self._waiting)
        self.unless(differs | trip.compare("eq", 0), lambda: self.service("poll", "%warp", self.mask, flags))
        self.after_possible_fork()

    def _burn_fuel(self, forks: bool) -> None:
        """Gives way now and then, so that an endless loop can be interrupted and cannot starve others."""
        fuel = self.field("fuel") - 1
        self.set_field("fuel", fuel)
        self.unless(
            fuel.compare("ne", 0), lambda: self.service("tire", "%warp", self.mask if forks else 0, cold=True)
        )
        if forks:
            self.after_possible_fork()

    def _leave(self, block: Block, choice: Value | None) -> None:
        targets = list(dict.fromkeys(block.successors))
        if choice and block.condition and self.target.tuned:
            sides = zip(block.successors, choice.truth, strict=True)
            if len(taken := [each for each, side in sides if side.possible & self.lanes.possible]) == 1:
                targets = taken
        if len(targets) < 2 or choice is None:
            return self._go(targets[0]) if targets else self.ir.jump(self._next(self._waiting))
        if choice.width == 1:
            labels = {target: self.ir.new_label() for target in targets}
            if block.condition:
                self.ir.branch(choice.ref, labels[targets[0]], labels[targets[1]])
            else:
                cases = " ".join(f"i32 {n}, label %{labels[t]}" for n, t in enumerate(block.successors))
                self.ir.effect(f"switch {choice.typed}, label %{labels[block.successors[-1]]} [{cases}]")
            for target, label in labels.items():
                self.ir.place(label)
                self._go(target)
            return None
        rest, lanes = self.mask, dict.fromkeys(targets, self.constant(0))
        for number, target in enumerate(block.successors[:-1]):
            going = rest & (choice if block.condition else choice.compare("eq", number)).ballot()
            lanes[target], rest = lanes[target] | going, rest ^ going
        lanes[block.successors[-1]] |= rest
        if sum(not target.only_exits for target in targets) > 1:
            self._grain = max(self._grain, choice.width)
        known = choice.truth if block.condition else [Lanes()] * len(lanes)
        for (target, mask), side in zip(lanes.items(), known, strict=True):
            # Those that leave a loop a few at a time add up to many.
            leaves = any(
                header <= block.index <= end < target.index for header, end in self._loop_ends.items()
            )
            self._send(target, mask, self.lanes.both(Lanes(side.possible) if leaves else side))
        return self.ir.jump(self._next(self._waiting | {target.index for target in targets}))

    def _send(self, target: Block, lanes: Value, known: Lanes) -> None:
        self._note_arrival(target.index, known)
        # Lanes that have nothing left to do must not be waited for.
        if target.only_exits and self._exits(target.instructions[0]):
            self._retire(lanes)
        joined = self._wait(target.index) | lanes if target.index in self._waiting else lanes
        self.store(joined, self._wait_at(target.index), 4)
        if self._learnt.parked[target.index]:
            self._park(target, lanes, joined)

    def _note_arrival(self, index: int, lanes: Lanes) -> None:
        before = self._arriving.get(index)
        if index > self._block.index:
            self._arriving[index] = before.either(lanes)._replace(exact=False) if before else lanes
        elif before and lanes.possible & ~before.possible and index not in self._learnt.entered_sideways:
            self._learnt.entered_sideways.add(index)
            self._learnt.changed = True

    def _park(self, target: Block, lanes: Value, joined: Value) -> None:
        stored = self._stored[self._block.index]
        if target.index not in self._waiting:
            stored += self.registers.park(target, None)
            return
        # A test of the lanes that leave just now would spare more blends, but is hard to predict.
        self.unless(
            joined.compare("eq", 0) if lanes is not self.mask else self.constant(0, 1),
            lambda: stored.extend(self.registers.park(target, lanes.lane_flags(self._grain))),
        )

    def _go(self, target: Block) -> None:
        self._send(target, self.mask, self.lanes)
        if min(self._waiting, default=target.index) < target.index:
            return self.ir.jump(self._next(self._waiting | {target.index}))
        self._learn_waiting(target.index, self._waiting - {target.index})
        return self.ir.jump(self._way_to(target.index, f"body{target.index}{self.tag}"))

    def _others_are_elsewhere(self) -> bool:
        if not self.routine.function.is_kernel:
            return True
        return not all(self.routine.blocks[index].only_exits for index in self._waiting)

    def warp_can_fork(self) -> bool:
        if self._others_are_elsewhere() and not self._learnt.can_fork:
            self._learnt.can_fork = self._learnt.changed = True
        return self._learnt.can_fork

    def after_possible_fork(self) -> None:
        if not (self._others_are_elsewhere() or self.instruction.opcode == "call"):
            return
        self.warp_can_fork()
        owned = self.field("owned") & self.field("live")
        for index in sorted(self._waiting):
            self.store(self._wait(index) & owned, self._wait_at(index), 4)
        self.mask &= owned
        onward = self.ir.new_label()
        self.ir.branch(self.mask.compare("ne", 0).ref, onward, self._next(self._waiting), likely=True)
        self.ir.place(onward)

    def open_segment(self) -> None:
        segment, self._segment = self._segment, None
        if segment is None:
            return
        # Twins that update one word race, but harmlessly where they keep in step, as they do on hardware.
        stores = (i.opcode == "st" and i.space in ("global", "generic") for i in segment.instructions)
        if self.target.layout.twins and any(stores):
            self.service("give_way", "%warp")
        if self.target.traced:
            if effects.is_ordered(segment.instructions[0]):
                self.service("end_chunk", "%warp")
            else:
                room = self.ir.value(f"icmp ult ptr {self.pointer('trace')}, %trace_limit")
                self.unless(
                    Value(self.ir, "i1", room, Shape()), lambda: self.service("end_full_chunk", "%warp")
                )
            cursor = self.pointer("trace")
            self.store(self.mask.resize(64).plain("or", segment.index << LANES), cursor, 8)
            self.ir.effect(f"store ptr {self.ir.offset(cursor, 8)}, ptr {self.field_address('trace')}")
        if self.target.observed:
            marks.open_segment(self, segment)
        self.add_to(self._counter(segment), 1)

    def _counter(self, segment: Segment) -> str:
        return self.pointer("counts", 8 * segment.index)

    def add_to(self, counter: str, amount: Value | int) -> None:
        self.store(self.load("i64", counter, align=8) + amount, counter, 8)

    def call_routine(self, routine: Routine, mask: Value, places: list[Value]) -> None:
        arguments = ", ".join(value.typed for value in (mask, self.load("i32", "%top", align=4), *places))
        self.ir.effect(f"call void @{self._name(routine)}(ptr %warp, {arguments})")
