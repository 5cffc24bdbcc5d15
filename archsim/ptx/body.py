"""Reads a function's body, and gives each name in a nested scope a unique one."""

import dataclasses
import re

from archsim.ptx.forms import check_form
from archsim.ptx.operands import OperandReader
from archsim.ptx.parser import parse_variables
from archsim.ptx.syntax import (
    TYPE_BITS,
    Address,
    Body,
    Function,
    Immediate,
    Instruction,
    Operand,
    PtxError,
    Register,
    Sink,
    Special,
    Symbol,
    Variable,
    Vector,
)
from archsim.ptx.wide import parts_of

MAX_SCOPE_DEPTH = 256
LOCATION = r"\.loc\s+(?P<file>\d+)\s+(?P<line>\d+)\s+\d+(?:\s*,\s*function_name[^,]*,\s*inlined_at[ \t\d]*)?"
_STATEMENT = re.compile(
    rf"[\s;]*+(?:(?P<brace>[{{}}])|(?P<label>[\w$%]+)\s*:(?!:)|{LOCATION}"
    r"|(?P<text>[^;\s][^;]*);|(?P<rest>\S.*)|\Z)"
)
_INSTRUCTION = re.compile(r"(?:@\s*+(!?\s*[\w$%]+)\s+)?([a-z]\w*)((?:\s*\.[\w:]+)*)(.*)", re.S)
_REGISTERS = re.compile(r"\.reg\s*(?:\.v(\d)\s*)?\.(\w+)(.*)", re.S)
_NUMBERED = re.compile(r"(.*\D|)(\d+)")


@dataclasses.dataclass
class _Scope:
    path: tuple[int, ...]
    names: dict[str, Operand] = dataclasses.field(default_factory=dict)
    ranges: dict[str, tuple[int, int]] = dataclasses.field(default_factory=dict)

    def unique(self, name: str) -> str:
        return f"{name}@{self.path[-1]}" if self.path else name

    def find(self, name: str) -> Operand | None:
        if name not in self.names and (numbered := _NUMBERED.fullmatch(name)):
            count, bits = self.ranges.get(numbered[1], (0, 0))
            if int(numbered[2]) < count:
                self.names[name] = Register(self.unique(name), bits)
        return self.names.get(name)


def parse_body(function: Function) -> Body:
    return _BodyReader(function).read()


