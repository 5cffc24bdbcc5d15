"""A kernel's pieces of machine code as operations, with all that the engine needs to choose among them."""

from __future__ import annotations

import re
from collections import Counter, deque
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from archsim.ptx import custom, effects
from archsim.ptx.timing.copies import Copies
from archsim.ptx.timing.operations import Operation
from archsim.ptx.timing.sass.listing import INSTRUCTION_BYTES, read_listing
from archsim.ptx.timing.sass.matching import members_of
from archsim.ptx.timing.sass.opcodes import describe
from archsim.ptx.timing.sass.operands import registers_of
from archsim.ptx.timing.sass.origins import Origin, Origins, Unmatched, known_use
from archsim.ptx.timing.sass.pieces import pieces_of
from archsim.ptx.timing.sass.relays import free_sums, sink_relays
from archsim.ptx.timing.sass.strays import part_stray_segments, return_collectives, return_strays
from archsim.ptx.timing.selection import RETRYING_LANES, combining, hints_of

if TYPE_CHECKING:
    from archsim.ptx.program import Program, Routine, Segment
    from archsim.ptx.syntax import Instruction
    from archsim.ptx.timing.sass.listing import Machine
    from archsim.ptx.timing.sass.matching import Member
    from archsim.ptx.timing.sass.pieces import Piece

LONGEST_WAY = 12
"""In pieces without members."""
LONGEST_PLAIN_STALL = 6
"""Up to here, a stall only waits for arithmetic, whose latency is a setting."""
_OFFSET = re.compile(r"\[[^\]]*?(?:0x([0-9a-f]+))?\]")


class TimedPiece(NamedTuple):
    operations: list[Operation]
    members: list[tuple[int, int, bool, bool]]
    """Each one's segment, its passes, whether it is required, and whether it leads."""
    uses: list[tuple[int, int, int | None]]
    """For each record: its segment, its number there, and which pass. None is the nearest pass of any."""
    ways: list[tuple[int, list[int]]]
    """The pieces that can come next, each with those that lie between."""
    code: range
    """Its addresses."""


@dataclass(frozen=True, eq=False)
class MachineCode:
    pieces: list[TimedPiece]
    """The last is empty, and leads to the kernel's entry."""


def machine_code(program: Program, listing: str) -> MachineCode:
    """Raises `Unmatched` if the listing cannot be tied to the program."""
    if any(each.opcode == "wmma" and effects.accesses(each) for each in program.instructions()):
        raise Unmatched("ptxas shares a fragment out among lanes in its own way")
    if re.search(r"\b(LDG|STG)\.[\w.]*\b256\b", listing):
        raise Unmatched("no modelled GPU has accesses of 256 bits")
    origins = Origins(program)
    pieces = pieces_of(read_listing(listing), program.kernel.name, origins)
    members = members_of(program, pieces, origins)
    addresses = {piece: _addresses(piece) for piece in pieces}
    return_collectives(members, origins)
    part_stray_segments(members, origins)
    return_strays(members, origins)
    pieces = list(members)
    numbers = {piece: number for number, piece in enumerate(pieces)}

    def ways(first: list[Piece]) -> list[tuple[int, list[int]]]:
        found, seen = [], set(first)
        pending: deque[tuple[Piece, list[int]]] = deque((piece, []) for piece in first)
        while pending:
            piece, through = pending.popleft()
            if members[piece]:
                found.append((numbers[piece], through))
            elif len(through) < LONGEST_WAY:
                pending.extend(
                    (each, [*through, numbers[piece]]) for each in piece.successors if each not in seen
                )
                seen.update(piece.successors)
        return found

    translator = _Translator(program, origins)
    timed = [
        translator.piece(each, members[each], ways(each.successors), addresses.get(each, range(0)))
        for each in pieces
    ]
    return MachineCode([*timed, TimedPiece([], [], [], ways(pieces[:1]), range(0))])


def _addresses(piece: Piece) -> range:
    """A piece that jumps over other code is taken to lie in one stretch."""
    own = piece.own_code
    return range(own[0].address, own[0].address + len(own) * INSTRUCTION_BYTES) if own else range(0)


