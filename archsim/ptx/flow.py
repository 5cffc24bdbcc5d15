"""A function's basic blocks, in the order that a warp runs them, and what is live in each.

The order is topological with every loop contiguous. Each loop ends with an empty latch that holds its
only back edge, so lanes gather there. A loop with several entries needs nothing special.
"""

from __future__ import annotations

import dataclasses
import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field

from archsim.ptx import effects
from archsim.ptx.syntax import Body, Instruction, Register, Symbol

MAX_LOOP_DEPTH = 256
_ENDS_BLOCK = frozenset({"bra", "brx", "ret", "exit", "trap"})


@dataclass(eq=False)
class Block:
    index: int
    instructions: list[Instruction] = field(default_factory=list)
    successors: list[Block] = field(default_factory=list, repr=False)
    """With a condition: where lanes go if it holds, then where the others go. For `brx`: its table."""
    condition: Register | None = None
    is_latch: bool = False
    in_loop: bool = False
    live_in: frozenset[str] = frozenset()
    live_out: frozenset[str] = frozenset()

    @property
    def only_exits(self) -> bool:
        return (
            len(self.instructions) == 1
            and self.instructions[0].opcode in ("ret", "exit")
            and not self.live_in
        )


def ordered_blocks(body: Body, returned: frozenset[str]) -> list[Block]:
    """`returned` names the registers that `ret` reads. Raises `ValueError` for bad branches."""
    blocks = _arrange(_reachable(_split(body)))
    for index, block in enumerate(blocks):
        block.index = index
    find_live_registers(blocks, returned)
    return blocks


def _needs_own_block(instruction: Instruction) -> bool:
    """Guarded instructions that can stop some lanes and not others become branches."""
    return (
        instruction.opcode in ("ret", "exit", "trap", "call", "brx", "nanosleep")
        or effects.is_block_barrier(instruction)
        or effects.is_warp_collective(instruction)
    )


def _split(body: Body) -> Block:
    # Blocks are numbered by their place in the text; odd numbers are those of guarded instructions.
    blocks: dict[int, Block] = {}

    def at(place: int) -> Block:
        return blocks.setdefault(2 * place, Block(2 * place))

    def labelled(name: str) -> Block:
        if name not in body.labels:
            raise ValueError(f"the label `{name}` is not defined")
        return at(body.labels[name])

    def targets(branch: Instruction) -> list[str]:
        names = [operand.name for operand in branch.operands if isinstance(operand, Symbol)] or ["?"]
        return body.branch_tables.get(names[0], names)

    leaders = {
        labelled(name).index // 2
        for instruction in body.instructions
        if instruction.opcode in ("bra", "brx")
        for name in targets(instruction)
    }
    current = at(0)
    for place, instruction in enumerate([*body.instructions, Instruction("ret", (), ())]):
        if place in leaders and current is not at(place):
            current.successors = [at(place)]
            current = at(place)
        ends = instruction.opcode in _ENDS_BLOCK
        if instruction.guard and _needs_own_block(instruction):
            guarded = Block(2 * place + 1, successors=[] if ends else [at(place + 1)])
            current.condition, current.successors = instruction.guard, [guarded, at(place + 1)]
            current, instruction, ends = guarded, dataclasses.replace(instruction, guard=None), True
        current.instructions.append(instruction)
        if instruction.opcode in ("bra", "brx"):
            current.successors = [labelled(name) for name in targets(instruction)]
            if instruction.guard:
                current.condition = instruction.guard
                current.successors.append(at(place + 1))
        if ends:
            current = at(place + 1)
    return Block(-1, successors=[at(0)]) if 0 in leaders else at(0)


def _reachable(entry: Block) -> list[Block]:
    found, frontier = {entry}, [entry]
    while frontier:
        fresh = set(frontier.pop().successors) - found
        found |= fresh
        frontier.extend(fresh)
    return sorted(found, key=lambda block: block.index)


def _arrange(blocks: list[Block], depth: int = 0) -> list[Block]:
    """Orders the cycles and single blocks among `blocks`, keeping to the text's order where it can."""
    groups = {group[0].index: group for group in _components(blocks)}
    group_of = {block: key for key, group in groups.items() for block in group}
    edges = {
        key: [s for block in group for s in block.successors if group_of.get(s, key) != key]
        for key, group in groups.items()
    }
    entered = {successor for successors in edges.values() for successor in successors}
    waits = dict.fromkeys(groups, 0)
    for successors in edges.values():
        for successor in successors:
            waits[group_of[successor]] += 1
    ready = sorted(key for key, count in waits.items() if not count)
    order: list[Block] = []
    while ready:
        key = heapq.heappop(ready)
        group = groups[key]
        if len(group) > 1 or group[0] in group[0].successors:
            header = next((block for block in group if block in entered), group[0])
            group = _arrange_loop(group, header, depth + 1)
        order += group
        for successor in edges[key]:
            waits[group_of[successor]] -= 1
            if not waits[group_of[successor]]:
                heapq.heappush(ready, group_of[successor])
    return order


def _arrange_loop(blocks: list[Block], header: Block, depth: int) -> list[Block]:
    if depth > MAX_LOOP_DEPTH:
        raise ValueError(f"loops nest deeper than {MAX_LOOP_DEPTH}")
    latch = Block(0, successors=[header], is_latch=True, in_loop=True)
    for block in blocks:
        block.in_loop = True
        block.successors = [latch if successor is header else successor for successor in block.successors]
    return [*_arrange(blocks, depth), latch]


def _components(blocks: list[Block]) -> Iterator[list[Block]]:
    """Strongly connected components, by Tarjan's method. networkx takes too long to import for this."""
    open_blocks = set(blocks)
    place: dict[Block, int] = {}
    low: dict[Block, int] = {}
    stack: list[Block] = []
    for root in blocks:
        path = [(root, iter(root.successors))] if root in open_blocks else []
        while path:
            block, successors = path[-1]
            if block not in place:
                place[block] = low[block] = len(stack)
                stack.append(block)
            for successor in successors:
                if successor in open_blocks and successor not in place:
                    path.append((successor, iter(successor.successors)))
                    break
            else:
                path.pop()
                low[block] = min([low[block], *(low[s] for s in block.successors if s in open_blocks)])
                if low[block] == place[block]:
                    group = stack[place[block] :]
                    del stack[place[block] :]
                    open_blocks.difference_update(group)
                    yield sorted(group, key=lambda member: member.index)


def find_live_registers(blocks: list[Block], returned: frozenset[str]) -> None:
    killed: list[set[str]] = []
    for block in blocks:
        needed: set[str] = set()
        written: set[str] = set()
        for instruction in block.instructions:
            needed.update(r.name for r in instruction.reads if r.name not in written)
            if instruction.guard:
                needed.update(r.name for r in instruction.writes if r.name not in written)
            written.update(r.name for r in instruction.writes)
        if block.condition and block.condition.name not in written:
            needed.add(block.condition.name)
        if not block.successors:
            needed |= returned - written
        block.live_in = frozenset(needed)
        killed.append(written)
    changed = True
    while changed:
        changed = False
        for block in reversed(blocks):
            live_out = frozenset[str]().union(*(successor.live_in for successor in block.successors))
            if live_out != block.live_out:
                block.live_out, changed = live_out, True
                block.live_in |= live_out - killed[block.index]
