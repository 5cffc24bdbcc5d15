"""Loads and stores. Where a warp's addresses are known to be equal or contiguous, one scalar test guards
plain vector instructions; everything else, faults included, goes to the runtime, lane by lane."""

from __future__ import annotations

from archsim.ptx.codegen.emitter import Emitter, Unsupported
from archsim.ptx.codegen.gathers import Gather, GlobalGather
from archsim.ptx.codegen.places import SPACE_CODES, WINDOWS, Indexing, Place, fits
from archsim.ptx.codegen.shape import LANES, Shape
from archsim.ptx.codegen.shared import SharedAccess
from archsim.ptx.codegen.stretches import Stretches, joined, old_contents
from archsim.ptx.codegen.strided import Strided
from archsim.ptx.codegen.values import Value
from archsim.ptx.codegen.warp import SLOT_BYTES
from archsim.ptx.syntax import Address, Operand, Register, Symbol

_PURPOSES = {"ld": 1, "ldu": 1, "st": 2}
"""Of a recorded access, as the runtime numbers them. Any other counts as an update."""


def resolve(e: Emitter, operand: Operand, size: int, space: str = "", record: bool = True) -> Place:
    """Where an address operand points. In a traced kernel, this also records the access."""
    if not isinstance(operand, Address):
        raise Unsupported("an address is not in brackets")
    named = space = space or e.instruction.space
    trusted, base = False, None
    if isinstance(operand.base, Symbol):
        space, address = e.symbol(operand.base.name)
        inside = 0 <= operand.offset <= e.routine.size_of(operand.base.name) - size
        trusted = inside and named == "param" and space in ("param", "local") and operand.offset % size == 0
        address += WINDOWS.get(space, 0) if named == "generic" else 0
    elif isinstance(operand.base, Register):
        address, base = e.read(operand.base, f"b{operand.base.bits}"), operand.base
    else:
        address = e.constant(0, 64)
    if space == "const" and address.bits == 32:
        raise Unsupported("32-bit addresses of constant memory are not supported")
    space = "global" if space == "const" else address.shape.space or space if space == "generic" else space
    if space == "param" and named == "param" and not e.routine.function.is_kernel:
        space = "local"
    address += operand.offset
    place = Place(space, address.resize(32 if space in WINDOWS else 64), trusted, base)
    if record and e.target.traced and named != "param":
        recorded = Place("generic", address.resize(64)) if named == "generic" else place
        e.service("record", *describe(e, recorded, _PURPOSES.get(e.instruction.opcode, 0)))
    return place


