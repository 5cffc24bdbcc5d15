"""A whole program as an LLVM module."""

from archsim.ptx.codegen.assembler import ModuleText
from archsim.ptx.codegen.emitter import Target
from archsim.ptx.codegen.routine import emit_routine
from archsim.ptx.codegen.whole_block import emit_whole_block


def generate(target: Target) -> str:
    """IR whose function `kernel` runs one warp, given its context. With premises, it may instead have a
    function `block`, which runs all of a block's warps in the first one's context."""
    if target.layout.premises and (module := emit_whole_block(target)):
        return str(module)
    module = ModuleText()
    for routine in target.program.routines.values():
        emit_routine(module, target, routine)
    return str(module)
