"""What parsed PTX consists of."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from archsim.errors import ArchsimError

TYPE_BITS = {
    "pred": 1,
    **{f"{kind}{bits}": bits for kind in "bsu" for bits in (8, 16, 32, 64)},
    "b128": 128,
    "f16": 16,
    "bf16": 16,
    "f16x2": 32,
    "bf16x2": 32,
    "tf32": 32,
    "f32": 32,
    "f64": 64,
    "e4m3": 8,
    "e5m2": 8,
    "e4m3x2": 16,
    "e5m2x2": 16,
    "s16x2": 32,
    "u16x2": 32,
    "f32x2": 64,
    "b1": 1,
    "s4": 4,
    "u4": 4,
    "s2": 2,
    "u2": 2,
}
SPACES = ("global", "shared", "local", "const", "param")


class PtxError(ArchsimError):
    """PTX that archsim cannot read."""


@dataclass(frozen=True, slots=True)
class Register:
    name: str
    """Unique in its function, whatever scope declared it."""
    bits: int
    negated: bool = False
    selector: str = ""
    """The part that a video instruction takes, such as `b0`."""


@dataclass(frozen=True, slots=True)
class Immediate:
    value: int | float
    float_bits: int = 0
    """32 or 64 where `value` is the bit pattern of a `0f` or `0d` literal."""


@dataclass(frozen=True, slots=True)
class Symbol:
    """A variable, function or label."""

    name: str
    offset: int = 0


@dataclass(frozen=True, slots=True)
class Special:
    """A special register, such as `%tid.x`."""

    name: str


@dataclass(frozen=True, slots=True)
class Sink:
    """`_`: a result that is thrown away."""


@dataclass(frozen=True, slots=True)
class Address:
    base: Register | Symbol | None
    offset: int = 0


@dataclass(frozen=True, slots=True)
class Vector:
    """`{a, b}`, `(a, b)`, `a|b` or a texture's `[a, b]`, as `bracket` says."""

    items: tuple[Operand, ...]
    bracket: str = "{"


Operand = Register | Immediate | Symbol | Special | Sink | Address | Vector

CARRY = Register("carry@", 1)
_WITHOUT_RESULT = frozenset(
    {"st", "red", "bra", "brx", "bar", "barrier", "nanosleep", "sust", "sured", "cp", "stackrestore", "call"}
)


def registers_in(operand: Operand) -> Iterator[Register]:
    if isinstance(operand, Register):
        yield operand
    elif isinstance(operand, Vector):
        for item in operand.items:
            yield from registers_in(item)
    elif isinstance(operand, Address) and isinstance(operand.base, Register):
        yield operand.base


def symbols_in(operands: Iterable[Operand | None]) -> Iterator[str]:
    for operand in operands:
        if isinstance(operand, Symbol):
            yield operand.name
        elif isinstance(operand, Address):
            yield from symbols_in([operand.base])
        elif isinstance(operand, Vector):
            yield from symbols_in(operand.items)


@dataclass(slots=True, eq=False)
class Instruction:
    opcode: str
    modifiers: tuple[str, ...]
    """Everything after the opcode, types included, without the dots."""
    operands: tuple[Operand, ...]
    guard: Register | None = None
    line: int = 0
    """In the PTX text."""
    location: tuple[int, int] | None = None
    """The file number and line of the latest `.loc`."""
    span: tuple[int, int] | None = None
    """Where its statement lies in the function's text. A call or a wide access makes several."""
    types: tuple[str, ...] = field(init=False)
    writes: tuple[Register, ...] = field(init=False)
    reads: tuple[Register, ...] = field(init=False)
    """The guard included."""

    def __post_init__(self) -> None:
        self.types = tuple(m for m in self.modifiers if m in TYPE_BITS)
        results = int(self._has_result())
        self.writes = tuple(r for operand in self.operands[:results] for r in registers_in(operand))
        self.reads = tuple(r for operand in self.operands[results:] for r in registers_in(operand))
        if self.opcode in ("addc", "subc", "madc"):
            self.reads += (CARRY,)
        if "cc" in self.modifiers:
            self.writes += (CARRY,)
        if self.guard:
            self.reads += (self.guard,)

    def _has_result(self) -> bool:
        if not self.operands or isinstance(self.operands[0], Address):
            return False
        return self.opcode not in _WITHOUT_RESULT or "red" in self.modifiers

    @property
    def name(self) -> str:
        return ".".join((self.opcode, *self.modifiers))

    @property
    def space(self) -> str:
        """The first state space that it names, or `generic`."""
        for modifier in self.modifiers:
            if (space := modifier.partition("::")[0]) in SPACES:
                return space
        return "generic"

    @property
    def vector_length(self) -> int:
        return int((self.choice("v2", "v4", "v8") or "v1")[1:])

    def has(self, modifier: str) -> bool:
        return modifier in self.modifiers

    def choice(self, *modifiers: str) -> str:
        """The first of its modifiers that is among these, or an empty string."""
        return next((m for m in self.modifiers if m in modifiers), "")


@dataclass(frozen=True, slots=True)
class Variable:
    name: str
    space: str
    type: str
    size: int
    align: int
    initializer: str = ""
    external: bool = False
    visible: bool = False
    managed: bool = False
    scope: tuple[int, ...] = ()
    """The nested braces of a function's body that hold the declaration."""


@dataclass(slots=True)
class Body:
    instructions: list[Instruction] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)
    """The index of the instruction that follows each."""
    branch_tables: dict[str, list[str]] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    is_kernel: bool
    visible: bool
    results: tuple[Variable, ...]
    parameters: tuple[Variable, ...]
    directives: dict[str, tuple[int, ...]]
    """Such as `maxntid`."""
    heading: str
    """From `.entry` or `.func` up to the body, as it was written."""
    span: tuple[int, int]
    """Of its body, in the unit's source."""
    declarations: tuple[str, ...]
    """What looks like one of a global or constant variable in its body."""
    addressed: tuple[str, ...]
    """The names whose addresses its body takes."""
    line: int
    unit: Unit = field(repr=False)

    @functools.cached_property
    def text(self) -> str:
        """The body, without comments and not yet parsed."""
        from archsim.ptx.parser import body_text

        return body_text(self)


@dataclass(slots=True, eq=False)
class Unit:
    """One PTX text."""

    name: str
    source: str = field(repr=False)
    version: int = 0
    """Ten times the major version, plus the minor."""
    target: int = 0
    functions: dict[str, Function] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    files: dict[int, str] = field(default_factory=dict)