def _call_runtime(
    e: Emitter, name: str, place: Place, bits: int, count: int, detail: Value | int = 0
) -> None:
    """The commonest forms have services of their own, which tell no probe."""
    indexing, suffix = Indexing.of(e, place.address, bits // 8), ""
    if count == 1 and e.target.tuned:
        is_array = place.space == "global" and indexing.is_of_array(bits // 8)
        suffix = "_array" if is_array else "_shared" if place.space == "shared" else ""
        if is_array and name == "load" and not e.program.warp_order_matters:
            suffix = "_giving_way"
    e.service(f"{name}_{bits}x{count}{suffix}", *_arguments(e, place, indexing, detail))


def describe(e: Emitter, place: Place, detail: int = 0, size: int = 1) -> list[Value | int | str]:
    """Puts the lanes' indices in slot 0, and returns the arguments that tell the runtime the rest.

    The indices count elements of `size` bytes, where they can.
    """
    return _arguments(e, place, Indexing.of(e, place.address, size), detail)


def _arguments(e: Emitter, place: Place, indexing: Indexing, detail: Value | int) -> list[Value | int | str]:
    base, scale, index, kind = indexing
    e.fill_slots(index)
    form = e.constant(SPACE_CODES[place.space] | kind << 4) | detail << 8
    return ["%warp", form, e.mask, base, e.constant(scale, 64), "%scratch"]


def load(e: Emitter, place: Place, bits: int, count: int) -> list[Value]:
    """`count` consecutive elements for each lane."""
    values, premises = _load(e, place, bits, count), e.target.layout.premises
    if not (premises and place.space == "param" and place.trusted and place.address.known is not None):
        return values
    for n, value in enumerate(values):
        offset = place.address.known + n * bits // 8
        if (known := premises.constant(offset, bits)) is not None:
            values[n] = value.like(known)
        else:
            reach = (0, 0) if bits == 64 and premises.is_pointer(offset) else None
            values[n] = value.knowing(zeros=premises.zeros(offset, bits), reach=reach)
    return values


def _load(e: Emitter, place: Place, bits: int, count: int) -> list[Value]:
    element = f"i{bits}"
    per_lane = place.space == "local" or (place.space == "generic" and e.program.shares_local_addresses)
    width = LANES if per_lane else place.address.width

    def slow() -> list[Value]:
        e.scratch(SLOT_BYTES, count * SLOT_BYTES)
        _call_runtime(e, "load", place, bits, count)
        if width == LANES:
            return [e.slot(1 + n, element) for n in range(count)]
        return [_one_per_run(e, (1 + n) * SLOT_BYTES, element, width) for n in range(count)]

    if guess := _guess(e, place, bits, count, storing=False):
        is_right, likely = guess
        return e.either(is_right, lambda: [each.flat(LANES) for each in load(e, likely, bits, count)], slow)
    if place.space == "local" and place.address.width == 1:
        return e.either(fits(e, place, bits // 8 * count), lambda: _load_local(e, place, bits, count), slow)
    if place.space == "shared" and (shared := SharedAccess.of(e, place.address, bits, count)):
        return shared.load()
    plan = Stretches.of(e, place, bits, count, storing=False)
    if plan:
        return e.either(plan.usable(), lambda: plan.load(width), slow)
    scattered = _scattered(e, place, bits, count, storing=False)
    return e.either(scattered.usable(), scattered.load, slow) if scattered else slow()


def store(e: Emitter, place: Place, values: list[Value]) -> None:
    bits, count = values[0].bits, len(values)

    def slow(checked_rows: Value | int = 0) -> list[Value]:
        e.fill_slots(*values, first=1)
        _call_runtime(e, "store", place, bits, count, checked_rows)
        return []

    if guess := _guess(e, place, bits, count, storing=True):
        is_right, likely = guess

        def fast() -> list[Value]:
            store(e, likely, values)
            return []

        e.either(is_right, fast, slow)
    elif place.space == "local" and place.address.width == 1:
        e.either(fits(e, place, bits // 8 * count), lambda: _store_local(e, place, values), slow)
    elif e.target.traced and place.space not in WINDOWS:
        slow()  # the runtime may have to postpone it
    elif place.space == "shared" and (shared := SharedAccess.of(e, place.address, bits, count)):
        shared.store(values)
    elif plan := Stretches.of(e, place, bits, count, storing=True):
        usable = plan.usable()
        e.either(
            usable & plan.suits_mask(),
            lambda: plan.store(values),
            lambda: slow(usable.resize(32) if plan.has_global_rows else 0),
        )
    elif scattered := _scattered(e, place, bits, count, storing=True):
        e.either(scattered.usable(), lambda: scattered.store(values[0]), slow)
    else:
        slow()


def _guess(e: Emitter, place: Place, bits: int, count: int, storing: bool) -> tuple[Value, Place] | None:
    """Whether the active lanes are at a likely place, and that place, if an access to it would be inline."""
    if not place.base or place.space not in ("global", "shared"):
        return None
    if not (likely := e.guesses.address(place.base, place.address, e.lanes.possible)):
        return None
    place = Place(place.space, likely.value)
    if storing and likely.value.width < LANES:
        return None  # the runtime keeps the last lane's value, where inline code keeps the first's
    if place.space == "shared":
        shared = SharedAccess.of(e, likely.value, bits, count)
        is_inline = shared is not None and all(piece.window for piece in shared.pieces if piece.used)
    else:
        plan = Stretches.of(e, place, bits, count, storing)
        is_inline = plan is not None and not plan.stride
    return ((likely.strays & e.mask).compare("eq", 0), place) if is_inline else None


def _scattered(e: Emitter, place: Place, bits: int, count: int, storing: bool) -> Gather | Strided | None:
    if count == 1 and place.space == "shared":
        return Gather.of(e, place.address, bits) or Strided.of(e, place.address, bits)
    if count == 1 and place.space in ("global", "generic") and not storing:
        return GlobalGather.of(e, place.address, bits)
    return None


def _one_per_run(e: Emitter, offset: int, element: str, width: int) -> Value:
    """From lanes in scratch memory, one active lane's value for each run of lanes."""
    run, size = LANES // width, int(element[1:]) // 8
    picked = []
    for first in range(0, LANES, run):
        lane = (e.mask >> first | 1 << run - 1).intrinsic("cttz", flag=True) + first
        picked.append(e.load(element, e.ir.offset(e.scratch(offset), (lane * size).resize(64).ref)).ref)
    return Value(e.ir, element, joined(e, element, picked, 1), Shape(width))


def _local_words(e: Emitter, place: Place, size: int) -> list[str]:
    first = e.pointer("local", (place.address & -4) * LANES)
    return [e.ir.offset(first, word * 4 * LANES) for word in range(max(1, size // 4))]


def _load_local(e: Emitter, place: Place, bits: int, count: int) -> list[Value]:
    words = [e.load("i32", pointer, LANES, 32) for pointer in _local_words(e, place, bits // 8 * count)]
    if bits == 64:
        return [Value.pack(words[n : n + 2]).flat() for n in range(0, len(words), 2)]
    if bits * count < 32:
        words[0] >>= (place.address & 3) * 8
    return [part for word in words for part in word.split(32 // bits)][:count]


def _store_local(e: Emitter, place: Place, values: list[Value]) -> list[Value]:
    bits, size = values[0].bits, values[0].bits // 8 * len(values)
    if bits == 64:
        words = [half for value in values for half in value.split(2)]
    else:
        words = [Value.pack(values[n : n + 32 // bits]) for n in range(0, len(values), 32 // bits)]
    flags = e.mask.lane_flags()
    for word, pointer in zip(words, _local_words(e, place, size), strict=True):
        old = old_contents(e, "i32", pointer, LANES)
        if size < 4:
            shift = (place.address & 3) * 8
            word = old & ~(e.constant((1 << 8 * size) - 1) << shift) | word.resize(32) << shift
        e.store(flags.select(word, old), pointer, 32)
    return []
