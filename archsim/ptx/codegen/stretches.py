"""Accesses that plain vector instructions can serve, because the lanes touch a few short stretches."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

from archsim.ptx.addresses import round_up
from archsim.ptx.codegen import marks
from archsim.ptx.codegen.emitter import Emitter
from archsim.ptx.codegen.masks import ALL
from archsim.ptx.codegen.places import WINDOWS, Place, fits, is_in_arena
from archsim.ptx.codegen.shape import LANES, Pattern, Shape
from archsim.ptx.codegen.values import Value, shuffle, vector_type

_LONGEST_SPAN = 1 << 16
_PREFETCH_BYTES, _STREAM_BYTES, _HOST_LINE_BYTES, _TRIPS_AHEAD = 512, 2048, 64, 4
_HOST_WAY_BYTES = 64 << 10


class Stretches:
    """An access whose lanes fall into a few runs, each of which touches a short stretch of memory.

    A load may read the whole stretch, whatever the mask. In global memory that is safe if the stretch lies in
    one granule and an active lane touches it: then it faults exactly when that lane would.
    """

    def __init__(self, e: Emitter, place: Place, bits: int, count: int, storing: bool) -> None:
        self.e, self.place, self.bits, self.count, self.storing = e, place, bits, count, storing
        self.offsets: Pattern = ()
        self.runs = 0
        self.stride = 0
        """Between lanes, if that is too long for vector instructions. The runtime then picks them out."""
        self.starts: list[Value] = []

    @staticmethod
    def of(e: Emitter, place: Place, bits: int, count: int, storing: bool) -> Stretches | None:
        shape = place.address.shape
        index = shape.indexed or Shape()
        width = max(shape.width, index.width)
        if width == LANES or place.space == "local" or (storing and place.space == "param"):
            return None
        # Timing costs far more than the runtime's loop does, so a traced kernel saves compile time instead.
        if e.target.traced and shape.flat_width > 1:
            return None
        none = (0,) * LANES
        offsets = tuple(
            p + shape.scale * q for p, q in zip(shape.pattern or none, index.pattern or none, strict=True)
        )
        plan = Stretches(e, place, bits, count, storing)
        plan.offsets, plan.runs = offsets, _runs(offsets, width, bits // 8 * count, count, storing)
        if not plan.runs and width == count == 1 and e.target.tuned and place.space not in WINDOWS:
            plan.stride = _even_stride(offsets, bits // 8)
            plan.runs = 1 if plan.stride else 0
        unmarkable = plan.runs and plan._is_marked and marks.strides_of(offsets, plan.runs) is None
        return plan if plan.runs and not unmarkable else None

    @property
    def _is_marked(self) -> bool:
        return self.e.target.observed and self.place.space not in WINDOWS

    def usable(self) -> Value:
        """Emits the test, and finds where each stretch starts."""
        e, address, size = self.e, self.place.address, self.bits // 8 * self.count
        usable, bases = e.constant(1, 1), address.stored
        if index := address.index:
            # Extending each lane's index equals extending the lowest, unless they wrap around between them.
            pattern, signed = index.shape.pattern or (0,), address.shape.signed
            lowest = index.stored + min(pattern)
            room = (1 << 32 - signed) - 1 - (max(pattern) - min(pattern))
            is_bounded = e.target.tuned and index.bounds and (signed or index.bounds[0] >= 0)
            for each in [] if is_bounded else _scalars(lowest):
                usable &= each.compare("sle" if signed else "ule", room)
            bases += (lowest.resize(64, signed) - min(pattern)) * address.shape.scale
        run = LANES // bases.shape.width
        offsets = [self.offsets[first : first + run] for first in range(0, LANES, run)]
        starts = [base + min(own) for base, own in zip(_scalars(bases), offsets, strict=True)]
        is_precise = self._is_precise
        if self.place.space not in WINDOWS and not self.storing and not is_precise:
            starts = _borrow_for_idle_runs(e, starts)
            usable &= e.mask.compare("ne", 0) if e.guard else 1
        for start, own in zip(starts, offsets, strict=True):
            span = max(own) - min(own) + size
            usable &= is_in_arena(start, size) if is_precise else fits(e, self.place, span, size, start)
            self.starts.append(start - min(own))
        if e.target.traced and self.place.space not in WINDOWS:
            usable &= e.field("probe", bits=64).compare("eq", 0)
        return usable

    def suits_mask(self) -> Value:
        """Whether `store` can serve the active lanes."""
        e = self.e
        if any(self.offsets) and not (self.stride or self._blends or self._masks):
            return e.mask.compare("eq", -1)
        return e.mask.compare("ne", 0) if e.guard else e.constant(1, 1)

    @property
    def has_global_rows(self) -> bool:
        """Whether each half of the warp stores consecutive elements to global memory."""
        is_plain = self.count == 1 and any(self.offsets) and not self.stride
        return is_plain and self.runs <= 2 and self.place.space not in WINDOWS

    @property
    def _is_precise(self) -> bool:
        """Whether it touches no granule of global memory that no active lane does."""
        e = self.e
        if not e.target.tuned or self.place.space in WINDOWS or not any(self.offsets):
            return False
        return self.storing or self._masks_load or (e.lanes.exact and e.lanes.possible == ALL)

    @property
    def _masks_load(self) -> bool:
        run, size = LANES // self.runs, self.bits // 8
        steps = (self.offsets[lane] - self.offsets[lane - 1] for lane in range(LANES) if lane % run)
        return self._masks and self.place.space not in WINDOWS and all(step == size for step in steps)

    @property
    def _masks(self) -> bool:
        return self.e.target.masks_stores and self.e.target.tuned and self.count == 1

    @property
    def _blends(self) -> bool:
        """No other host thread touches a block's shared memory, so inactive lanes can rewrite old values."""
        return self.place.space == "shared" and self.count == 1 and any(self.offsets)

    def _stretches(self) -> list[tuple[str, list[int]]]:
        """For each run of lanes: where its stretch starts, and the element at which each lane starts."""
        stretches, run = [], LANES // self.runs
        if self._is_marked and (strides := marks.strides_of(self.offsets, self.runs)):
            firsts = [
                self.starts[n * len(self.starts) // LANES] + self.offsets[n] for n in range(0, LANES, run)
            ]
            marks.mark(self.e, firsts, strides, self.bits // 8 * self.count, self.storing)
        for first in range(0, LANES, run):
            offsets = self.offsets[first : first + run]
            start = self.starts[first * len(self.starts) // LANES] + min(offsets)
            if self.place.space in WINDOWS:
                pointer = self.e.pointer({"param": "parameters"}.get(self.place.space, "shared"), start)
            else:
                pointer = self.e.pointer("origin", start)
                self._prefetch(pointer, 0 if self.stride else max(offsets) - min(offsets))
            stretches.append((pointer, [(offset - min(offsets)) * 8 // self.bits for offset in offsets]))
        return stretches

    @functools.cached_property
    def _prefetch_distances(self) -> list[Value]:
        """The next warps or blocks usually touch what follows, but only after this one has been elsewhere,
        which hides the pattern from the host's prefetchers."""
        e, far = self.e, self.e.constant(_PREFETCH_BYTES, 64)
        if not e.target.tuned:
            return [far]
        if not (e.in_loop or e.program.uses_shared):
            # Such warps are over so soon that many pass while a line arrives.
            return [e.constant(_STREAM_BYTES, 64)]
        cell, now = e.new_cell(), self.starts[0]
        stride = now - now.emit(f"load volatile i64, ptr {cell}")
        e.ir.effect(f"store volatile {now.typed}, ptr {cell}")
        if not e.in_loop:
            # The cell was last written by the block before, whose tile may be anywhere.
            return [far, stride]
        # A loop that strides over a grid or down a column leaves the page on every trip.
        # Trips that share one set of the host's cache would push out what is fetched for a much later warp.
        collides = (stride & _HOST_WAY_BYTES - 1).compare("eq", 0)
        near = round_up(LANES * self.count * self.bits // 8, _HOST_LINE_BYTES)
        return [collides.select(near, far), stride * _TRIPS_AHEAD]

    def _prefetch(self, pointer: str, span: int) -> None:
        ir = self.e.ir
        for offset in range(0, span, _HOST_LINE_BYTES):
            for distance in self._prefetch_distances:
                place = ir.offset(ir.offset(pointer, distance.ref), offset)
                ir.call("llvm.prefetch.p0", "void", f"ptr {place}", "i32 0", "i32 2", "i32 1")

    def _call_strided(self, name: str) -> None:
        ((pointer, places),) = self._stretches()
        start = self.e.ir.offset(pointer, places[0] * self.bits // 8)
        self.e.service(f"{name}_strided_{self.bits}", self.e.mask, start, self.stride, "%scratch")

    def load(self, width: int) -> list[Value]:
        e, element = self.e, f"i{self.bits}"
        if self.stride:
            self._call_strided("load")
            return [e.slot(0, element)]
        part_width = max(1, width // self.runs)
        invariant = self.place.space == "param"
        parts: list[list[str]] = [[] for _ in range(self.count)]
        for number, (pointer, places) in enumerate(self._stretches()):
            length = max(places) + self.count
            if self._masks_load:
                parts[0].append(_load_masked(e, pointer, element, number * length, length))
                continue
            whole = e.load(element, pointer, length, invariant=invariant).ref if any(places) else ""
            for n, part in enumerate(parts):
                if whole:
                    picks = [place + n for place in places[:: len(places) // part_width]]
                    part.append(shuffle(e.ir, element, length, whole, "poison", picks))
                else:
                    one = e.load(element, e.ir.offset(pointer, n * self.bits // 8), invariant=invariant)
                    part.append(one.widened(part_width).ref)
        refs = [joined(e, element, part[:: max(1, self.runs // width)], part_width) for part in parts]
        return [Value(e.ir, element, ref, Shape(width)) for ref in refs]

    def store(self, values: list[Value]) -> list[Value]:
        e, element = self.e, f"i{self.bits}"
        if self.stride:
            e.fill_slots(*values)
            self._call_strided("store")
            return []
        stretches = self._stretches()
        if not any(stretches[0][1]):
            for n, value in enumerate(values):
                e.store(value.lane(e.first_lane()), e.ir.offset(stretches[0][0], n * self.bits // 8))
            return []
        whole = joined(e, element, [value.flat(LANES).ref for value in values], LANES)
        run = LANES // self.runs
        for first, (pointer, _) in zip(range(0, LANES, run), stretches, strict=True):
            picks = [n * LANES + lane for lane in range(first, first + run) for n in range(self.count)]
            ref = shuffle(e.ir, element, LANES * self.count, whole, "poison", picks)
            kind = vector_type(element, len(picks))
            if self._masks:
                _store_masked(e, f"{kind} {ref}", pointer, element, first, run)
                continue
            if self._blends:
                bits = f"<{', '.join(f'i32 {1 << lane}' for lane in picks)}>"
                own = e.ir.value(f"and {e.mask.widened(run).typed}, {bits}")
                active = e.ir.value(f"icmp ne <{run} x i32> {own}, zeroinitializer")
                old = old_contents(e, element, pointer, run)
                ref = e.ir.value(f"select <{run} x i1> {active}, {kind} {ref}, {old.typed}")
            e.ir.effect(f"store {kind} {ref}, ptr {pointer}, align 1")
        return []


@functools.lru_cache(maxsize=1024)
def _runs(offsets: Pattern, width: int, size: int, count: int, storing: bool) -> int:
    """Into how many runs to divide the lanes, or 0 if no division gives short stretches."""
    if not any(offsets):
        return 0 if storing and width > 1 else width
    if any((offset - offsets[0]) % size for offset in offsets) or max(offsets) - min(offsets) > _LONGEST_SPAN:
        return 0
    divisions = {
        n: [offsets[i : i + LANES // n] for i in range(0, LANES, LANES // n)] for n in (1, 2, 4) if n >= width
    }
    for number, runs in divisions.items():
        steps = [{b - a for a, b in itertools.pairwise(run)} for run in runs]
        if all(step == {size} or (step == {0} and not storing) for step in steps):
            return number
    if storing or count > 1:
        return 0
    return next(
        (n for n, runs in divisions.items() if all(max(r) - min(r) < 2 * len(r) * size for r in runs)), 0
    )


def _even_stride(offsets: Pattern, size: int) -> int:
    """The distance from each lane to the next, or 0 if it varies or does not suit one test."""
    stride, *others = {b - a for a, b in itertools.pairwise(offsets)}
    return 0 if others or stride % size or abs(stride) * LANES > _LONGEST_SPAN else stride


def _borrow_for_idle_runs(e: Emitter, starts: list[Value]) -> list[Value]:
    """A run with no active lane may point anywhere, so it reads where an active run does."""
    if len(starts) == 1:
        return starts
    run = LANES // len(starts)
    active = [(e.mask & (1 << run) - 1 << first).compare("ne", 0) for first in range(0, LANES, run)]
    safe = starts[0]
    for flag, start in zip(active[1:], starts[1:], strict=True):
        safe = flag.select(start, safe)
    return [flag.select(start, safe) for flag, start in zip(active, starts, strict=True)]


def old_contents(e: Emitter, element: str, pointer: str, width: int) -> Value:
    """Volatile, or LLVM would turn the blend into a masked store, which is slow on AMD's processors."""
    ref = e.ir.value(f"load volatile {vector_type(element, width)}, ptr {pointer}, align 1")
    return Value(e.ir, element, ref, Shape(width))


def _flags(e: Emitter, first: int, run: int) -> str:
    """The mask of `run` lanes from `first` on, as an operand."""
    return f"<{run} x i1> " + e.ir.value(f"bitcast {(e.mask >> first).resize(run).typed} to <{run} x i1>")


def _load_masked(e: Emitter, pointer: str, element: str, first: int, run: int) -> str:
    kind, name = vector_type(element, run), f"llvm.masked.load.v{run}{element}.p0"
    return e.ir.call(name, kind, f"ptr {pointer}", _flags(e, first, run), f"{kind} zeroinitializer")


def _store_masked(e: Emitter, typed: str, pointer: str, element: str, first: int, run: int) -> None:
    """Stores what `run` lanes from `first` on hold, if they are active."""
    e.ir.call(f"llvm.masked.store.v{run}{element}.p0", "void", typed, f"ptr {pointer}", _flags(e, first, run))


def _scalars(value: Value) -> list[Value]:
    width, zeros = value.shape.width, value.shape.zeros
    if width == 1:
        return [value]
    return [
        value.emit(f"extractelement {value.typed}, i32 {n}", width=1).knowing(zeros=zeros)
        for n in range(width)
    ]


def joined(e: Emitter, element: str, parts: Sequence[str], width: int) -> str:
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [shuffle(e.ir, element, width, a, b, range(2 * width)) for a, b in pairs]
        width *= 2
    return parts[0]
