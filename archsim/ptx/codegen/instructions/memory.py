"""Loads, stores, atomics, asynchronous copies and fences."""

from archsim.ptx.codegen import access
from archsim.ptx.codegen.emitter import Emitter, Unsupported, items
from archsim.ptx.codegen.instructions.table import ANY, instruction
from archsim.ptx.codegen.places import Indexing, Place
from archsim.ptx.codegen.values import Value
from archsim.ptx.syntax import TYPE_BITS, Immediate, Instruction, Register

_SPACES = "global const local shared shared::cta param param::entry param::func"
_ORDERS = "weak volatile relaxed acquire release acq_rel sc mmio cta gpu sys"
_HINTS = (
    "ca cg cs lu cv wb wt nc L2::cache_hint L2::64B L2::128B L2::256B L1::no_allocate L1::evict_normal "
    "L1::evict_unchanged L1::evict_first L1::evict_last L2::evict_normal L2::evict_first L2::evict_last "
    "L2::evict_unchanged"
)
_ATOMICS = ("add", "inc", "dec", "min", "max", "and", "or", "xor", "exch", "cas")
_BARRIER_OPERATIONS = ("init", "arrive", "arrive_drop", "test_wait", "parity", "inval")
"""In the runtime's numbering."""


def _shape(i: Instruction) -> tuple[int, int]:
    """The bits of an element and their number. 128 bits move as two halves."""
    bits, count = TYPE_BITS[i.types[0]], i.vector_length
    if bits * count > 128 or count > 4 or bits < 8:
        raise Unsupported
    return (64, 2) if bits == 128 else (bits, count)


