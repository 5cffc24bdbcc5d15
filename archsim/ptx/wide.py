"""Loads and stores of 256 bits, which no modelled GPU has, count as two of 128."""

from archsim.ptx.syntax import TYPE_BITS, Address, Operand, Vector

_HALVED = {("v8", 32): "v4", ("v4", 64): "v2"}
_HALF_BYTES = 16

Parts = list[tuple[tuple[str, ...], tuple[Operand, ...]]]


def parts_of(opcode: str, modifiers: tuple[str, ...], operands: tuple[Operand, ...]) -> Parts:
    """The modifiers and operands of each instruction that a statement stands for."""
    whole: Parts = [(modifiers, operands)]
    if opcode not in ("ld", "st") or len(operands) < 2:
        return whole
    data, address = operands[:2] if opcode == "ld" else operands[1::-1]
    if not isinstance(data, Vector) or not isinstance(address, Address):
        return whole
    length, half = f"v{len(data.items)}", len(data.items) // 2
    bits = next((TYPE_BITS[each] for each in modifiers if each in TYPE_BITS), 0)
    if length not in modifiers or (length, bits) not in _HALVED:
        return whole
    halved = tuple(_HALVED[length, bits] if each == length else each for each in modifiers)
    halves = [
        (Vector(data.items[:half]), address),
        (Vector(data.items[half:]), Address(address.base, address.offset + _HALF_BYTES)),
    ]
    if opcode == "st":
        return [(halved, (place, values, *operands[2:])) for values, place in halves]
    # The half that overwrites its own address comes last.
    halves.sort(key=lambda each: address.base in each[0].items)
    return [(halved, (*each, *operands[2:])) for each in halves]
