"""Turns a program into host code: generates IR, compiles it with LLVM, and keeps the object file on disk."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from typing import Any

import llvmlite

from archsim.cache import cache_folder, cached_bytes, content_key, sources_key
from archsim.errors import ArchsimError
from archsim.execute import _host, host_description
from archsim.execute.loader import LoadedObject
from archsim.ptx.codegen.layout import Layout
from archsim.ptx.program import Program


def _processor_key() -> str:
    """What LLVM would find out, without loading it."""
    facts = (host_description().get(name, "") for name in ("vendor_id", "cpu family", "model", "flags"))
    return os.environ.get("ARCHSIM_HOST_CPU") or " ".join(facts)


@functools.cache
def _generator_key() -> str:
    return content_key(llvmlite.__version__, str(_host.context_offsets()), sources_key("execute/compiler.py"))


@functools.cache
def _llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    # Sinking moves arithmetic below the checks of later loads, so that everything loaded has to be spilled.
    llvm.set_option("archsim", "-instcombine-code-sinking=false")
    llvm.set_option("archsim", "-disable-machine-sink")
    return llvm


def _has_avx512() -> bool:
    if name := os.environ.get("ARCHSIM_HOST_CPU"):
        return name == "x86-64-v4"
    return {"avx512bw", "avx512vl"} <= set(host_description().get("flags", "").split())


def _gathering() -> tuple[bool, bool]:
    """`Target.gathers` and `gathers_quickly`. Microcode has slowed Intel's before Sapphire Rapids."""
    if name := os.environ.get("ARCHSIM_HOST_CPU"):
        return name == "x86-64-v4", name == "x86-64-v4"
    facts = host_description()
    quickly = facts.get("vendor_id") == "GenuineIntel" and "avx512_fp16" in facts.get("flags", "").split()
    return quickly or (facts.get("vendor_id") == "AuthenticAMD" and _has_avx512()), quickly


def generate_ir(program: Program, layout: Layout, traced: bool, observed: bool = False) -> str:
    from archsim.ptx.codegen.emitter import Target
    from archsim.ptx.codegen.kernel import generate

    host = _has_avx512(), *_gathering()
    return generate(Target(program, layout, traced, _host.context_offsets(), observed, *host))


def compile_ir(text: str) -> bytes:
    llvm, name, features = _llvm(), os.environ.get("ARCHSIM_HOST_CPU"), ""
    if not name:
        name, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    target = llvm.Target.from_default_triple()
    machine = target.create_target_machine(cpu=name, features=features, opt=2, reloc="pic", codemodel="small")
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    # nvcc has optimised the code already. These passes only tidy up after the generator.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return bytes(machine.emit_object(module))


def _compile(program: Program, layout: Layout, traced: bool, observed: bool) -> bytes:
    try:
        return compile_ir(generate_ir(program, layout, traced, observed))
    except RuntimeError as error:
        raise ArchsimError(
            f"cannot compile {program.kernel.name}, whose PTX may be invalid: {error}"
        ) from error


def _key(program: Program, layout: Layout, traced: bool, observed: bool) -> str:
    return content_key(_generator_key(), program.key, str((layout, traced, observed)), _processor_key())


def is_compiled(program: Program, layout: Layout, traced: bool, observed: bool) -> bool:
    return (cache_folder("kernels") / _key(program, layout, traced, observed)).exists()


def object_code(program: Program, layout: Layout, traced: bool, observed: bool) -> bytes:
    variant = program, layout, traced, observed
    return cached_bytes("kernels", _key(*variant), lambda: _compile(*variant))


class HostCode:
    """A program's code, loaded for as long as this object lives."""

    def __init__(
        self,
        program: Program,
        layout: Layout,
        traced: bool,
        observed: bool = False,
        performers: Mapping[str, int] | None = None,
    ) -> None:
        """`performers` has the address of each for `Program.customs`."""
        code = object_code(program, layout, traced, observed)
        own = {f"archsim_performer_{name}": address for name, address in (performers or {}).items()}
        self._object = LoadedObject(code, _host.services() | own)
        self.runs_whole_blocks = "block" in self._object.symbols
        self.entry = self._object.symbols["block" if self.runs_whole_blocks else "kernel"]
