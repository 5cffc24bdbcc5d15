"""Calls, barriers, the stack, and instructions that end or pause a thread. Branches are the routine's."""

from archsim.ptx.codegen import access, barriers
from archsim.ptx.codegen.emitter import Emitter, Unsupported, items
from archsim.ptx.codegen.instructions.table import instruction
from archsim.ptx.codegen.places import Place
from archsim.ptx.codegen.values import Value
from archsim.ptx.codegen.warp import INVALID_PC, STACK_OVERFLOW, TRAP
from archsim.ptx.syntax import Instruction, Operand, Symbol

# The bits of each argument of the driver's own functions, and of the result.
_SYSTEM_CALLS = {
    "vprintf": ((64, 64), 32),
    "malloc": ((64,), 64),
    "free": ((64,), 0),
    "__assertfail": ((64, 64, 32, 64), 0),
}


@instruction("bra brx ret exit", modifiers="uni idx")
@instruction("pmevent", modifiers="mask")
def left_to_control_flow(e: Emitter, i: Instruction) -> None:
    pass


@instruction("griddepcontrol", modifiers="wait launch_dependents")
def order_grids(e: Emitter, i: Instruction) -> None:
    """A launch never starts before those that it depends on have finished."""


@instruction("trap brkpt")
def trap(e: Emitter, i: Instruction) -> None:
    e.fail(TRAP, f"executed `{i.opcode}` at PTX line {i.line}")


@instruction("nanosleep", "u32")
def sleep(e: Emitter, i: Instruction) -> None:
    e.service("sleep", "%warp", e.read(i.operands[0], "u32").lane(e.first_lane()))


@instruction("bar barrier", modifiers="cta sync arrive aligned")
@instruction("bar barrier", "u32 pred", "cta red popc and or aligned")
def barrier(e: Emitter, i: Instruction) -> None:
    reduces = i.has("red")
    operands = i.operands[1:-1] if reduces else i.operands
    number, threads = [*(e.read(operand, "u32").lane(e.first_lane()) for operand in operands), e.constant(0)][
        :2
    ]
    if number.known == threads.known == 0 and not (reduces or i.has("arrive") or e.target.traced):
        barriers.synchronise_block(e)
        e.after_possible_fork()
        return
    votes = e.read(i.operands[-1], "pred") if reduces else e.constant(0, 1)
    votes = (~votes if i.has("and") else votes).ballot()
    count = e.service(
        "barrier", "%warp", e.mask, number, threads, votes, int(not i.has("arrive")), result="i32"
    )
    e.after_possible_fork()
    if reduces:
        e.result(count if i.has("popc") else count.compare("eq" if i.has("and") else "ne", 0))


def _place(e: Emitter, operand: Operand) -> Value:
    space, address = e.symbol(operand.name) if isinstance(operand, Symbol) else ("", e.mask)
    if space != "local":
        raise Unsupported("an argument is not a call's own parameter")
    return address.resize(32)


@instruction("call", modifiers="uni")
def call(e: Emitter, i: Instruction) -> None:
    results, target, arguments = i.operands
    places = [_place(e, item) for item in (*items(results), *items(arguments))]
    callees = [e.program.routines[function] for function in e.routine.callees[i]]
    if isinstance(target, Symbol) and not callees:
        return _system_call(e, target.name, places, len(items(results)))
    if isinstance(target, Symbol):
        e.call_routine(callees[0], e.mask, places)
        return e.after_possible_fork()
    # Each trip calls the first remaining lane's target, for all the lanes that share it.
    ir, addresses = e.ir, e.read(target, "u64")
    before, head, wild, tail, done = ir.block, *(ir.new_label() for _ in range(4))
    ir.jump(head)
    ir.place(head)
    remaining = e.mask.emit(f"phi i32 [{e.mask.ref}, %{before}], [%{tail}.rest, %{tail}]")
    address = addresses.lane(remaining.intrinsic("cttz", flag=True))
    lanes = remaining & addresses.compare("eq", address).ballot()
    labels = {callee: ir.new_label() for callee in callees}
    table = e.program.image.function_addresses
    cases = " ".join(f"i64 {table[callee.function]}, label %{label}" for callee, label in labels.items())
    ir.effect(f"switch {address.typed}, label %{wild} [{cases}]")
    for callee, label in labels.items():
        ir.place(label)
        e.call_routine(callee, lanes, places)
        ir.jump(tail)
    ir.place(wild)
    e.fail(INVALID_PC, "called a pointer that is no function of the right type", lanes)
    ir.jump(tail)
    ir.place(tail)
    rest = remaining & ~lanes & e.field("owned")
    ir.effect(f"%{tail}.rest = add {rest.typed}, 0")
    ir.branch(rest.compare("ne", 0).ref, head, done)
    ir.place(done)
    return e.after_possible_fork()


def _system_call(e: Emitter, name: str, places: list[Value], results: int) -> None:
    if name not in _SYSTEM_CALLS:
        device_side = name.lstrip("_").startswith("cuda")
        reason = (
            "kernels cannot launch kernels or call the runtime"
            if device_side
            else "the PTX defines no such function"
        )
        raise Unsupported(f"it calls `{name}`, and {reason}")
    argument_bits, result_bits = _SYSTEM_CALLS[name]
    slots = [Place("local", place) for place in places]
    e.fill_slots(
        *[access.load(e, slots[results + n], bits, 1)[0].resize(64) for n, bits in enumerate(argument_bits)]
    )
    e.service(name, "%warp", e.mask, "%scratch")
    if results and result_bits:
        access.store(e, slots[0], [e.slot(0, "i64").resize(result_bits)])


@instruction("alloca", "u32 u64", "local")
def allocate_on_stack(e: Emitter, i: Instruction) -> None:
    """Every lane gets as much as the one that asks for most, so that the stack stays uniform."""
    size, *alignment = e.sources()
    align = max(16, alignment[0].known or 0) if alignment else 16
    sizes = e.mask.lane_flags().select(size.resize(64).minimum(1 << 32), 0)
    most = size.emit(
        f"add i64 0, {e.ir.call('llvm.vector.reduce.umax.v32i64', 'i64', sizes.typed)}", "i64", 1
    )
    start = e.load("i32", "%top", align=4).resize(64) + (align - 1) & -align
    end = start + most + 15 & -16
    room = end.compare("ule", e.field("local_bytes").resize(64))
    e.unless(room, lambda: e.fail(STACK_OVERFLOW, "alloca overflowed the stack"))
    e.store(end.resize(32), "%top", 4)
    e.result(start)


@instruction("stacksave", "u32 u64")
def save_stack(e: Emitter, i: Instruction) -> None:
    e.result(e.load("i32", "%top", align=4))


@instruction("stackrestore", "u32 u64")
def restore_stack(e: Emitter, i: Instruction) -> None:
    top = e.read(i.operands[0], "u32").lane(e.first_lane())
    e.store(top.minimum(e.field("local_bytes")) & -16, "%top", 4)
