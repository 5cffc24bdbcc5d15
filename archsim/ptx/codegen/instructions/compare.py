"""Comparison and selection."""

from archsim.ptx.codegen.comparisons import compare_indices
from archsim.ptx.codegen.emitter import Emitter, Unsupported
from archsim.ptx.codegen.instructions.bits import combine
from archsim.ptx.codegen.instructions.formats import element_of, numbers
from archsim.ptx.codegen.instructions.table import FLOATS, INTEGERS, instruction
from archsim.ptx.codegen.registers import blend
from archsim.ptx.codegen.values import Value
from archsim.ptx.syntax import TYPE_BITS, Instruction

RELATIONS = ("eq", "ne", "lt", "le", "gt", "ge")
_UNSIGNED = {"lo": "ult", "ls": "ule", "hi": "ugt", "hs": "uge"}
_FLOATING = {
    **{name: f"o{name}" for name in RELATIONS},
    **{f"{name}u": f"u{name}" for name in RELATIONS},
    "num": "ord",
    "nan": "uno",
}
_MODIFIERS = " ".join([*_UNSIGNED, *_FLOATING, "and or xor ftz"])
_ONE = {"f16": 0x3C00, "bf16": 0x3F80, "f32": 0x3F800000}


def integer_relation(name: str, signed: bool) -> str:
    if name not in (*RELATIONS, *_UNSIGNED):
        raise Unsupported("it names no comparison of integers")
    return _UNSIGNED.get(name) or (name if name in ("eq", "ne") else ("s" if signed else "u") + name)


def _compare(e: Emitter, i: Instruction) -> list[Value]:
    kind, name = i.types[-1], i.choice(*_UNSIGNED, *_FLOATING)
    if "f" not in kind:
        a, b = e.sources(kind, kind)
        relation = integer_relation(name, kind[0] == "s")
        return [
            compare_indices(relation, a, b) if e.target.tuned and a.bits >= 32 else a.compare(relation, b)
        ]
    left, right = (numbers(e, operand, kind, i.has("ftz")) for operand in i.operands[1:3])
    return [a.compare(_FLOATING[name], b) for a, b in zip(left, right, strict=True)]


def _combined(e: Emitter, i: Instruction, truths: list[Value]) -> list[Value]:
    name = i.choice("and", "or", "xor")
    return [combine(name, truth, e.read(i.operands[3], "pred")) if name else truth for truth in truths]


@instruction("setp", f"{INTEGERS} {FLOATS}", _MODIFIERS)
def set_predicate(e: Emitter, i: Instruction) -> None:
    truths = _compare(e, i)
    if len(truths) == 1 and len(i.writes) + (i.writes[:1] != i.operands[:1]) > 1:
        truths.append(~truths[0])
    e.results(*_combined(e, i, truths))


@instruction("set", f"{INTEGERS} {FLOATS}", _MODIFIERS)
def set_value(e: Emitter, i: Instruction) -> None:
    truths = _combined(e, i, _compare(e, i))
    true = e.constant(_ONE.get(element_of(i.types[0]), -1), TYPE_BITS[i.types[0]] // len(truths))
    e.result(Value.pack([truth.select(true, 0) for truth in truths]))


@instruction("selp", f"{INTEGERS} f32 f64")
def select(e: Emitter, i: Instruction) -> None:
    a, b = (e.raw(operand, i.types[0]) for operand in i.operands[1:3])
    e.result(blend(e.read(i.operands[3], "pred"), a, b))


@instruction("slct", f"{INTEGERS} f32 f64", "ftz")
def select_by_sign(e: Emitter, i: Instruction) -> None:
    a, b, c = e.sources(i.types[0], i.types[0], i.types[1])
    if i.types[1] == "f32":
        c = numbers(e, i.operands[3], "f32", i.has("ftz"))[0]
    e.result(c.compare("oge" if i.types[1] == "f32" else "sge", 0).select(a, b))
