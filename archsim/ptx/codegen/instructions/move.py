"""Moves, special registers and address spaces."""

from collections.abc import Callable

from archsim.ptx.codegen import polling
from archsim.ptx.codegen.emitter import Emitter, Unsupported, items
from archsim.ptx.codegen.instructions.table import ANY, instruction
from archsim.ptx.codegen.places import WINDOW_BYTES, WINDOWS
from archsim.ptx.codegen.shape import LANES
from archsim.ptx.codegen.values import Value
from archsim.ptx.program import RESERVED_SHARED_BYTES
from archsim.ptx.syntax import Instruction, Special

_SPACES = "global const shared shared::cta local param param::entry"


def _place(e: Emitter, index: int) -> Value:
    return e.load("i32", e.pointer("place", 4 * index), align=4, invariant=True)


def _lane_mask(lanes: Callable[[int], int]) -> Callable[[Emitter], Value]:
    return lambda e: Value.lanes(e.ir, 32, [lanes(1 << lane) for lane in range(LANES)])


def _time(service: str, shift: int = 0) -> Callable[[Emitter], Value]:
    def read(e: Emitter) -> Value:
        return e.service(service, "%warp", polling.is_delay(e.routine, e.instruction), result="i64") >> shift

    return read


_PER_AXIS: dict[str, Callable[[Emitter, int], Value]] = {
    "%tid": lambda e, axis: e.target.layout.thread_index(e, axis),
    "%ntid": lambda e, axis: e.target.layout.block_size(e, axis),
    "%ctaid": lambda e, axis: _place(e, axis).knowing(bounds=e.target.layout.place_bounds(axis)),
    "%nctaid": lambda e, axis: e.target.layout.grid_size(e, axis),
}
_SPECIALS: dict[str, Callable[[Emitter], Value]] = {
    "%laneid": lambda e: e.lane_numbers(),
    "%warpid": lambda e: e.field("warp_index"),
    "%nwarpid": lambda e: e.constant(64),
    "%smid": lambda e: _place(e, 3),
    "%nsmid": lambda e: e.field("sm_count"),
    "%gridid": lambda e: e.field("grid_id", bits=64),
    "%lanemask_eq": _lane_mask(lambda bit: bit),
    "%lanemask_lt": _lane_mask(lambda bit: bit - 1),
    "%lanemask_le": _lane_mask(lambda bit: 2 * bit - 1),
    "%lanemask_gt": _lane_mask(lambda bit: -2 * bit),
    "%lanemask_ge": _lane_mask(lambda bit: -bit),
    **dict.fromkeys(("%clock", "%clock64"), _time("read_cycles")),
    **dict.fromkeys(("%globaltimer", "%globaltimer_lo"), _time("read_nanoseconds")),
    "%clock_hi": _time("read_cycles", 32),
    "%globaltimer_hi": _time("read_nanoseconds", 32),
    "%dynamic_smem_size": lambda e: e.field("dynamic_shared_bytes"),
    "%total_smem_size": lambda e: e.field("dynamic_shared_bytes") + e.program.static_shared_bytes,
    "%reserved_smem_offset_begin": lambda e: e.constant(0),
    "%reserved_smem_offset_0": lambda e: e.constant(0),
    "%reserved_smem_offset_1": lambda e: e.constant(RESERVED_SHARED_BYTES // 4),
    "%reserved_smem_offset_end": lambda e: e.constant(RESERVED_SHARED_BYTES),
    "%reserved_smem_offset_cap": lambda e: e.constant(RESERVED_SHARED_BYTES),
    # The driver leaves a cooperative launch's workspace in these two.
    **{f"%envreg{n}": lambda e: e.constant(0) for n in range(32)},
    "%envreg1": lambda e: e.field("workspace", 1),
    "%envreg2": lambda e: e.field("workspace"),
}


def special(e: Emitter, name: str) -> Value:
    stem, _, axis = name.partition(".")
    if stem in _PER_AXIS and axis in ("x", "y", "z"):
        return _PER_AXIS[stem](e, "xyz".index(axis))
    if name not in _SPECIALS:
        raise Unsupported(f"it reads `{name}`")
    return _SPECIALS[name](e)


@instruction("mov", ANY, "v2 v4")
def move(e: Emitter, i: Instruction) -> None:
    source = i.operands[1]
    if isinstance(source, Special):
        e.result(special(e, source.name))
    elif i.vector_length > 1:
        e.results(*[e.raw(item, i.types[0]) for item in items(source)])
    else:
        e.result(e.raw(source, i.types[0]))


@instruction("cvta", "u32 u64", f"to {_SPACES}")
def convert_address(e: Emitter, i: Instruction) -> None:
    (address,) = e.sources()
    space = "local" if i.space == "param" and not e.routine.function.is_kernel else i.space
    if space not in WINDOWS:
        e.result(address)
    elif i.has("to"):
        e.result((address - WINDOWS[space]).knowing(space=""))
    else:
        e.result((address + WINDOWS[space]).knowing(space=space))


@instruction("isspacep", modifiers=_SPACES)
def test_space(e: Emitter, i: Instruction) -> None:
    address = e.read(i.operands[1], "u64")
    if i.space in WINDOWS:
        return e.result((address - WINDOWS[i.space]).compare("ult", WINDOW_BYTES))
    constant = e.constant(0, 1)
    for (_, variable), index in e.program.image.device_variables.items():
        if variable.space == "const":
            constant |= (address - e.load("i64", e.pointer("symbols", 8 * index))).compare(
                "ult", variable.size
            )
    windowed = (address - WINDOWS["shared"]).compare("ult", 2 * WINDOW_BYTES)
    return e.result(constant if i.space == "const" else ~(constant | windowed))
