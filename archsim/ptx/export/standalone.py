"""Writes a kernel and the functions that it calls as one PTX module. The text is edited, not generated anew.

Addresses can be stored in data, so each must be the simulated one. A global variable becomes its address.
So does a function, and a call through a pointer looks up the real one.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from archsim.ptx.body import LOCATION
from archsim.ptx.operands import integer_value
from archsim.ptx.syntax import Register, Symbol, symbols_in
from archsim.toolchain.ptxas import NEWEST_PTX

if TYPE_CHECKING:
    from collections.abc import Sequence

    from archsim.ptx.export.counting import Counting
    from archsim.ptx.program import Program, Routine
    from archsim.ptx.syntax import Function, Instruction, Operand, Variable

_OLDEST_PTX = 78
"""It has `activemask`, and every target up to sm_90."""
_ASSERT = "__assertfail"
_ASSERT_DECLARED = f""".extern .func {_ASSERT}(.param .b64 message, .param .b64 file, .param .b32 line,
.param .b64 function, .param .b64 char_size);"""
_OFFSET = r"(?:\s*\+\s*(-?)\s*(\d\w*))?"


class NotExportable(Exception):
    """Its text completes "The kernel ..."."""


class Exported(NamedTuple):
    text: str
    constants: dict[str, tuple[int, int]]
    """By their names in the text, the simulated addresses and sizes of those that it must be given."""


def export(
    program: Program,
    addresses: Sequence[int],
    most_target: int,
    counting: Counting | None = None,
    most_threads: int | None = None,
) -> Exported:
    """`addresses` follows `Image.device_variables`. `most_threads` bounds the registers that it may take."""
    editor = _Editor(program, addresses)
    units = {function.unit for function in program.routines}
    version = min(max(_OLDEST_PTX, *(unit.version for unit in units)), 10 * NEWEST_PTX[0] + NEWEST_PTX[1])
    target = min(max(unit.target for unit in units), most_target)
    own = re.search(rf"^[ \t]*\.target\s+sm_({target}[af]?)\b", program.kernel.unit.source, re.MULTILINE)
    bound = f".maxntid {most_threads}\n" if most_threads else ""
    definitions = [
        f"{editor.heading(function)}{bound * function.is_kernel}{{{editor.body(routine, counting)}}}"
        for function, routine in program.routines.items()
    ]
    lines = [
        f".version {version // 10}.{version % 10}",
        f".target sm_{own[1] if own else target}",
        ".address_size 64",
        *editor.declarations.values(),
        *(f"{editor.heading(function)};" for function in program.routines if not function.is_kernel),
        *definitions,
    ]
    return Exported("\n".join(lines) + "\n", editor.constants)


class _Editor:
    def __init__(self, program: Program, addresses: Sequence[int]) -> None:
        self._program, self._image, self._addresses = program, program.image, addresses
        # Linked texts can each have a function or variable of the same name.
        self._functions = {function: f"archsim_function{at}" for at, function in enumerate(program.routines)}
        self._shared = {key: f"archsim_shared{at}" for at, key in enumerate(program.shared_offsets)}
        of_constants = {each.opcode for each in program.instructions() if each.space == "const"}
        if "isspacep" in of_constants:
            raise NotExportable("asks whether an address is a constant's")
        self._keeps_constants = "cvta" not in of_constants
        """If not, a constant's address can escape, so it is read from global memory."""
        self.declarations: dict[str, str] = {}
        self.constants: dict[str, tuple[int, int]] = {}

    def heading(self, function: Function) -> str:
        if function.is_kernel:
            return f".visible {function.heading}\n"
        return re.sub(_token(function.name), self._functions[function], function.heading, count=1)

    def body(self, routine: Routine, counting: Counting | None) -> str:
        text = routine.function.text
        edits = [(at, at, code) for at, code in counting.insertions(routine)] if counting else []
        calls = {call.span: callees for call, callees in routine.callees.items()}
        reached = {each.span for each in routine.instructions()}
        # A call's moves of its arguments name nothing that needs changing.
        named = (i for i in routine.body.instructions if i.opcode == "call" or i.span not in calls)
        for each in {i.span: i for i in named}.values():
            if each.span:
                old = text[slice(*each.span)]
                new = (
                    self._statement(routine, each, old, calls.get(each.span, ()))
                    if each.span in reached
                    else ""
                )
                edits += [(*each.span, new)] if new != old else []
        parts: list[str] = []
        position = 0
        for start, end, code in sorted(edits, key=lambda edit: edit[:2]):
            parts += text[position:start], code
            position = end
        return re.sub(LOCATION, "", "".join([*parts, text[position:]]))

    def _statement(
        self, routine: Routine, instruction: Instruction, text: str, callees: Sequence[Function]
    ) -> str:
        if instruction.opcode == "call":
            return self._call(instruction.operands[1], text, callees)
        if instruction.space == "const" and not self._keeps_constants:
            text = re.sub(r"\.const\b", ".global", text, count=1)
        moves: list[str] = []
        for name in dict.fromkeys(symbols_in(instruction.operands)):
            meaning, written = self._meaning(routine, name), _token(name.partition("@")[0])
            if isinstance(meaning, str):
                text = re.sub(written, meaning, text)
            while isinstance(meaning, int) and (found := re.search(written + _OFFSET, text)):
                address = meaning + integer_value(found[2] or "0") * (-1 if found[1] else 1)
                register = f"%archsim_address{len(moves)}"
                moves.append(f".reg .b64 {register};\nmov.b64 {register}, {address:#x};\n")
                text = text[: found.start()] + register + text[found.end() :]
        return f"{{\n{''.join(moves)}{text}\n}}" if moves else text

    def _meaning(self, routine: Routine, name: str) -> str | int | None:
        """Its new name, or its address. None for what is the function's own."""
        function, image = routine.function, self._image
        own = routine.body.variables.get(name)
        parameters = (each.name for each in (*function.results, *function.parameters))
        if (
            name in routine.body.labels
            or name in parameters
            or (own and own.space not in ("global", "const"))
        ):
            return None
        if shared := self._program.shared_variable(routine, name):
            return self._declare(self._shared[shared], shared[1])
        if definition := image.variable(function.unit, name.partition("@")[0]):
            number, variable = image.device_variables[definition], definition[1]
            if variable.space == "global" or not self._keeps_constants:
                return self._addresses[number]
            self.constants[f"archsim_constant{number}"] = self._addresses[number], variable.size
            return self._declare(f"archsim_constant{number}", variable)
        if (callee := image.function(function.unit, name)) in image.function_addresses:
            return image.function_addresses[callee]
        raise NotExportable(f"uses `{name}`, which its PTX does not define")

    def _declare(self, name: str, variable: Variable) -> str:
        linkage = ".extern " if variable.external else ".visible " * (variable.space == "const")
        size = "" if variable.external else max(1, variable.size)
        self.declarations[name] = f"{linkage}.{variable.space} .align {variable.align} .b8 {name}[{size}];"
        return name

    def _call(self, target: Operand, text: str, callees: Sequence[Function]) -> str:
        if isinstance(target, Register):
            pointer = target.name.partition("@")[0]
            choices = "".join(
                f"setp.eq.u64 %archsim_is, {pointer}, {self._image.function_addresses[callee]};\n"
                f"@%archsim_is mov.u64 %archsim_callee, {self._functions[callee]};\n"
                for callee in callees
            )
            call = re.sub(_token(pointer), "%archsim_callee", text, count=1)
            declared = ".reg .pred %archsim_is;\n.reg .b64 %archsim_callee;\nmov.u64 %archsim_callee, 0;\n"
            return f"{{\n{declared}{choices}{call}\n}}"
        assert isinstance(target, Symbol)
        if callees:
            return re.sub(_token(target.name), self._functions[callees[0]], text, count=1)
        if target.name != _ASSERT:
            raise NotExportable(f"calls `{target.name}`, which its PTX does not define")
        self.declarations[_ASSERT] = _ASSERT_DECLARED
        return text


def _token(name: str) -> str:
    return rf"(?<![\w$%.]){re.escape(name)}(?![\w$])"