@instruction("ld ldu", ANY, f"v2 v4 {_SPACES} {_ORDERS} {_HINTS}")
def load(e: Emitter, i: Instruction) -> None:
    bits, count = _shape(i)
    place = access.resolve(e, i.operands[1], bits * count // 8)
    values = access.load(e, place, bits, count)
    e.observe(place.address, values)
    if i.vector_length == 1:
        return e.result(Value.pack(values), i.types[0][0] == "s")
    for operand, value in zip(items(i.operands[0]), values, strict=True):
        e.write(operand, value, i.types[0][0] == "s")
    return None


@instruction("st", ANY, f"v2 v4 {_SPACES} {_ORDERS} {_HINTS}")
def store(e: Emitter, i: Instruction) -> None:
    bits, count = _shape(i)
    if i.vector_length == 1:
        values = e.read(i.operands[1], i.types[0]).split(count)
    else:
        values = [e.read(item, i.types[0]) for item in items(i.operands[1])]
    if len(values) != count:
        raise Unsupported
    access.store(e, access.resolve(e, i.operands[0], bits * count // 8), values)


@instruction(
    "atom red",
    "b16 b32 b64 u32 u64 s32 s64 f16 f16x2 bf16 bf16x2 f32 f64",
    f"{' '.join(_ATOMICS)} noftz L2::cache_hint global shared shared::cta {_ORDERS}",
)
def atomic(e: Emitter, i: Instruction) -> None:
    name, kind = i.choice(*_ATOMICS), i.types[0]
    address, *rest = i.operands[i.opcode == "atom" :]
    if name in ("and", "or", "xor", "exch", "cas"):
        kind = f"b{TYPE_BITS[kind]}"
    elif not name or kind[0:2] in ("b1", "b3", "b6") or ("f" in kind and name != "add"):
        raise Unsupported
    operands = [e.read(operand, i.types[0]) for operand in rest[: 1 + (name == "cas")]]
    place = access.resolve(e, address, TYPE_BITS[kind] // 8)
    e.fill_slots(*operands, first=1)
    has_result = e.program.is_result_read(e.routine, i)
    service, size = f"atomic_{name}_{kind}", 1
    if name == "add" and kind in ("u32", "s32", "f32") and e.target.tuned and not has_result:
        kind = kind.replace("s", "u")
        if place.space == "shared":
            service = "count_shared" if kind == "u32" and operands[0].width == 1 else f"reduce_shared_{kind}"
        elif place.space == "global" and Indexing.of(e, place.address, 4).is_of_array(4):
            service, size = f"reduce_array_{kind}", 4
    e.service(service, *access.describe(e, place, not has_result, size))
    if has_result:
        old = e.slot(3, operands[0].type)
        e.observe(place.address, [old])
        e.result(old)


@instruction("cp", modifiers=f"async global shared shared::cta {_HINTS}")
def copy_async(e: Emitter, i: Instruction) -> None:
    """The bytes move at once, which is one of the orders that PTX allows."""
    to, source, size, *rest = i.operands
    if not isinstance(size, Immediate) or size.value not in (4, 8, 16):
        raise Unsupported
    wanted = e.constant(int(size.value))
    if len(rest) > i.has("L2::cache_hint"):
        ignores = isinstance(rest[0], Register) and rest[0].bits == 1
        wanted = e.read(rest[0], "pred").select(0, wanted) if ignores else e.read(rest[0], "u32")
    places = (
        access.resolve(e, to, 1, "shared", record=False),
        access.resolve(e, source, 1, "global", record=False),
    )
    e.fill_slots(*(place.address.resize(64) for place in places), wanted)
    e.service("copy_async", "%warp", e.mask, int(size.value), "%scratch")


def _memory_barrier(e: Emitter, place: Place, operation: str, operand: Value) -> Value:
    e.fill_slots(operand.resize(64), first=1)
    e.service("memory_barrier", *access.describe(e, place, _BARRIER_OPERATIONS.index(operation)))
    return e.slot(1, "i64")


@instruction(
    "mbarrier", "b64", f"{' '.join(_BARRIER_OPERATIONS)} try_wait noComplete shared shared::cta {_ORDERS}"
)
def memory_barrier(e: Emitter, i: Instruction) -> None:
    operation = "parity" if i.has("parity") else i.choice(*_BARRIER_OPERATIONS) or "test_wait"
    address, *rest = i.operands[operation not in ("init", "inval") :]
    operand = e.read(rest[0], "b64" if operation == "test_wait" else "u32") if rest else e.constant(1)
    place = access.resolve(e, address, 8)
    answer = _memory_barrier(e, place, operation, operand)
    if operation in ("test_wait", "parity"):
        e.observe(place.address, [answer])
        e.result(answer.compare("ne", 0))
    elif operation.startswith("arrive"):
        e.result(answer)


@instruction("mbarrier", "b64", "pending_count")
def pending_count(e: Emitter, i: Instruction) -> None:
    e.result((e.sources()[0] >> 21).resize(32) & (1 << 21) - 1)


@instruction("cp", "b64", "async mbarrier arrive noinc shared shared::cta")
def arrive_after_copies(e: Emitter, i: Instruction) -> None:
    """Without `.noinc` the arrival is paid for by raising the count first, so nothing changes."""
    if i.has("noinc"):
        _memory_barrier(e, access.resolve(e, i.operands[0], 8, record=False), "arrive", e.constant(1))


@instruction("membar fence", modifiers=f"gl proxy alias {_ORDERS}")
def fence(e: Emitter, i: Instruction) -> None:
    """A block runs on one host thread, so only wider fences need anything of the host."""
    if not i.has("cta"):
        e.ir.effect("fence seq_cst")


@instruction("createpolicy", "b64", f"fractional range cvt global L2 {_HINTS}")
def create_cache_policy(e: Emitter, i: Instruction) -> None:
    e.result(e.constant(0, 64))


@instruction("cp", modifiers="async commit_group wait_group wait_all")
@instruction("prefetch prefetchu applypriority discard", modifiers=f"global local L1 L2 {_HINTS}")
def affects_only_time(e: Emitter, i: Instruction) -> None:
    pass
