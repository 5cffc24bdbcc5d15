"""`__syncthreads` for warps that keep in step: a jump to the next warp's stack, with no call.

`execute/native/block.hpp` says what keeping in step means, and `fiber.hpp` how a stack is put aside.
"""

from archsim.ptx.codegen.emitter import Emitter
from archsim.ptx.codegen.shape import Shape
from archsim.ptx.codegen.values import Value

_AHEAD = 8
"""The offset in a `Relay`."""
_SWITCH = "push %rbp; lea 1f(%rip), %rax; push %rax; mov %rsp, ($0); lea 8($1), %rsp; jmp *($1); 1: pop %rbp"
_LOST = (
    *("rax", "rbx", "rcx", "rdx", "memory", "flags"),
    *(f"r{n}" for n in range(8, 16)),
    *(f"xmm{n}" for n in range(32)),
    *(f"k{n}" for n in range(8)),
)
_CONSTRAINTS = ",".join(["={di},={si},0,1", *(f"~{{{register}}}" for register in _LOST)])


def synchronise_block(e: Emitter) -> None:
    layout = e.target.layout
    if (layout.warps == 1 or layout.warp is not None) and not e.warp_can_fork():
        return
    ir, relay, successor = e.ir, e.pointer("relay"), e.pointer("next")
    ahead = e.load("i32", ir.offset(relay, _AHEAD), align=4)
    passes = ahead.compare("ne", 0)
    if e.warp_can_fork():
        passes &= e.mask.compare("eq", e.field("live"))
    stack = ir.value(f"load ptr, ptr {ir.offset(successor, e.target.context_offsets['stack_pointer'])}")
    passes &= Value(ir, "i1", ir.value(f"icmp ne ptr {stack}, null"), Shape())

    def hand_over() -> list[Value]:
        e.store(ahead - 1, ir.offset(relay, _AHEAD), 4)
        ir.effect(f"store ptr {successor}, ptr {relay}")
        operands = f"ptr {e.field_address('stack_pointer')}, ptr {stack}"
        ir.value(f'call {{ptr, ptr}} asm sideeffect "{_SWITCH}", "{_CONSTRAINTS}"({operands})')
        return []

    def call() -> list[Value]:
        e.service("plain_barrier", "%warp", e.mask)
        return []

    e.either(passes, hand_over, call)