class _Translator:
    def __init__(self, program: Program, origins: Origins) -> None:
        self._program, self._origins = program, origins
        self._entries: dict[str, int] = {}
        self._copies: dict[Routine, Copies] = {}
        self._has_own_sums = any(
            each.opcode == "sad" or each.opcode.startswith("vabsdiff") for each in program.instructions()
        )
        self._latest: Instruction = next(program.instructions())

    def piece(
        self, piece: Piece, members: list[Member], ways: list[tuple[int, list[int]]], code: range
    ) -> TimedPiece:
        accesses = {m: origin for m in piece.own_code if (origin := self._origins.access_of(m))}
        copies = Counter((origin.instruction, machine.opcode) for machine, origin in accesses.items())
        passes = {member.segment: member.passes for member in members}
        seen: Counter[tuple[Instruction, str]] = Counter()
        operations, uses = [], list[tuple[int, int, int | None]]()
        for machine in piece.code:
            operation = self._operation(machine, machine not in piece.borrowed)
            if origin := accesses.get(machine):
                self._address(operation, machine, origin, len(uses))
                key = origin.instruction, machine.opcode
                uses.append(
                    (
                        origin.segment.index,
                        origin.record,
                        _pass(origin.segment, passes, seen[key], copies[key]),
                    )
                )
                seen[key] += 1
            elif operation.unit in ("shared", "global", "texture") and operation.kind != "shuffle":
                _without_addresses(operation, machine)
            operations.append(operation)
        free_sums(operations, lambda: self._numbered([f"sum{len(self._entries)}"])[0])
        sink_relays(operations)
        described = [(each.segment.index, each.passes, each.required, each.leads) for each in members]
        return TimedPiece(operations, described, uses, ways, code)

    def _operation(self, machine: Machine, is_own: bool) -> Operation:
        use = known_use(machine)
        if is_own and (origin := self._origins.of(machine)):
            self._latest = origin.instruction
        instruction = self._latest
        reads, writes = registers_of(machine, use)
        reads += [machine.guard.lstrip("!")] * machine.is_guarded
        operation = Operation(instruction, use.unit, self._numbered(reads), self._numbered(writes))
        describe(operation, machine.name, machine.operands)
        if use.unit == "control" or (
            machine.stall > LONGEST_PLAIN_STALL and use.unit in ("int32", "fp32", "uniform")
        ):
            operation.stall = machine.stall
        if self._program.customs and self._is_relay(machine, is_own):
            operation.unit, operation.kind, operation.stall = "int32", "relay", 1
        is_sleep = machine.opcode == "NANOSLEEP"
        operation.yields = (is_sleep or use.is_access) and instruction in self._program.observers
        operation.yields |= is_own and effects.reads_clock(instruction) and self._origins.orders(machine)
        return operation

    def _is_relay(self, machine: Machine, is_own: bool) -> bool:
        """Whether it only joins operands or results to the stand-in for a plug-in's instruction."""
        origin = self._origins.of(machine) if is_own else None
        if origin and origin.instruction.opcode == custom.OPCODE:
            return machine.opcode == "VABSDIFF" or "MOV" in machine.name
        return machine.opcode == "VABSDIFF" and not self._has_own_sums

    def _address(self, operation: Operation, machine: Machine, origin: Origin, record: int) -> None:
        """The records are in the PTX's space, even where ptxas knows a narrower one."""
        instruction, routine = origin.instruction, origin.segment.routine
        access = effects.accesses(instruction)[0]
        if access.space == custom.SPACE:
            operation.unit, operation.kind, operation.record = "custom", "custom", record
            operation.name = custom.name_of(instruction).upper()
            return
        if routine not in self._copies:
            self._copies[routine] = Copies(routine)
        operation.record, operation.space = record, "constant" if access.space == "const" else access.space
        operation.l1_hint, operation.l2_hint = hints_of(instruction, self._copies[routine])
        if operation.unit == "texture" or machine.opcode in ("LDSM", "STSM", "SULD", "SUST"):
            operation.width = max(1, access.size)
        if operation.kind == "atomic" and not operation.writes and operation.unit == "global":
            operation.kind = "reduction"
        if operation.kind in ("atomic", "reduction"):
            operation.argument = RETRYING_LANES if "CAST" in machine.modifiers else combining(instruction)

    def _numbered(self, registers: list[str]) -> tuple[int, ...]:
        return tuple(dict.fromkeys(self._entries.setdefault(name, len(self._entries)) for name in registers))


def _pass(segment: Segment, passes: dict[Segment, int], copy: int, copies: int) -> int | None:
    return copy * passes[segment] // copies if segment in passes else None


def _without_addresses(operation: Operation, machine: Machine) -> None:
    """A spill, or a read of a parameter or of a table of ptxas's own."""
    if operation.space == "local":
        offset = _OFFSET.search(" ".join(machine.operands))
        slot = int(offset[1], 16) // operation.width if offset and offset[1] else 0
        operation.space, operation.record = "spill", slot % (1 << 16)
    else:
        operation.unit, operation.kind = "constant", "compute"
