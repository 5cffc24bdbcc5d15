"""The line of source that each instruction comes from, by the `.loc` directives of `-lineinfo` and `-G`."""

from __future__ import annotations

import bisect
import re
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from archsim.ptx.program import Program
    from archsim.ptx.syntax import Function, Instruction

_PLACE = r"\s+(\d{1,10})\s+(\d{1,10})\s+(\d+)"
_LOCATION = re.compile(rf"\.loc{_PLACE}(?:\s*,\s*function_name[^,]*,\s*inlined_at{_PLACE})?")
_LIBRARY = re.compile(
    r"/(?:nvidia/\w+|cuda[-\d.]*|targets/[\w-]+)/(?:bin/+\.\./+)?include/|^/usr/(?:include|lib)/"
    r"|/(?:site|dist)-packages/(?:cupy|numba|numba_cuda|triton)/"
)
_MOST_DEPTH = 64


class SourceLine(NamedTuple):
    file: str
    line: int
    caller_file: str = ""
    caller_line: int = 0
    """Of inlined code: the line of the outermost function that it was inlined into."""


def source_lines(program: Program) -> dict[Instruction, SourceLine]:
    """Empty without line information."""
    lines = {}
    for function, routine in program.routines.items():
        offsets, places = _places(function) if function.unit.files else ([], [])
        for instruction in routine.instructions() if places else ():
            if instruction.span:
                lines[instruction] = places[max(0, bisect.bisect(offsets, instruction.span[0]) - 1)]
    return lines


def _places(function: Function) -> tuple[list[int], list[SourceLine]]:
    """Where in the text each directive stands, and what it says."""
    offsets, places = [], []
    chains: dict[tuple[str, ...], list[tuple[str, int]]] = {}

    def chain_at(place: tuple[str, ...]) -> list[tuple[str, int]]:
        return [(function.unit.files.get(int(place[0]), ""), int(place[1]))]

    for found in _LOCATION.finditer(function.text):
        own, caller = found.groups()[:3], found.groups()[3:]
        callers = (chains.get(caller) or chain_at(caller)) if caller[0] else []
        chains[own] = chain_at(own) + callers[-_MOST_DEPTH:]
        # Line 0 marks code that belongs to no one line.
        if known := [(file, line) for file, line in chains[own] if file and line]:
            # A toolkit's header, as of `atomicAdd`, is nothing that a user could change.
            chain = [each for each in known if not _LIBRARY.search(each[0])] or known
            offsets.append(found.start())
            places.append(SourceLine(*chain[0], *chain[-1]) if len(chain) > 1 else SourceLine(*chain[0]))
    return offsets, places
