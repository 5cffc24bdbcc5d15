"""The order of a segment's operations: longest path first, which hoists loads and interleaves chains."""

from __future__ import annotations

import heapq

from archsim.ptx import effects
from archsim.ptx.timing.operations import Operation

# What the compiler expects, whatever the GPU.
_LATENCIES = {
    "fp16": 6,
    "fp64": 8,
    "special": 18,
    "tensor": 25,
    "custom": 25,
    "shared": 25,
    "global": 200,
    "texture": 200,
}
_USUAL_LATENCY = 4
_MOST_REORDERED = 512
"""Accesses. Each is compared with all the others."""
_JUMPS = ("bra", "brx", "call", "ret", "exit", "trap", "bar", "barrier")


def schedule(operations: list[Operation]) -> list[Operation]:
    if len(operations) < 3:
        return operations
    if operations[-1].instruction.opcode in _JUMPS:
        return [*_by_longest_path(operations[:-1]), operations[-1]]
    return _by_longest_path(operations)


def _by_longest_path(operations: list[Operation]) -> list[Operation]:
    followers = _followers(operations)
    waits = [0] * len(operations)
    height = [0] * len(operations)
    for index in reversed(range(len(operations))):
        # A result that nothing here reads is for a later segment, which will wait for it too.
        height[index] = _latency(operations[index]) if operations[index].writes else 0
        for follower, distance in followers[index]:
            waits[follower] += 1
            height[index] = max(height[index], distance + height[follower])
    if effects.is_ordered(operations[0].instruction):
        height[0] = max(height) + 1

    earliest = [0] * len(operations)
    coming = [(0, index) for index, count in enumerate(waits) if not count]
    ready: list[tuple[int, int]] = []
    order, cycle = [], 0
    while coming or ready:
        if not ready:
            cycle = max(cycle, coming[0][0])
        while coming and coming[0][0] <= cycle:
            index = heapq.heappop(coming)[1]
            heapq.heappush(ready, (-height[index], index))
        index = heapq.heappop(ready)[1]
        order.append(operations[index])
        for follower, distance in followers[index]:
            earliest[follower] = max(earliest[follower], cycle + distance)
            waits[follower] -= 1
            if not waits[follower]:
                heapq.heappush(coming, (earliest[follower], follower))
        cycle += 1
    return order


def _latency(operation: Operation) -> int:
    return _LATENCIES.get(operation.unit, _USUAL_LATENCY)


def _followers(operations: list[Operation]) -> list[list[tuple[int, int]]]:
    """For each operation, those that must come after it, and by how many cycles."""
    followers: list[list[tuple[int, int]]] = [[] for _ in operations]
    makers: dict[int, int] = {}
    effectful: list[int] = []
    divider = None
    for index, operation in enumerate(operations):
        for value in operation.reads:
            if (maker := makers.get(value)) is not None:
                followers[maker].append((index, _latency(operations[maker])))
        for value in operation.writes:
            makers[value] = index
        if operation.kind not in ("compute", "shuffle", "custom"):
            # What follows a divider follows all before it too, so those need no more comparing.
            divides = not operation.is_access or len(effectful) >= _MOST_REORDERED
            for earlier in effectful:
                if divides or earlier == divider or _conflict(operations[earlier], operation):
                    followers[earlier].append((index, 1))
            if divides:
                effectful, divider = [], index
            effectful.append(index)
    return followers


def _conflict(first: Operation, second: Operation) -> bool:
    if effects.is_ordered(first.instruction):
        return True
    if first.kind == second.kind and first.kind in ("load", "async-copy"):
        return False
    if any(o.space == "constant" or o.instruction.has("nc") for o in (first, second)):
        return False
    if first.space != second.space and "generic" not in (first.space, second.space):
        return False
    if first.base and second.base and first.base[0] == second.base[0]:
        return -second.width < second.base[1] - first.base[1] < first.width
    return True