class _BodyReader:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._body = Body()
        self._scopes = [_Scope(())]
        self._line = function.line
        self._location: tuple[int, int] | None = None
        self._label, self._span = "", (0, 0)
        # Labels can be used before they appear, so operands are read once every scope is known.
        self._pending: list[tuple[str, tuple[_Scope, ...], int, tuple[int, int] | None, tuple[int, int]]] = []
        self._tables: list[tuple[str, list[str], tuple[_Scope, ...]]] = []

    def read(self) -> Body:
        try:
            self._scan()
            self._resolve_all()
        except ValueError as error:
            place = f"{self._function.unit.name}, PTX line {self._line}, in {self._function.name}"
            raise PtxError(f"{place}: {error}") from None
        return self._body

    def _scan(self) -> None:
        for parameter in (*self._function.results, *self._function.parameters):
            if parameter.space == "reg":
                self._scopes[0].names[parameter.name] = Register(parameter.name, TYPE_BITS[parameter.type])
        text, position = self._function.text, 0
        for number, match in enumerate(_STATEMENT.finditer(text)):
            start = match.start(match.lastgroup or 0)
            self._line += text.count("\n", position, start)
            position = start
            scope = self._scopes[-1]
            if match["text"]:
                self._span = match.start("text"), match.end()
                self._statement(match["text"], scope)
            elif match["label"]:
                self._label = scope.unique(match["label"])
                scope.names[match["label"]] = Symbol(self._label)
                self._body.labels[self._label] = len(self._pending)
            elif match["file"]:
                self._location = int(match["file"]), int(match["line"])
            elif match["brace"] == "{":
                if len(self._scopes) > MAX_SCOPE_DEPTH:
                    raise ValueError(f"scopes nest deeper than {MAX_SCOPE_DEPTH}")
                self._scopes.append(_Scope((*scope.path, number)))
            elif match["brace"] and scope.path:
                self._scopes.pop()
            elif match["brace"] or match["rest"]:
                raise ValueError(f"cannot read `{match[0].strip()[:60]}`")

    def _statement(self, text: str, scope: _Scope) -> None:
        if text[0] != ".":
            self._pending.append((text, tuple(self._scopes), self._line, self._location, self._span))
        elif declaration := _REGISTERS.match(text):
            self._declare_registers(declaration, scope)
        elif text.startswith(".branchtargets"):
            self._tables.append((self._label, re.findall(r"[\w$%]+", text)[1:], tuple(self._scopes)))
        elif not text.startswith((".pragma", ".callprototype", ".calltargets")):
            for variable in parse_variables(text, scope.path):
                name = scope.unique(variable.name)
                scope.names[variable.name] = Symbol(name)
                self._body.variables[name] = dataclasses.replace(variable, name=name)

    def _declare_registers(self, declaration: re.Match[str], scope: _Scope) -> None:
        if declaration[2] not in TYPE_BITS:
            raise ValueError(f"unknown register type `.{declaration[2]}`")
        bits = TYPE_BITS[declaration[2]]
        for name, count in re.findall(r"([\w$%]+)\s*(?:<\s*(\d+)\s*>)?", declaration[3]):
            if count:
                scope.ranges[name] = int(count), bits
            elif declaration[1]:
                parts = tuple(
                    Register(scope.unique(f"{name}.{c}"), bits) for c in "xyzw"[: int(declaration[1])]
                )
                scope.names[name] = Vector(parts)
            else:
                scope.names[name] = Register(scope.unique(name), bits)

    def _resolve_all(self) -> None:
        for label, targets, scopes in self._tables:
            found = [_resolve(target, scopes) for target in targets]
            self._body.branch_tables[label] = [target.name for target in found if isinstance(target, Symbol)]
        starts = []
        for text, scopes, line, location, span in self._pending:
            self._line, self._location, self._span = line, location, span
            starts.append(len(self._body.instructions))
            self._instruction(text, scopes)
        starts.append(len(self._body.instructions))
        self._body.labels = {label: starts[index] for label, index in self._body.labels.items()}

    def _instruction(self, text: str, scopes: tuple[_Scope, ...]) -> None:
        match = _INSTRUCTION.match(text)
        if not match:
            raise ValueError(f"cannot read `{text[:60]}`")
        guard = (
            OperandReader(match[1], lambda name: _resolve(name, scopes)).read_all()[0] if match[1] else None
        )
        if guard is not None and (not isinstance(guard, Register) or guard.bits != 1):
            raise ValueError(f"`{match[1]}` is not a declared predicate")
        operands = OperandReader(match[4], lambda name: _resolve(name, scopes), match[2] == "call").read_all()
        modifiers = tuple("".join(match[3].split()).split(".")[1:])
        if match[2] == "call":
            self._call(modifiers, operands, guard, scopes[-1])
        else:
            for part in parts_of(match[2], modifiers, operands):
                self._emit(match[2], *part, guard)

    def _emit(
        self, opcode: str, modifiers: tuple[str, ...], operands: tuple[Operand, ...], guard: Register | None
    ) -> None:
        instruction = Instruction(opcode, modifiers, operands, guard, self._line, self._location, self._span)
        check_form(instruction)
        self._body.instructions.append(instruction)

    def _call(
        self, modifiers: tuple[str, ...], operands: tuple[Operand, ...], guard: Register | None, scope: _Scope
    ) -> None:
        """Every call becomes `call (results), target, (arguments)`, with each of them in a `.param`."""
        rest = list(operands)
        results = rest.pop(0) if rest and isinstance(rest[0], Vector) else Vector((), "(")
        if not rest or isinstance(rest[0], Sink) or not isinstance(results, Vector):
            raise ValueError("the call has no target")
        arguments = rest[1].items if len(rest) > 1 and isinstance(rest[1], Vector) else ()
        passed = [item if isinstance(item, Symbol) else self._slot(scope) for item in arguments]
        returned = [item if isinstance(item, Symbol) else self._slot(scope) for item in results.items]
        for item, slot in zip(arguments, passed, strict=True):
            if item is not slot:
                self._emit("st", ("param", _bit_type(item)), (Address(slot), item), guard)
        self._emit(
            "call", modifiers, (Vector(tuple(returned), "("), rest[0], Vector(tuple(passed), "(")), guard
        )
        for item, slot in zip(results.items, returned, strict=True):
            if item is not slot:
                self._emit("ld", ("param", _bit_type(item)), (item, Address(slot)), guard)

    def _slot(self, scope: _Scope) -> Symbol:
        name = f"slot@{len(self._body.variables)}"
        self._body.variables[name] = Variable(name, "param", "b64", 8, 8, scope=scope.path)
        return Symbol(name)


def _bit_type(operand: Operand) -> str:
    if isinstance(operand, Register):
        return f"b{operand.bits}"
    return f"b{operand.float_bits or 64}" if isinstance(operand, Immediate) else "b64"


def _resolve(name: str, scopes: tuple[_Scope, ...]) -> Operand:
    stem, _, part = name.partition(".")
    for scope in reversed(scopes):
        if (found := scope.find(stem)) is None:
            continue
        if part and isinstance(found, Vector):
            index = "xyzwrgba".find(part) % 4
            if part not in "xyzwrgba" or index >= len(found.items):
                raise ValueError(f"`{stem}` has no component `.{part}`")
            return found.items[index]
        return (
            Register(found.name, found.bits, selector=part) if part and isinstance(found, Register) else found
        )
    if name == "WARP_SZ":
        return Immediate(32)
    return Special(name) if name[0] == "%" else Symbol(name)
