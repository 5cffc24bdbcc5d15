"""A function's registers. Inside a block they are SSA values; between blocks they are stored, each in the
narrowest shape that holds all that is ever written to it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from archsim.ptx.codegen.guesses import guessed_registers
from archsim.ptx.codegen.parking import parked_registers
from archsim.ptx.codegen.shape import LANES, Shape, join
from archsim.ptx.codegen.values import Value, vector_type
from archsim.ptx.codegen.warp import Warp
from archsim.ptx.flow import Block
from archsim.ptx.program import Routine
from archsim.ptx.syntax import Register


class RegisterShapes:
    """What has been learnt of the registers. A function is emitted again until nothing more is learnt."""

    def __init__(self, routine: Routine, tuned: bool) -> None:
        writes = Counter(r.name for instruction in routine.instructions() for r in instruction.writes)
        self.merged = {name for name, count in writes.items() if count > 1} | routine.blocks[0].live_in
        """Those that can be read with more than one write behind them."""
        self.copies = _private_copies(routine, self.merged)
        """For each block, the merged registers that only one block's write can reach. That write is also kept
        under another name, whose shape the register's other writes do not spoil."""
        self.live_in = [block.live_in.union(self.copies[block.index].values()) for block in routine.blocks]
        self.parked = parked_registers(routine) if tuned else [{} for _ in routine.blocks]
        """For each block, the bits of the registers that its lanes bring with them."""
        self.wanted = []
        """For each block, what must be kept for lanes that wait there."""
        for index, (parked, copies) in enumerate(zip(self.parked, self.copies, strict=True)):
            parked |= {copies[name]: bits for name, bits in parked.items() if name in copies}
            places = [_parked_name(name, index) for name in parked if name not in copies]
            self.wanted.append(self.live_in[index].difference(parked).union(places))
            self.merged.update(parked, places)
        self.guessed = guessed_registers(routine) if tuned else set()
        self.shapes: dict[str, Shape] = {}
        self.realigned: set[str] = set()
        self.changed = False

    def restart(self, give_up: bool) -> None:
        """`give_up` makes every merged register a plain vector, which ends the learning."""
        self.changed = False
        self.shapes = {n: Shape(LANES) if give_up else s for n, s in self.shapes.items() if n in self.merged}


def _copy_name(name: str, block: Block) -> str:
    return f"{name}#{block.index}"


def _parked_name(name: str, block: int) -> str:
    return f"{name}>{block}"


def _private_copies(routine: Routine, merged: set[str]) -> list[dict[str, str]]:
    # An empty name stands for several writes, or none.
    reaching: list[dict[str, str]] = [{} for _ in routine.blocks]
    reaching[0] = dict.fromkeys(routine.blocks[0].live_in, "")
    written = [{r.name for i in block.instructions for r in i.writes} for block in routine.blocks]
    changed = True
    while changed:
        changed = False
        for block in routine.blocks:
            for successor in block.successors:
                known = reaching[successor.index]
                for name in successor.live_in & merged:
                    own = name in written[block.index]
                    source = _copy_name(name, block) if own else reaching[block.index].get(name)
                    if source is not None and known.get(name) not in (source, ""):
                        known[name] = "" if name in known else source
                        changed |= block.is_latch
    return [{name: source for name, source in known.items() if source} for known in reaching]


