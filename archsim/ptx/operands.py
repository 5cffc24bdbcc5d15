"""Reads operands and constant expressions. Bad text raises `ValueError`."""

import operator
import re
from collections.abc import Callable

from archsim.ptx.syntax import Address, Immediate, Operand, Register, Sink, Symbol, Vector

MAX_NESTING = 32
_TOKEN = re.compile(
    r"0[xX][0-9a-fA-F]+U?|0[fFdD][0-9a-fA-F]{8,16}|0[bB][01]+U?|\d+\.\d*(?:[eE][-+]?\d+)?|\.\d+"
    r"|\d+[eE][-+]?\d+|\d+U?|[\w$%]+(?:\.\w+)?|<<|>>|\S"
)
_CLOSERS = {"{": "}", "(": ")", "[": "]"}
_BINARY: dict[str, tuple[int, Callable[[int, int], int]]] = {
    "|": (1, operator.or_),
    "^": (2, operator.xor),
    "&": (3, operator.and_),
    "<<": (4, lambda a, b: a << (b & 63)),
    ">>": (4, lambda a, b: a >> (b & 63)),
    "+": (5, operator.add),
    "-": (5, operator.sub),
    "*": (6, operator.mul),
    "/": (6, lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0),
}


def integer_value(text: str) -> int:
    text = text.rstrip("U")
    value = int(text, 8) if len(text) > 1 and text[0] == "0" and text.isdigit() else int(text, 0)
    if value.bit_length() > 64:
        raise ValueError(f"the constant `{text[:40]}` has more than 64 bits")
    return value


def literal(text: str) -> Immediate:
    prefix = text[:2].lower()
    if prefix in ("0f", "0d"):
        bits = 32 if prefix == "0f" else 64
        if len(text) != 2 + bits // 4:
            raise ValueError(f"`{text[:40]}` needs {bits // 4} hexadecimal digits")
        return Immediate(int(text[2:], 16), bits)
    if prefix != "0x" and ("." in text or "e" in text.lower()):
        return Immediate(float(text))
    return Immediate(integer_value(text))


class OperandReader:
    """`resolve` turns a name into what it stands for in the current scope."""

    def __init__(self, text: str, resolve: Callable[[str], Operand], lists: bool = False) -> None:
        self._tokens = ["", *reversed(_TOKEN.findall(text))]
        self._resolve = resolve
        self._lists = lists  # whether parentheses hold a call's arguments, rather than an expression
        self._depth = 0

    def read_all(self, closer: str = "") -> tuple[Operand, ...]:
        items: list[Operand] = []
        while self._tokens[-1] != closer:
            if items:
                self._expect(",")
            items.append(self._expression(0))
        self._tokens.pop()
        return tuple(items)

    def _expect(self, token: str) -> None:
        if self._tokens[-1] != token:
            raise ValueError(f"expected `{token}` before `{self._tokens[-1] or ';'}`")
        self._tokens.pop()

    def _expression(self, floor: int) -> Operand:
        left = self._primary()
        while (entry := _BINARY.get(self._tokens[-1])) and entry[0] > floor:
            sign = self._tokens.pop()
            left = _combine(sign, left, self._expression(entry[0]))
        return left

    def _primary(self) -> Operand:
        token = self._tokens[-1]
        if not token:
            raise ValueError("an operand is missing")
        self._tokens.pop()
        if token[0].isdigit() or token[0] == ".":
            return literal(token)
        if token[0].isalpha() or token[0] in "%$_":
            return Sink() if token == "_" else self._resolve(token)
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise ValueError(f"operands nest deeper than {MAX_NESTING}")
        operand = self._bracketed(token) if token in _CLOSERS else _unary(token, self._primary())
        self._depth -= 1
        return operand

    def _bracketed(self, opener: str) -> Operand:
        items = self.read_all(_CLOSERS[opener])
        if len(items) != 1 or opener == "{" or (opener == "(" and self._lists):
            return Vector(items, opener)
        item = items[0]
        if opener == "(" or isinstance(item, Address):
            return item
        if isinstance(item, Symbol):
            return Address(Symbol(item.name), item.offset)
        if isinstance(item, Register):
            return Address(item)
        return Address(None, _integer(item))


def _integer(operand: Operand) -> int:
    if not isinstance(operand, Immediate) or not isinstance(operand.value, int):
        raise ValueError("expected an integer constant")
    return operand.value


def _unary(sign: str, operand: Operand) -> Operand:
    if isinstance(operand, Register) and sign in "!-":
        return Register(operand.name, operand.bits, True, operand.selector)
    if sign == "-" and isinstance(operand, Immediate):
        if operand.float_bits:
            return Immediate(int(operand.value) ^ 1 << operand.float_bits - 1, operand.float_bits)
        return Immediate(-operand.value)
    if sign in "+~!":
        value = _integer(operand)
        return Immediate({"+": value, "~": ~value, "!": int(not value)}[sign])
    raise ValueError(f"unexpected `{sign}`")


def _combine(sign: str, left: Operand, right: Operand) -> Operand:
    if sign == "|" and not isinstance(left, Immediate):
        if isinstance(left, Vector) and left.bracket == "|":
            raise ValueError("`|` joins only two results")
        return Vector((left, right), "|")
    apply = _BINARY[sign][1]
    if isinstance(left, Symbol) and sign in "+-":
        return Symbol(left.name, apply(left.offset, _integer(right)))
    if isinstance(left, Register) and sign in "+-":
        return Address(left, apply(0, _integer(right)))
    if isinstance(left, Address) and sign in "+-":
        return Address(left.base, apply(left.offset, _integer(right)))
    value = apply(_integer(left), _integer(right))
    return Immediate(value if value.bit_length() <= 64 else value % (1 << 64))
