"""Values across a warp. Operations emit IR no wider than they must, and keep what is known."""

from __future__ import annotations

import functools
import itertools
import operator
import struct
from collections.abc import Callable, Sequence

from archsim.ptx.codegen.assembler import Assembler
from archsim.ptx.codegen.bounds import Bounds, bounds_of, hull, outcome, within
from archsim.ptx.codegen.masks import ALL, Split
from archsim.ptx.codegen.shape import LANES, WIDTHS, Pattern, Shape

_FLOAT_BITS = {"half": 16, "float": 32, "double": 64}
_FLOAT_TYPES = {bits: name for name, bits in _FLOAT_BITS.items()}
_FOLDS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": lambda a, b: a << (b & 127),
    "lshr": operator.rshift,
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
}
_FLAT = {width: Shape(width) for width in range(1, LANES + 1)}


def vector_type(element: str, width: int) -> str:
    return element if width == 1 else f"<{width} x {element}>"


def signed_value(value: int, bits: int) -> int:
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def shuffle(ir: Assembler, element: str, width: int, left: str, right: str, picks: Sequence[int]) -> str:
    """`shufflevector`, with a width of 1 meaning a scalar on either side."""
    if len(picks) == 1:
        return ir.value(f"extractelement <{width} x {element}> {left}, i32 {picks[0]}") if width > 1 else left
    kind = f"<{width} x {element}>"
    if width == 1:
        left = ir.value(f"insertelement {kind} poison, {element} {left}, i32 0")
        right = (
            right if right == "poison" else ir.value(f"insertelement {kind} poison, {element} {right}, i32 0")
        )
    order = f"<{', '.join(f'i32 {pick}' for pick in picks)}>" if any(picks) else "zeroinitializer"
    return ir.value(f"shufflevector {kind} {left}, {kind} {right}, <{len(picks)} x i32> {order}")


def concatenate(parts: Sequence[Value]) -> Value:
    """Of flat vectors whose widths are powers of two, each at a multiple of its width."""
    if len(parts) == 1:
        return parts[0]
    widths = list(itertools.accumulate(part.shape.width for part in parts))
    half = widths[-1] // 2
    middle = widths.index(half) + 1
    low, high = concatenate(parts[:middle]), concatenate(parts[middle:])
    return Value(
        low.ir, low.type, shuffle(low.ir, low.type, half, low.ref, high.ref, range(2 * half)), Shape(2 * half)
    )


