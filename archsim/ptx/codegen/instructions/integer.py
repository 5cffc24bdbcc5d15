"""Integer arithmetic."""

from archsim.ptx.codegen.emitter import Emitter
from archsim.ptx.codegen.instructions.table import INTEGERS, instruction
from archsim.ptx.codegen.shape import LANES
from archsim.ptx.codegen.values import Value
from archsim.ptx.syntax import CARRY, Instruction

_JUST_OVER_ONE = 1 + 2**-40
"""It outweighs a reciprocal's rounding, yet takes no 32-bit quotient up to the next whole number."""


def is_signed(i: Instruction) -> bool:
    return i.types[-1][0] == "s"


def _add(e: Emitter, i: Instruction, a: Value, b: Value, subtracts: bool = False) -> None:
    """Finishes an addition, with its carries or saturation."""
    if i.has("sat"):
        return e.result(a.intrinsic("ssub.sat" if subtracts else "sadd.sat", b))
    total = partial = a - b if subtracts else a + b
    if i.opcode in ("addc", "subc", "madc"):
        carry = e.read(CARRY, "pred").resize(a.bits)
        total = partial - carry if subtracts else partial + carry
    e.result(total)
    if i.has("cc"):
        borrow = a.compare("ult", b) | partial.compare("ult", total) if subtracts else None
        e.write(CARRY, borrow or partial.compare("ult", a) | total.compare("ult", partial))
    return None


@instruction("add sub addc subc", INTEGERS, "sat cc")
def add(e: Emitter, i: Instruction) -> None:
    a, b = e.sources()
    _add(e, i, a, b, subtracts=i.opcode.startswith("sub"))


def _product(e: Emitter, i: Instruction) -> Value:
    kind, signed = i.types[-1], is_signed(i)
    a, b = e.sources(kind, kind)
    if i.opcode.endswith("24"):
        a, b = ((x << 8).shift_right(8, signed) for x in (a, b))
    if not i.choice("hi", "wide"):
        return a * b
    if a.bits == 64 and LANES in (a.width, b.width):
        return e.by_lanes(f"multiply_high_{kind}", [], [a, b], "i64")
    wide = a.resize(2 * a.bits, signed) * b.resize(2 * a.bits, signed)
    return wide if i.has("wide") else (wide >> (16 if i.opcode.endswith("24") else a.bits)).resize(a.bits)


@instruction("mul mul24", INTEGERS, "lo hi wide")
def multiply(e: Emitter, i: Instruction) -> None:
    e.result(_product(e, i))


@instruction("mad madc mad24", INTEGERS, "lo hi wide sat cc")
def multiply_add(e: Emitter, i: Instruction) -> None:
    product = _product(e, i)
    _add(e, i, product, e.read(i.operands[3], f"b{product.bits}"))


def _quotient(e: Emitter, a: Value, b: Value, signed: bool) -> Value:
    """Dividing by zero gives all ones, as hardware does."""
    if a.bits == 64 and LANES in (a.width, b.width):
        return e.by_lanes("divide_s64" if signed else "divide_u64", [], [a, b], "i64")
    name = "sdiv" if signed else "udiv"
    if b.known is not None and b.known not in (0, (1 << a.bits) - 1):
        if not signed and b.known.bit_count() == 1:
            return a >> b.shape.zeros
        return a.plain(name, b)
    by_zero, negates = b.compare("eq", 0), b.compare("eq", -1) if signed else e.constant(0, 1)
    divisor = (by_zero | negates).select(1, b)
    if LANES in (a.width, b.width):
        # A double holds the quotient of 32-bit integers closely enough to truncate.
        widen, narrow = ("sitofp", "fptosi") if signed else ("uitofp", "fptoui")
        top, bottom = a.cast(widen, "double"), divisor.cast(widen, "double")
        ratio = top * (bottom.like(_JUST_OVER_ONE) / bottom) if bottom.width < LANES else top / bottom
        quotient = ratio.cast(narrow, a.type)
    else:
        quotient = a.plain(name, divisor)
    return by_zero.select(-1, negates.select(-a, quotient))


@instruction("div rem", INTEGERS)
def divide(e: Emitter, i: Instruction) -> None:
    a, b = e.sources()
    is_natural = e.target.tuned and all(each.bounds and each.bounds[0] >= 0 for each in (a, b))
    quotient = _quotient(e, a, b, is_signed(i) and not is_natural)
    e.result(quotient if i.opcode == "div" else a - quotient * b)


@instruction("abs", INTEGERS)
def absolute(e: Emitter, i: Instruction) -> None:
    e.result(e.sources()[0].intrinsic("abs", flag=True))


@instruction("neg", INTEGERS)
def negate(e: Emitter, i: Instruction) -> None:
    e.result(-e.sources()[0])


@instruction("min max", INTEGERS)
def extreme(e: Emitter, i: Instruction) -> None:
    a, b = e.sources()
    e.result(a.minimum(b, is_signed(i)) if i.opcode == "min" else a.maximum(b, is_signed(i)))


@instruction("add", "s16x2 u16x2")
@instruction("min max", "s16x2 u16x2")
@instruction("min.relu max.relu", "s16x2 s32")
def packed_or_clamped(e: Emitter, i: Instruction) -> None:
    parts, results = 2 if i.types[0].endswith("x2") else 1, []
    for a, b in zip(*(source.split(parts) for source in e.sources("b32", "b32")), strict=True):
        if i.opcode == "add":
            results.append(a + b)
        else:
            chosen = a.minimum(b, is_signed(i)) if i.opcode == "min" else a.maximum(b, is_signed(i))
            results.append(chosen.maximum(chosen.like(0), True) if i.has("relu") else chosen)
    e.result(Value.pack(results))


@instruction("sad", INTEGERS)
def sum_of_absolute_difference(e: Emitter, i: Instruction) -> None:
    a, b, c = e.sources()
    e.result(a.maximum(b, is_signed(i)) - a.minimum(b, is_signed(i)) + c)


def field(value: Value, position: int, bits: int, signed: bool) -> Value:
    """Some bits of a value, extended to its whole width."""
    return (value << value.bits - position - bits).shift_right(value.bits - bits, signed)


@instruction("dp4a dp2a", "s32 u32", "lo hi")
def dot_product(e: Emitter, i: Instruction) -> None:
    a, b, total = e.sources()
    terms = int(i.opcode[2])
    for n in range(terms):
        left = field(a, n * 32 // terms, 32 // terms, i.types[0] == "s32")
        total += left * field(b, 8 * n + 16 * i.has("hi"), 8, i.types[1] == "s32")
    e.result(total)