class RegisterFile:
    def __init__(self, warp: Warp, learnt: RegisterShapes) -> None:
        self._warp = warp
        self._learnt = learnt
        self._block: Block | None = None
        self._places: dict[str, tuple[str, int]] = {}
        self._values: dict[str, Value] = {}
        self._written: dict[str, None] = {}
        self.lane: Value | None = None
        """The only active lane, if there is known to be just one. Every value is then a scalar."""

    def start_block(self, block: Block, lane: Value | None) -> None:
        """What its lanes have brought with them counts as written."""
        self._block, self.lane = block, lane
        parked, copies = self._learnt.parked[block.index], self._learnt.copies[block.index]
        for name, bits in parked.items():
            self.write(
                Register(name, bits), self._load(_parked_name(copies.get(name, name), block.index), bits)
            )

    def park(self, block: Block, flags: Value | None) -> list[str]:
        """Follows `end_block`, for lanes that go to a block. `flags` picks them if others may wait there."""
        places = []
        for name, bits in self._learnt.parked[block.index].items():
            if name in self._learnt.copies[block.index]:
                continue
            value = self._load(name, bits)
            places.append(_parked_name(name, block.index))
            self._store(places[-1], blend(flags, value, self._load(places[-1], bits)) if flags else value)
        return places

    def read(self, register: Register) -> Value:
        if register.name not in self._values:
            copies = self._learnt.copies[self._block.index] if self._block else {}
            name = copies.get(register.name, register.name)
            value = self._load(name, register.bits)
            self._values[register.name] = value.lane(self.lane) if self.lane else value
        return self._values[register.name]

    def write(self, register: Register, value: Value) -> None:
        self._values[register.name] = value.lane(self.lane) if self.lane else value
        self._written[register.name] = None

    def end_block(
        self, live_out: frozenset[str], wanted_by_others: frozenset[str], mask: Value, grain: int
    ) -> list[str]:
        """Stores what later blocks read, sparing the lanes that wait elsewhere. Returns the names stored.

        Of `grain` equal runs of lanes, none has both an active lane and one that waits for a value.
        """
        if self._block:
            for name in list(self._written):
                self.write(Register(_copy_name(name, self._block), 0), self._values[name])
        stored = [name for name in self._written if name in live_out]
        flags = mask.lane_flags(grain) if not wanted_by_others.isdisjoint(stored) else mask
        for name in stored:
            value = self._values[name]
            if name in wanted_by_others:
                value = blend(flags, value, self._load(name, value.bits))
            self._store(name, value)
        self._values, self._written = {}, {}
        return stored

    def forget(self, names: Iterable[str]) -> None:
        """Tells LLVM that these are dead, which it cannot see once divergent paths have been put in line."""
        for name in names:
            for place, kind in self._parts(name):
                self._warp.ir.effect(f"store {kind} undef, ptr {place}")

    def prologue(self, read_unwritten: frozenset[str]) -> list[str]:
        lines = []
        for name in self._places:
            for place, kind in self._parts(name):
                lines.append(f"{place} = alloca {kind}")
                if name in read_unwritten:
                    lines.append(f"store {kind} zeroinitializer, ptr {place}")
        return lines

    def _parts(self, name: str) -> list[tuple[str, str]]:
        (place, bits), shape = self._places[name], self._learnt.shapes[name]
        if _is_packed(bits, shape):
            return [(place, "i32")]
        index = _variables(f"{place}.index", "i32", shape.indexed.width) if shape.indexed else []
        return _variables(place, f"i{bits}", shape.width) + index

    def _place(self, name: str, bits: int) -> str:
        return self._places.setdefault(name, (f"%r{len(self._places)}{self._warp.tag}", bits))[0]

    def _load(self, name: str, bits: int) -> Value:
        if name not in self._learnt.shapes:
            self._learnt.merged.add(name)
            self._learnt.shapes[name] = Shape(zeros=bits, nan="never")

        ir = self._warp.ir

        def part(place: str, element: str, shape: Shape) -> Value:
            index = part(f"{place}.index", "i32", shape.indexed) if shape.indexed else None
            if shape.constant is not None:
                return Value(ir, element, str(shape.constant), shape, index)
            refs = [
                ir.value(f"load {kind}, ptr {at}") for at, kind in _variables(place, element, shape.width)
            ]
            return Value.of_runs([Value(ir, element, ref, Shape()) for ref in refs]).shaped(shape, index)

        place, shape = self._place(name, bits), self._learnt.shapes[name]
        if _is_packed(bits, shape):
            return part(place, "i32", Shape()).lane_flags().knowing(split=shape.split)
        return part(place, f"i{bits}", shape)

    def _store(self, name: str, value: Value) -> None:
        learnt = self._learnt
        before = learnt.shapes.get(name)
        shape = (
            value.shape._replace(constant=None, bounds=None, split=None, reach=None)
            if name in learnt.merged
            else value.shape
        )
        shape = join(before, shape) if before else shape
        if before and shape.zeros < before.zeros:
            # A counter that is halved would otherwise lose one zero with each pass.
            shape = shape._replace(zeros=0) if name in learnt.realigned else shape
            learnt.realigned.add(name)
        learnt.shapes[name] = shape
        learnt.changed |= before not in (None, shape)
        value = value.exact() if shape.nan == "exact" else value.as_bits()
        self._place(name, value.bits)
        pieces = [run for part in _conform(value, shape) for run in _pieces(part)]
        for (place, _), piece in zip(self._parts(name), pieces, strict=True):
            self._warp.ir.effect(f"store {piece.typed}, ptr {place}")


def _variables(place: str, element: str, width: int) -> list[tuple[str, str]]:
    """A few runs are stored as scalars."""
    if width in (1, LANES):
        return [(place, vector_type(element, width))]
    return [(f"{place}.{run}", element) for run in range(width)]


def _pieces(value: Value) -> list[Value]:
    return [value] if value.shape.width == LANES else value.runs(value.shape.width)


def _is_packed(bits: int, shape: Shape) -> bool:
    """A predicate that differs between lanes is stored as a mask."""
    return bits == 1 and shape.width == LANES


def _conform(value: Value, shape: Shape) -> list[Value]:
    if _is_packed(value.bits, shape):
        return [value.ballot()]
    if not shape.pattern and not shape.indexed:
        return [value.flat(shape.width)]
    index = _conform(value.index, shape.indexed) if value.index and shape.indexed else []
    return [value.stored.widened(shape.width), *index]


def blend(flags: Value, new: Value, old: Value) -> Value:
    """`flags.select(new, old)` for the contents of registers, whose NaNs may stay loose."""
    nan = join(Shape(nan=new.shape.nan), Shape(nan=old.shape.nan)).nan
    if nan == "exact":
        new, old = new.exact(), old.exact()
    elif new.type != old.type:
        new, old = new.as_float(), old.as_float()
    return flags.select(new, old).knowing(nan=nan)
