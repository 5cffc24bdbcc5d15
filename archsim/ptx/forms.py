"""What an instruction must have before any analysis looks at it. Bad ones raise `ValueError`.

It asks only for what every version of PTX has, so that a newer form is refused when a warp reaches it, and
not before.
"""

import functools
import re

from archsim.ptx import custom, effects
from archsim.ptx.syntax import Address, Immediate, Instruction, Operand, Register, Sink, Symbol, Vector

_LETTERS = {Register: "r", Sink: "r", Symbol: "s", Address: "a"}
_RESULT = "[r{|]"
# Each has a pattern for the letters of its first operands, and says what that stands for.
_FORMS = {
    "ld ldu ldmatrix": (f"{_RESULT}a", "a result and an address"),
    "st red stmatrix": ("a.", "an address and a value"),
    "atom": (f"{_RESULT}a.", "a result, an address and a value"),
    "mbarrier tex tld4 suld sust wmma": (".", "operands"),
    "bra": ("s$", "a label"),
    "brx": ("[ri]s$", "an index and a table of labels"),
    "call": (r"\([rs]\($", "a function or a register to call"),
    "mov cvt cvta neg abs not": (f"{_RESULT}.", "a result and an operand"),
    "min max setp": (f"{_RESULT}..", "a result and two operands"),
    "add sub mul mul24 div rem and or xor shl shr": (f"{_RESULT}..$", "a result and two operands"),
    "mad mad24 fma selp": (f"{_RESULT}...$", "a result and three operands"),
    custom.OPCODE: (r"\{\{$", "its results and its operands, each in braces"),
}
_FORM_OF = {opcode: form for opcodes, form in _FORMS.items() for opcode in opcodes.split()}
_TYPED = frozenset({"ld", "ldu", "atom", "red", "wmma"})
_MOST_SIDES = {"wmma": (32, 32, 128), "mma": (16, 8, 256)}
_MOST_LANE_BYTES = 32


def check_form(instruction: Instruction) -> None:
    letters = "".join([_LETTERS.get(type(each)) or _letter(each) for each in instruction.operands])
    if lack := _lack(instruction.opcode, instruction.modifiers, letters):
        raise ValueError(f"`{instruction.name[:60]}` needs {lack}")
    if instruction.opcode == "cp" and any(
        each.size not in (4, 8, 16) for each in effects.accesses(instruction)
    ):
        raise ValueError(f"`{instruction.name[:60]}` copies 4, 8 or 16 bytes")
    if instruction.has("wait_group") and any(
        isinstance(each, Immediate) and each.value < 0 for each in instruction.operands
    ):
        raise ValueError(f"`{instruction.name[:60]}` needs a number of groups that is not negative")


def _letter(operand: Operand) -> str:
    if isinstance(operand, Vector):
        return operand.bracket
    is_integer = isinstance(operand, Immediate) and isinstance(operand.value, int)
    return "i" if is_integer else "?"


@functools.lru_cache(maxsize=4096)
def _lack(opcode: str, modifiers: tuple[str, ...], letters: str) -> str:
    bare = Instruction(opcode, modifiers, ())
    pattern, needs = _FORM_OF.get(opcode, ("", ""))
    if opcode == "cp" and bare.choice("ca", "cg"):
        pattern, needs = "aai", "two addresses and a size"
    elif opcode == "cp" and bare.has("wait_group"):
        pattern, needs = "i", "a number of groups"
    if not re.match(pattern, letters):
        return needs
    if opcode in _TYPED and not bare.types:
        return "a type"
    if opcode in _MOST_SIDES and any(map(int.__gt__, effects.matrix_shape(bare), _MOST_SIDES[opcode])):
        return "a smaller shape"
    if any(each.size > _MOST_LANE_BYTES for each in effects.accesses(bare)):
        return f"a vector of at most {_MOST_LANE_BYTES} bytes"
    if opcode == custom.OPCODE and not re.fullmatch(r"custom\.(lane|warp)::\w+", bare.name, re.ASCII):
        return "the form `custom.lane::NAME` or `custom.warp::NAME`"
    return ""