class Value:
    """`ref` names the stored part, and `index` is the part that `shape.indexed` describes."""

    __slots__ = ("bits", "index", "ir", "packed", "parts", "ref", "shape", "type")

    def __init__(
        self, ir: Assembler, element: str, ref: str, shape: Shape, index: Value | None = None
    ) -> None:
        self.ir, self.type, self.ref, self.shape, self.index = ir, element, ref, shape, index
        self.packed: Value | None = None
        """A predicate's lanes as bits, where those came first."""
        self.parts: Sequence[Value] | None = None
        """Each run's stored part as a scalar, where those came first. A few integers are quicker so."""
        self.bits = _FLOAT_BITS.get(element) or int(element[1:])

    @staticmethod
    def constant(ir: Assembler, bits: int, value: int) -> Value:
        value %= 1 << bits
        zeros = (value & -value).bit_length() - 1 if value else bits
        nan = "never" if value & 0x7FFFFFFF <= 0x7F800000 else "exact"
        return Value(ir, f"i{bits}", str(value), Shape(zeros=zeros, constant=value, nan=nan))

    @staticmethod
    def lanes(ir: Assembler, bits: int, values: Sequence[int]) -> Value:
        """A constant for each lane."""
        if all(value == values[0] for value in values):
            return Value.constant(ir, bits, values[0])
        return Value.constant(ir, bits, 0).with_pattern(tuple(values))

    @staticmethod
    def flags(ir: Assembler, mask: int) -> Value:
        """A predicate that holds in just these lanes."""
        return Value.lanes(ir, 1, [mask >> lane & 1 for lane in range(LANES)])

    @staticmethod
    def of_runs(parts: Sequence[Value]) -> Value:
        """From a scalar for each run of lanes."""
        first, ref = parts[0], "poison"
        if len(parts) == 1:
            return first
        for number, part in enumerate(parts):
            ref = first.ir.value(
                f"insertelement <{len(parts)} x {first.type}> {ref}, {part.typed}, i32 {number}"
            )
        value = Value(first.ir, first.type, ref, Shape(len(parts), bounds=hull(*(p.bounds for p in parts))))
        value.parts = parts
        return value

    def runs(self, width: int) -> list[Value]:
        """The whole value in each of so many runs, as scalars. There are no fewer than its width."""
        shape = self.shape
        if shape.width == 1:
            parts = [self.stored]
        else:
            parts = [
                Value(self.ir, self.type, ref, Shape(zeros=shape.zeros, bounds=shape.bounds))
                for ref in (
                    [part.ref for part in self.parts]
                    if self.parts
                    else [self.ir.value(f"extractelement {self.typed}, i32 {n}") for n in range(shape.width)]
                )
            ]
        runs = [parts[n * len(parts) // width] for n in range(width)]
        if shape.pattern:
            runs = [run + offset for run, offset in zip(runs, shape.pattern[:: LANES // width], strict=True)]
        if self.index:
            indices = (index.resize(64, shape.signed) * shape.scale for index in self.index.runs(width))
            runs = [run + index for run, index in zip(runs, indices, strict=True)]
        return runs

    def _by_runs(self, operation: Callable[..., Value], *others: Value) -> Value | None:
        """The operation on scalars, if these are integers that differ only between a few runs."""
        width = max(value.shape.flat_width for value in (self, *others))
        if width in (1, LANES) or any(value.type[0] != "i" for value in (self, *others)):
            return None
        return Value.of_runs(list(map(operation, *(value.runs(width) for value in (self, *others)))))

    def like(self, other: Value | float) -> Value:
        """A Python number as a constant of this value's type."""
        if isinstance(other, Value):
            return other
        if self.type[0] == "i":
            return Value.constant(self.ir, self.bits, int(other))
        packed = struct.pack({16: "e", 32: "f", 64: "d"}[self.bits], other)
        return Value.constant(self.ir, self.bits, int.from_bytes(packed, "little")).as_float()

    def emit(self, text: str, element: str = "", width: int = 0) -> Value:
        return Value(self.ir, element or self.type, self.ir.value(text), _FLAT[width or self.shape.width])

    def knowing(self, **facts: object) -> Value:
        value = self.shaped(self.shape._replace(**facts), self.index)  # type: ignore[arg-type]
        value.packed = self.packed
        return value

    def shaped(self, shape: Shape, index: Value | None = None) -> Value:
        """The same stored part."""
        value = Value(self.ir, self.type, self.ref, shape, index)
        value.parts = self.parts
        return value

    def _within(self, bounds: Bounds | None) -> Value:
        """For a result that has just been made."""
        if bounds and self.bits >= 32:
            self.shape = self.shape._replace(bounds=bounds)
        return self

    def with_pattern(self, pattern: Pattern | None) -> Value:
        """The stored part plus a constant for each lane."""
        if pattern:
            pattern = tuple(signed_value(p, self.bits) for p in pattern)
            if all(p == pattern[0] for p in pattern):
                return self.knowing(pattern=None) + pattern[0]
        return self.knowing(pattern=pattern, nan="exact") if pattern != self.shape.pattern else self

    def with_index(self, index: Value | None, scale: int, signed: bool) -> Value:
        if index is None or not (scale := signed_value(scale, 64)):
            return self
        return self.shaped(self.shape._replace(indexed=index.shape, scale=scale, signed=signed), index)

    @property
    def width(self) -> int:
        return self.shape.flat_width

    @property
    def stored(self) -> Value:
        """Without the pattern and the index."""
        shape = self.shape
        if not shape.pattern and not shape.indexed:
            return self
        return self.shaped(
            Shape(
                shape.width,
                zeros=shape.zeros,
                constant=shape.constant,
                bounds=shape.bounds,
                reach=shape.reach,
            )
        )

    @property
    def bounds(self) -> Bounds | None:
        """Of the whole value."""
        shape, bounds = self.shape, self.shape.bounds
        if self.index or self.bits < 32 or self.type[0] != "i":
            return None
        if shape.constant is not None:
            bounds = within(constant := signed_value(shape.constant, self.bits), constant)
        if bounds and shape.pattern:
            return within(bounds[0] + min(shape.pattern), bounds[1] + max(shape.pattern))
        return bounds

    @property
    def truth(self) -> Split:
        """Of a predicate."""
        return Split.constant(self.ballot().known or 0) if self.known_lanes else self.shape.split or Split()

    @property
    def known(self) -> int | None:
        """The value, if it is one constant in every lane."""
        return None if self.shape.pattern or self.index else self.shape.constant

    @property
    def known_lanes(self) -> list[int] | None:
        if self.shape.constant is None or self.index:
            return None
        return [(self.shape.constant + p) % (1 << self.bits) for p in self.shape.pattern or [0] * LANES]

    @property
    def is_disjoint(self) -> bool:
        """Whether the pattern lies wholly in the stored part's zero bits, so that adding it never carries."""
        pattern = self.shape.pattern
        return not self.index and (
            not pattern or (min(pattern) >= 0 and max(pattern) >> min(self.shape.zeros, 30) == 0)
        )

    @property
    def typed(self) -> str:
        """The stored part, as an operand with its type."""
        return f"{vector_type(self.type, self.shape.width)} {self.ref}"

    def widened(self, width: int) -> Value:
        """The same value, with its stored part at least this wide."""
        have = self.shape.width
        if have >= width:
            return self
        if width < LANES and width in WIDTHS and self.type[0] == "i":
            return Value.of_runs(self.stored.runs(width)).shaped(
                self.shape._replace(width=width, constant=None), self.index
            )
        if self.shape.constant is not None and self.type[0] == "i":
            ref = f"splat ({self.type} {self.ref})"
        elif self.parts and width == LANES:
            ref = concatenate([part.widened(LANES // have) for part in self.parts]).ref
        else:
            ref = shuffle(
                self.ir, self.type, have, self.ref, "poison", [i * have // width for i in range(width)]
            )
        return Value(self.ir, self.type, ref, self.shape._replace(width=width, constant=None), self.index)

    def flat(self, width: int = 1) -> Value:
        """The whole value in the stored part, which is at least this wide."""
        shape = self.shape
        if not shape.pattern and not shape.indexed:
            return self.widened(width)
        width = max(width, shape.flat_width)
        if 1 < width < LANES:
            return Value.of_runs(self.runs(width)).knowing(space=shape.space)
        kind = vector_type(self.type, width)
        terms = [] if shape.constant == 0 else [self.stored.widened(width).ref]
        if shape.pattern:
            terms.append(f"<{', '.join(f'{self.type} {p}' for p in shape.pattern[:: LANES // width])}>")
        if self.index:
            extended = self.index.flat(width).cast("sext" if shape.signed else "zext", self.type)
            terms.append((extended.plain("mul", shape.scale) if shape.scale != 1 else extended).ref)
        ref = terms[0]
        for term in terms[1:]:
            ref = self.ir.value(f"add {kind} {ref}, {term}")
        return Value(self.ir, self.type, ref, Shape(width, space=shape.space, bounds=self.bounds))

    def aligned(self, *others: Value | float) -> list[Value]:
        values = [self, *map(self.like, others)]
        width = max(value.shape.flat_width for value in values)
        return [value.flat(width) for value in values]

    def _fold(self, name: str, other: Value, bits: int) -> Value | None:
        if self.shape.constant is None or other.shape.constant is None or name not in _FOLDS:
            return None
        if self.known is not None and other.known is not None:
            return Value.constant(self.ir, bits, _FOLDS[name](self.known, other.known))
        left, right = self.known_lanes, other.known_lanes
        return (
            Value.lanes(self.ir, bits, [v % (1 << bits) for v in map(_FOLDS[name], left, right)])
            if left and right
            else None
        )

    def plain(self, name: str, other: Value | float) -> Value:
        """One LLVM instruction on two operands, whose result has no pattern unless it is constant."""
        other = self.like(other)
        if folded := self._fold(name, other, self.bits):
            return folded
        if result := self._by_runs(lambda a, b: a.plain(name, b), other):
            return result
        bounds = bounds_of(name, self.bounds, other.bounds)
        a, b = self.aligned(other)
        # Without it, LLVM cannot move an address's constant part into the instruction that uses it.
        flag = " nsw" if bounds and name == "add" else ""
        result = a.emit(f"{name}{flag} {a.typed}, {b.ref}")._within(bounds)
        if name == "add" and (a.shape.reach or b.shape.reach):
            pointer, offset = (a, b) if a.shape.reach else (b, a)
            return result.knowing(reach=bounds_of(name, pointer.shape.reach, offset.bounds))
        return result

    def intrinsic(self, name: str, *others: Value | float, flag: bool = False) -> Value:
        """`flag` adds the argument that says that no input gives poison."""
        if result := self._by_runs(
            lambda a, *rest: a.intrinsic(name, *rest, flag=flag), *map(self.like, others)
        ):
            return result
        values = self.aligned(*others)
        width = values[0].shape.width
        element = self.type if self.type[0] == "i" else f"f{self.bits}"
        full_name = f"llvm.{name}.{element if width == 1 else f'v{width}{element}'}"
        arguments = [value.typed for value in values] + ["i1 false"] * flag
        return Value(
            self.ir,
            self.type,
            self.ir.call(full_name, vector_type(self.type, width), *arguments),
            _FLAT[width],
        )

    def cast(self, name: str, element: str) -> Value:
        if element[0] == "i" and (result := self._by_runs(lambda run: run.cast(name, element))):
            return result
        value = self.flat()
        bounds = value.bounds if name in ("trunc", "sext", "zext") else None
        result = value.emit(f"{name} {value.typed} to {vector_type(element, value.shape.width)}", element)
        return result._within(bounds) if bounds and (name != "zext" or bounds[0] >= 0) else result

    def as_float(self) -> Value:
        if self.type[0] != "i":
            return self
        return self.cast("bitcast", _FLOAT_TYPES[self.bits]).knowing(nan=self.shape.nan)

    def as_bits(self) -> Value:
        """As an integer. A loose NaN stays loose."""
        if self.type[0] == "i":
            return self
        return self.cast("bitcast", f"i{self.bits}").knowing(nan=self.shape.nan)

    def exact(self) -> Value:
        """As an integer, with the NaN that a GPU gives in place of the host's."""
        if self.shape.nan != "loose":
            return self.as_bits()
        return self.as_float().is_nan().select(0x7FFFFFFF, self.as_bits().knowing(nan="exact"))

    def is_nan(self) -> Value:
        return self.compare("uno", self)

    def resize(self, bits: int, signed: bool = False) -> Value:
        if bits == self.bits:
            return self
        if (lanes := self.known_lanes) is not None:
            return Value.lanes(self.ir, bits, [signed_value(v, self.bits) if signed else v for v in lanes])
        shape, name = self.shape, "trunc" if bits < self.bits else "sext" if signed else "zext"
        if bits == 64 and self.bits in (8, 16) and self.width == LANES:
            return self.resize(32, signed).resize(64, signed)
        if {bits, self.bits} != {32, 64}:
            return self.cast(name, f"i{bits}")
        if bits == 64 and self.width == LANES and (shape.width == LANES or not self.is_disjoint):
            return Value.constant(self.ir, 64, 0).with_index(self, 1, signed)
        if bits == 64 and not self.is_disjoint:
            return self.cast(name, "i64")
        stored = self.stored
        stored = (
            stored.resize(bits) if self.index and stored.known is not None else stored.cast(name, f"i{bits}")
        )
        result = stored.knowing(zeros=min(shape.zeros, bits)).with_pattern(shape.pattern)
        return result + self.index * shape.scale if self.index else result

    def compare(self, relation: str, other: Value | float) -> Value:
        """`relation` is LLVM's, such as `slt` or `oge`."""
        other = self.like(other)
        if self.type[0] == "i" and self.shape.constant is not None and other.shape.constant is not None:
            bias = 1 << self.bits - 1 if relation[0] == "s" else 0
            if folded := (self ^ bias)._fold(relation[-2:], other ^ bias, 1):
                return folded
        if self.shape.bounds and (holds := outcome(relation, self.bounds, other.bounds)) is not None:
            return Value.constant(self.ir, 1, holds)
        if result := self._by_runs(lambda a, b: a.compare(relation, b), other):
            return result
        a, b = self.aligned(other)
        return a.emit(f"{'icmp' if self.type[0] == 'i' else 'fcmp'} {relation} {a.typed}, {b.ref}", "i1")

    def select(self, chosen: Value | float, otherwise: Value | float) -> Value:
        """Where this predicate holds, `chosen`. At least one of the two is a `Value`."""
        model = chosen if isinstance(chosen, Value) else otherwise
        assert isinstance(model, Value)
        a, b = model.like(chosen), model.like(otherwise)
        if self.known is not None:
            return a if self.known else b
        if a.bits == 1 and self.width == LANES:
            return (self.ballot() & a.ballot() | ~self.ballot() & b.ballot()).lane_flags()
        if (flags := self.known_lanes) and (left := a.known_lanes) and (right := b.known_lanes):
            return Value.lanes(
                self.ir, a.bits, [x if f else y for f, x, y in zip(flags, left, right, strict=True)]
            )
        if self.width < LANES and (a.shape.pattern or a.index) and a.shape.form == b.shape.form:
            stored = self.select(a.stored, b.stored).knowing(zeros=min(a.shape.zeros, b.shape.zeros))
            index = self.select(a.index, b.index) if a.index and b.index else None
            return stored.with_pattern(a.shape.pattern).with_index(index, a.shape.scale, a.shape.signed)
        if result := self._by_runs(Value.select, a, b):
            return result
        width = max(self.width, a.width, b.width)
        condition, a, b = self.flat(1 if self.width == 1 else width), a.flat(width), b.flat(width)
        return a.emit(f"select {condition.typed}, {a.typed}, {b.typed}")._within(hull(a.bounds, b.bounds))

    @property
    def _is_offset(self) -> bool:
        """Whether adding it to a pointer plainly keeps that in its window."""
        constant = self.shape.constant
        return constant is not None and abs(signed_value(constant, self.bits)) < 1 << 31

    def _sum(self, name: str, other: Value) -> Value:
        a, b, sign = self.shape, other.shape, 1 if name == "add" else -1
        space = a.space if other._is_offset else b.space if self._is_offset and sign == 1 else ""
        if other.known == 0:
            return self
        if self.bits < 32 or LANES in (a.width, b.width) or (a.indexed and b.indexed):
            return self.plain(name, other).knowing(space=space)
        stored = other.stored if a.constant == 0 and sign == 1 else self.stored
        if b.constant != 0 and (a.constant != 0 or sign == -1):
            stored = stored.plain(name, other.stored)
        pattern = a.pattern
        if b.pattern:
            pattern = tuple(p + sign * q for p, q in zip(a.pattern or [0] * LANES, b.pattern, strict=True))
        if stored.known is None:
            stored = stored.knowing(zeros=min(a.zeros, b.zeros))
        result = stored.knowing(space=space).with_pattern(pattern).with_index(self.index, a.scale, a.signed)
        return result.with_index(other.index, sign * b.scale, b.signed)

    def _product(self, other: Value) -> Value:
        if self.known is not None and other.known is None:
            return other._product(self)
        shape, factor = self.shape, other.known
        if factor in (0, 1):
            return self if factor else other
        if factor is None and (shape.pattern or shape.indexed or other.shape.pattern or other.index):
            return self.plain("mul", other)
        stored = self.stored.plain("mul", other)
        if stored.known is None:
            stored = stored.knowing(zeros=min(self.bits, shape.zeros + other.shape.zeros))
        if factor is None:
            return stored
        pattern = shape.pattern and tuple(p * factor for p in shape.pattern)
        return stored.with_pattern(pattern).with_index(self.index, shape.scale * factor, shape.signed)

    def _logic(self, name: str, other: Value) -> Value:
        """Of predicates."""
        if self.packed or other.packed or (self.width != other.width and LANES in (self.width, other.width)):
            result = self.ballot().plain(name, other.ballot()).lane_flags()
        else:
            result = self._bitwise(name, other)
        split = self.truth.combined(name, other.truth)
        if split.is_certain:
            return Value.flags(self.ir, split.holds.possible)
        return result if split == Split() or result.known_lanes else result.knowing(split=split)

    def _bitwise(self, name: str, other: Value) -> Value:
        if self.shape.constant is not None and other.shape.constant is None:
            return other._bitwise(name, self)
        if other.known == 0:
            return other if name == "and" else self
        lanes = other.known_lanes
        if lanes is None or self.shape.constant is not None or self.shape.width == LANES or self.bits < 32:
            return self.plain(name, other)
        zeros = min(self.shape.zeros, 30)
        high, low = lanes[0] >> zeros << zeros, (1 << zeros) - 1
        if not self.is_disjoint or any(lane & ~low != high for lane in lanes):
            return self.plain(name, other)
        stored = self.stored.plain(name, high) if high else self.like(0) if name == "and" else self.stored
        if stored.known is None:
            stored = stored.knowing(zeros=max(zeros, self.like(high).shape.zeros) if name == "and" else zeros)
        pattern = self.shape.pattern or (0,) * LANES
        return stored.with_pattern(
            tuple(_FOLDS[name](p, lane & low) for p, lane in zip(pattern, lanes, strict=True))
        )

    def shift_right(self, amount: Value | int, signed: bool = False) -> Value:
        """The amount must be less than the width, as for `<<`."""
        amount, name = self.like(amount), "ashr" if signed else "lshr"
        count = amount.known
        if count == 0:
            return self
        if count is None or not self.is_disjoint:
            return self.plain(name, amount)
        if (constant := self.shape.constant) is not None:
            stored = self.like((signed_value(constant, self.bits) if signed else constant) >> count)
        else:
            stored = self.stored.plain(name, count).knowing(zeros=max(0, self.shape.zeros - count))
        return stored.with_pattern(self.shape.pattern and tuple(p >> count for p in self.shape.pattern))

    def __add__(self, other: Value | float) -> Value:
        return self._sum("add", self.like(other)) if self.type[0] == "i" else self.plain("fadd", other)

    def __sub__(self, other: Value | float) -> Value:
        return self._sum("sub", self.like(other)) if self.type[0] == "i" else self.plain("fsub", other)

    def __mul__(self, other: Value | float) -> Value:
        return self._product(self.like(other)) if self.type[0] == "i" else self.plain("fmul", other)

    def __truediv__(self, other: Value | float) -> Value:
        return self.plain("fdiv", other)

    def __neg__(self) -> Value:
        return self.like(0) - self if self.type[0] == "i" else self.emit(f"fneg {self.typed}")

    def __and__(self, other: Value | int) -> Value:
        return (self._logic if self.bits == 1 else self._bitwise)("and", self.like(other))

    def __or__(self, other: Value | int) -> Value:
        return (self._logic if self.bits == 1 else self._bitwise)("or", self.like(other))

    def __xor__(self, other: Value | int) -> Value:
        return (self._logic if self.bits == 1 else self._bitwise)("xor", self.like(other))

    def __invert__(self) -> Value:
        if self.bits == 1:
            flags, split = (
                (~self.packed).lane_flags() if self.packed else self.plain("xor", -1),
                self.shape.split,
            )
            return flags.knowing(split=split.inverse()) if split else flags
        return self.like(-1) - self if self.bits >= 32 and self.shape.pattern else self.plain("xor", -1)

    def __lshift__(self, amount: Value | int) -> Value:
        amount = self.like(amount)
        return self.plain("shl", amount) if amount.known is None else self * (1 << amount.known % self.bits)

    def __rshift__(self, amount: Value | int) -> Value:
        return self.shift_right(amount)

    def minimum(self, other: Value | int, signed: bool = False) -> Value:
        return self._extreme("min", "lt", self.like(other), signed)

    def maximum(self, other: Value | int, signed: bool = False) -> Value:
        return self._extreme("max", "gt", self.like(other), signed)

    def _extreme(self, name: str, relation: str, other: Value, signed: bool) -> Value:
        prefix = "s" if signed else "u"
        if self.known_lanes and other.known_lanes:
            return self.compare(prefix + relation, other).select(self, other)
        return self.intrinsic(prefix + name, other)._within(
            bounds_of(prefix + name, self.bounds, other.bounds)
        )

    def saturate(self, bits: int, signed: bool) -> Value:
        """This signed value, clamped to the range of a narrower integer."""
        low, high = (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)
        return self.maximum(low, True).minimum(high, True)

    def split(self, parts: int) -> list[Value]:
        """Equal fields of its bits, lowest first."""
        bits = self.bits // parts
        return [(self >> bits * part).resize(bits) for part in range(parts)]

    @staticmethod
    def pack(parts: Sequence[Value]) -> Value:
        result = parts[0].resize(sum(part.bits for part in parts))
        for number, part in enumerate(parts[1:], 1):
            result |= part.resize(result.bits) << number * part.bits
        return result

    def ballot(self) -> Value:
        """A predicate's lanes as the bits of one scalar."""
        if self.packed:
            return self.packed
        if lanes := self.known_lanes:
            return Value.constant(self.ir, 32, sum(flag << lane for lane, flag in enumerate(lanes)))
        if self.width == 1:
            return self.resize(32, signed=True)
        if self.width == LANES:
            return self.emit(f"bitcast {self.flat().typed} to i32", "i32", 1)
        run = LANES // self.width
        masks = [
            flag.select(Value.constant(self.ir, 32, ALL >> LANES - run << n * run), 0)
            for n, flag in enumerate(self.runs(self.width))
        ]
        return functools.reduce(lambda a, b: a.plain("or", b), masks)

    def lane_flags(self, width: int = LANES) -> Value:
        """A scalar's bits as a predicate, which holds for each of `width` runs that has any bit set.

        On AVX2, LLVM would take a plain bitcast apart bit by bit.
        """
        run = LANES // width
        runs = Value.lanes(self.ir, 32, [(1 << run) - 1 << lane - lane % run for lane in range(LANES)])
        flags = self.plain("and", runs).compare("ne", 0).flat(width)
        flags.packed = self if width == LANES else None
        return flags

    def lane(self, number: Value) -> Value:
        """What one lane holds, as a scalar. `number` is a scalar from 0 to 31."""
        shape = self.shape
        if shape.flat_width == 1:
            return self
        if self.bits == 1:
            return (self.ballot() >> number).resize(1)
        if self.parts:
            run = number >> (LANES // shape.width).bit_length() - 1
            result, *others = self.stored.runs(shape.width)
            for n, other in enumerate(others, 1):
                result = run.compare("eq", n).select(other, result).knowing(zeros=shape.zeros)
        elif shape.width > 1:
            run = number >> (LANES // shape.width).bit_length() - 1
            result = self.emit(f"extractelement {self.typed}, {run.typed}", width=1)._within(shape.bounds)
        else:
            result = self.stored
        if shape.pattern:
            result += self._offset_of(shape.pattern, number)
        if self.index:
            result += self.index.lane(number).resize(64, shape.signed) * shape.scale
        return result.knowing(space=shape.space, nan=shape.nan)

    def _offset_of(self, pattern: Pattern, lane: Value) -> Value:
        if lane.known is not None:
            return self.like(pattern[lane.known])
        row, stride = len(set(pattern)), pattern[1] - pattern[0]
        if LANES % row == 0 and all(p == pattern[0] + n % row * stride for n, p in enumerate(pattern)):
            return (lane & row - 1).resize(self.bits) * stride + pattern[0]
        place = self.ir.value(
            f"getelementptr {self.type}, ptr {self.ir.module.table(self.type, pattern)}, {lane.typed}"
        )
        offset = self.emit(f"load {self.type}, ptr {place}", width=1)._within(
            within(min(pattern), max(pattern))
        )
        return offset.knowing(zeros=self.like(functools.reduce(operator.or_, pattern)).shape.zeros)
