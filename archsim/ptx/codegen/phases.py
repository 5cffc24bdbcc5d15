"""Cuts a kernel at its barriers, so that one function can run each phase for a block's warps in turn."""

from __future__ import annotations

import dataclasses
import itertools

from archsim.ptx import effects
from archsim.ptx.codegen import polling
from archsim.ptx.flow import Block, find_live_registers
from archsim.ptx.program import Program, Routine
from archsim.ptx.syntax import Immediate, Instruction


def has_phases(program: Program) -> bool:
    """Whether warps wait for one another only at barriers that each passes once, unless it has exited, and
    keep nothing of their own but registers."""
    routine = program.routines[program.kernel]
    if program.stack_bytes != 0 or program.customs or any(map(_needs_own_context, routine.instructions())):
        return False
    if _loops_branch_on_memory(routine):
        return False
    furthest = 0
    for block in routine.blocks:
        if block.is_latch and polling.might_wait(program, routine, block):
            return False
        if any(map(effects.is_block_barrier, block.instructions)) and (
            block.in_loop or furthest > block.index
        ):
            return False
        furthest = max([furthest, *(each.index for each in block.successors if not each.only_exits)])
    return True


def _loops_branch_on_memory(routine: Routine) -> bool:
    """Then even a plain load may be waiting for a later warp's store."""
    blocks = [block for block in routine.blocks if block.in_loop]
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
    """The same routine, where each barrier ends a block, and the blocks of each phase."""
    cut = dataclasses.replace(routine, blocks=[], segments={})
    firsts, lasts, starts = {}, {}, [0]
    for block in routine.blocks:
        firsts[block] = piece = _add_block(cut, block)
        for segment in routine.segments[block]:
            piece.instructions += segment.instructions
            cut.segments[piece].append(segment)
            if effects.is_block_barrier(segment.instructions[-1]):
                piece.successors = [_add_block(cut, block)]
                piece = piece.successors[0]
                starts.append(piece.index)
        lasts[block] = piece
    for block, piece in lasts.items():
        piece.successors, piece.condition = [firsts[each] for each in block.successors], block.condition
    find_live_registers(cut.blocks, frozenset())
    return cut, list(itertools.starmap(range, itertools.pairwise([*starts, len(cut.blocks)])))


def _add_block(routine: Routine, like: Block) -> Block:
    routine.blocks.append(block := Block(len(routine.blocks), is_latch=like.is_latch, in_loop=like.in_loop))
    routine.segments[block] = []
    return block
