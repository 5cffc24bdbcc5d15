"""Where the threads of one block may be at different places of a kernel, leaving aside those that exit."""

from __future__ import annotations

from archsim.ptx import effects
from archsim.ptx.flow import Block
from archsim.ptx.syntax import Instruction, Special

_SAME_IN_BLOCK = ("%ctaid", "%nctaid", "%ntid")


def divergent_blocks(blocks: list[Block]) -> set[int]:
    """Every thread runs each of the others equally often."""
    registers: set[str] = set()
    found: set[int] = set()
    size = -1
    while size < len(registers) + len(found):
        size = len(registers) + len(found)
        for block in blocks:
            for i in block.instructions:
                if block.index in found or _differs(i) or any(r.name in registers for r in i.reads):
                    registers.update(register.name for register in i.writes)
            if len(block.successors) > 1 and (not block.condition or block.condition.name in registers):
                found.update(_until_joined(blocks, block))
    return found


def _differs(i: Instruction) -> bool:
    """Whatever its registers hold."""
    if any(isinstance(each, Special) and not each.name.startswith(_SAME_IN_BLOCK) for each in i.operands):
        return True
    return bool(effects.accesses(i)) or effects.is_warp_collective(i) or i.opcode == "activemask"


def _until_joined(blocks: list[Block], branch: Block) -> range:
    """With the whole of any loop that only some threads may go round."""
    start, end = branch.index + 1, branch.index + 1
    while True:
        sources = [branch, *blocks[start:end]]
        targets = [each for block in sources for each in block.successors if not each.only_exits]
        headers = [block.successors[0].index for block in sources if block.is_latch]
        wider = min([start, *headers]), max([end, *(target.index for target in targets)])
        if wider == (start, end):
            return range(start, end)
        start, end = wider
