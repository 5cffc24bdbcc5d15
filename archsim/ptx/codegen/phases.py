"""Cuts a kernel at its barriers, so that one function can run each phase for a block's warps in turn."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator

from archsim.ptx import effects
from archsim.ptx.codegen import polling
from archsim.ptx.codegen.divergence import divergent_blocks
from archsim.ptx.flow import Block, find_live_registers
from archsim.ptx.program import Program, Routine
from archsim.ptx.syntax import Immediate, Instruction


def has_phases(program: Program) -> bool:
    """Whether warps wait for one another only at barriers that all pass together, unless they have exited,
    and keep nothing of their own but registers."""
    routine = program.routines[program.kernel]
    blocks = routine.blocks
    if program.stack_bytes != 0 or program.customs or any(map(_needs_own_context, routine.instructions())):
        return False
    if any(block.is_latch and polling.might_wait(program, routine, block) for block in blocks):
        return False
    if any(_branches_on_memory(loop) for loop in _loops(blocks) if not any(map(_has_barrier, loop))):
        return False
    return not any(_has_barrier(blocks[index]) for index in divergent_blocks(blocks))


def _loops(blocks: list[Block]) -> Iterator[list[Block]]:
    return (blocks[latch.successors[0].index : latch.index + 1] for latch in blocks if latch.is_latch)


def _has_barrier(block: Block) -> bool:
    return any(map(effects.is_block_barrier, block.instructions))


def _branches_on_memory(blocks: list[Block]) -> bool:
    """In a loop, even a plain load may then be waiting for a later warp's store."""
    instructions = [i for block in blocks for i in block.instructions]
    loaded = {register.name for i in instructions if effects.accesses(i) for register in i.writes}
    count = 0
    while count < len(loaded):
        count = len(loaded)
        for i in instructions:
            if any(register.name in loaded for register in i.reads):
                if i.opcode == "brx":
                    return True
                loaded.update(register.name for register in i.writes)
    return any(block.condition and block.condition.name in loaded for block in blocks)


def _needs_own_context(i: Instruction) -> bool:
    if effects.is_block_barrier(i):
        is_first = len(i.operands) == 1 and isinstance(i.operands[0], Immediate) and not i.operands[0].value
        return not (is_first and i.has("sync"))
    return i.opcode in ("call", "nanosleep", "mbarrier") or effects.reads_clock(i)


def cut_at_barriers(routine: Routine) -> tuple[Routine, list[range]]:
    """The same routine, where each barrier ends a block, and the blocks of each phase.

    A loop with a barrier starts and ends phases too.
    """
    cut = dataclasses.replace(routine, blocks=[], segments={})
    firsts, lasts, edges = {}, {}, {0}
    for block in routine.blocks:
        firsts[block] = piece = _add_block(cut, block)
        for segment in routine.segments[block]:
            piece.instructions += segment.instructions
            cut.segments[piece].append(segment)
            if effects.is_block_barrier(segment.instructions[-1]):
                piece.successors = [_add_block(cut, block)]
                piece = piece.successors[0]
                edges.add(piece.index)
        lasts[block] = piece
    for block, piece in lasts.items():
        piece.successors, piece.condition = [firsts[each] for each in block.successors], block.condition
    find_live_registers(cut.blocks, frozenset())
    for loop in _loops(cut.blocks):
        if any(map(_has_barrier, loop)):
            edges |= {loop[0].index, loop[-1].index + 1}
    return cut, list(itertools.starmap(range, itertools.pairwise(sorted(edges | {len(cut.blocks)}))))


def _add_block(routine: Routine, like: Block) -> Block:
    routine.blocks.append(block := Block(len(routine.blocks), is_latch=like.is_latch, in_loop=like.in_loop))
    routine.segments[block] = []
    return block
