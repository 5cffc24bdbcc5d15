"""The machine operations of each step."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from archsim.ptx import custom, effects
from archsim.ptx.flow import Block
from archsim.ptx.syntax import TYPE_BITS, Immediate, Instruction, Register
from archsim.ptx.timing.copies import Copies
from archsim.ptx.timing.dataflow import Step
from archsim.ptx.timing.operations import Operation, Pause

# ptxas predicates a side of a branch that is this short, so that no jump is taken.
_PREDICATED_INSTRUCTIONS = 7
_ELEMENTS = {
    "f16": "fp16",
    "bf16": "bf16",
    "tf32": "tf32",
    "f64": "fp64",
    "e4m3": "fp8",
    "e5m2": "fp8",
    "s8": "int8",
    "u8": "int8",
    "s4": "int4",
    "u4": "int4",
    "b1": "int1",
}
_PRIORITIES = {"evict_first": "evict-first", "evict_last": "evict-last", "no_allocate": "no-allocate"}
_COMBINED_LANES, _COUNTED_LANES, RETRYING_LANES, DOUBLES = 1, 2, 3, 4


class Selector:
    """Selects for the steps of one block. `needed` are the values that something reads."""

    def __init__(self, block: Block, copies: Copies, needed: set[int], new_value: Callable[[], int]) -> None:
        self._block = block
        self._copies = copies
        self._needed = needed
        self._new_value = new_value

    def operations(self, step: Step) -> list[Operation]:
        instruction = step.instruction
        writes = tuple(value for value in step.writes if value in self._needed)
        operation = Operation(instruction, "control", tuple(step.reads), writes)
        if instruction.opcode == custom.OPCODE:
            return [replace(operation, unit="custom", kind="custom", record=step.record)]
        if accesses := effects.accesses(instruction):
            operations = self._accesses(step, operation, accesses)
            return self._swap_loop(step, operations[0]) if _needs_swap_loop(instruction) else operations
        match instruction.opcode:
            case "bra" | "brx" | "call" | "ret" | "exit" | "trap":
                return self._jump(operation)
            case "bar" | "barrier":
                waits = effects.is_block_barrier(instruction) and not instruction.has("arrive")
                operation.pause = "barrier" if waits else ""
            case "membar" | "fence":
                wide = bool(instruction.choice("gl", "gpu", "sys"))
                operation.kind, operation.argument = "fence", wide + instruction.has("sys")
                operation.pause = "fence" if wide else "block-fence"
            case "cp":
                return _copy_control(operation)
            case "shfl" | "match" | "redux" | "movmatrix":
                operation.unit, operation.kind = "shared", "shuffle"
            case "mma" | "wmma":
                describe_product(operation)
            case "nanosleep" | "griddepcontrol":
                pass
            case _:
                return self._arithmetic(step, operation)
        return [operation]

    def _arithmetic(self, step: Step, whole: Operation) -> list[Operation]:
        # Parameters of calls travel in registers.
        recipe = ("int32",) if step.instruction.opcode in ("ld", "st", "vote") else step.recipe
        last = max(index for index, unit in enumerate(recipe) if unit[0] != "+")
        operations, reads = [], whole.reads
        for index, unit in enumerate(recipe):
            writes = () if unit[0] == "+" else whole.writes if index == last else (self._new_value(),)
            operations.append(Operation(whole.instruction, unit.lstrip("+"), reads, writes))
            reads = writes or reads
        return operations

    def _jump(self, operation: Operation) -> list[Operation]:
        block, instruction = self._block, operation.instruction
        pause: Pause = "branch"
        if instruction.opcode == "bra" and not instruction.guard:
            if block.successors[0].index == block.index + 1 and not block.successors[0].is_latch:
                return []
        elif instruction.opcode == "bra" and _is_predicated(block):
            pause = ""
        operation.pause = pause
        return [operation]

    def _accesses(
        self, step: Step, whole: Operation, accesses: tuple[effects.Access, ...]
    ) -> list[Operation]:
        instruction = step.instruction
        if instruction.opcode == "cp":
            # The copy's turn at the banks also writes shared memory.
            accesses = accesses[:1]
        l1_hint, l2_hint = hints_of(instruction, self._copies)
        return [
            Operation(
                instruction,
                _unit_of_access(instruction, access),
                whole.reads,
                whole.writes[index :: len(accesses)],
                kind=_kind_of_access(instruction, access, bool(whole.writes)),
                argument=combining(instruction),
                record=step.record + index,
                width=step.width or max(1, access.size),
                space="constant" if access.space == "const" else access.space,
                l1_hint=l1_hint,
                l2_hint=l2_hint,
                base=step.base,
            )
            for index, access in enumerate(accesses)
        ]

    def _swap_loop(self, step: Step, atomic: Operation) -> list[Operation]:
        """One trip of a compare-and-swap loop. The engine adds the trips of the lanes that lose."""
        old, new, found, won = (self._new_value() for _ in range(4))
        writes = (found, *atomic.writes)
        return [
            replace(atomic, kind="load", writes=(old,)),
            Operation(step.instruction, step.recipe[-1], (old, *atomic.reads), (new,)),
            replace(atomic, kind="atomic", reads=(new,), writes=writes, argument=RETRYING_LANES),
            Operation(step.instruction, "int32", (found,), (won,)),
            Operation(step.instruction, "control", (won,), pause="branch"),
        ]


def hints_of(instruction: Instruction, copies: Copies) -> tuple[str, str]:
    """For the L1, and for the L2."""
    streamed = "evict-first" if instruction.choice("cs", "lu") else "normal"
    modifiers = instruction.modifiers
    policy = instruction.operands[-1]
    if instruction.has("L2::cache_hint") and isinstance(policy, Register):
        origin = copies.definitions.get(policy.name)
        modifiers += origin.modifiers if origin and origin.opcode == "createpolicy" else ()
    named = [modifier.partition("::") for modifier in modifiers]
    l1, l2 = (
        next((_PRIORITIES[p] for at, _, p in named if at == level and p in _PRIORITIES), streamed)
        for level in ("L1", "L2")
    )
    coherent = instruction.choice("cg", "cv", "volatile", "relaxed", "acquire", "release", "mmio")
    if coherent and not instruction.has("cta") and instruction.space != "local":
        l1 = "bypass"
    if l2 == "normal" and instruction.choice("sys", "cv", "volatile") and instruction.space != "local":
        l2 = "bypass"
    return l1, "write-through" if instruction.has("wt") else l2


def _is_predicated(block: Block) -> bool:
    """Whether its branch only ends some lanes, or skips a few instructions."""
    if any(side.is_latch for side in block.successors):
        return False
    return any(
        side.only_exits
        or (
            side.index == block.index + 1
            and len(side.successors) == 1
            and len(side.instructions) <= _PREDICATED_INSTRUCTIONS
        )
        for side in block.successors
    )


def _unit_of_access(instruction: Instruction, access: effects.Access) -> str:
    if instruction.opcode in ("tex", "tld4"):
        return "texture"
    return "shared" if access.space == "shared" else "global"


def _kind_of_access(instruction: Instruction, access: effects.Access, has_result: bool) -> str:
    if instruction.opcode in ("atom", "red"):
        return "atomic" if has_result else "reduction"
    if instruction.opcode == "cp":
        return "async-copy"
    return "store" if access.writes and not has_result else "load"


def _needs_swap_loop(instruction: Instruction) -> bool:
    """Shared memory itself computes only with 32-bit integers."""
    if instruction.opcode not in ("atom", "red") or instruction.space != "shared":
        return False
    kind = instruction.types[-1]
    return ("f" in kind or TYPE_BITS[kind] == 64) and not instruction.choice("cas", "exch")


def combining(instruction: Instruction) -> int:
    """ptxas combines a warp's integer atomics on one address, and shared memory counts increments itself."""
    if instruction.opcode not in ("atom", "red"):
        return 0
    if instruction.types[-1] not in ("u32", "s32", "b32"):
        return DOUBLES if instruction.types[-1] == "f64" else 0
    if instruction.has("add") and instruction.operands[-1] == Immediate(1):
        return _COUNTED_LANES
    return _COMBINED_LANES if instruction.choice("add", "min", "max", "and", "or", "xor") else 0


def _copy_control(operation: Operation) -> list[Operation]:
    instruction = operation.instruction
    commit = Operation(instruction, "control", operation.reads, kind="async-commit")
    if instruction.has("commit_group"):
        return [commit]
    operation.kind = "async-wait"
    if instruction.has("wait_group") and isinstance(spared := instruction.operands[0], Immediate):
        operation.argument = min(int(spared.value), 255)
        return [operation]
    # `wait_all`, and the arrival on an mbarrier, which the warp is taken to wait for.
    return [commit, operation]


def describe_product(operation: Operation) -> None:
    instruction = operation.instruction
    m, n, k = effects.matrix_shape(instruction)
    # `wmma` of half precision names only the types of its sums.
    element = instruction.types[1] if len(instruction.types) > 2 else "f16"
    operation.unit, operation.element = "tensor", _ELEMENTS.get(element, "fp16")
    operation.products = m * n * k
    if (m, n, k, element) == (8, 8, 4, "f16"):
        operation.products *= 4  # each quarter of the warp has its own matrices
    if any(modifier.startswith("sp") for modifier in instruction.modifiers):
        operation.products //= 2
