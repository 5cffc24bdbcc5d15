"""PTX: the parser and linker, every analysis, the tables for timing, and the IR."""

import contextlib
import re
import zlib
from pathlib import Path
from random import Random

import llvmlite.binding as llvm

import archsim
from archsim.execute.compiler import compile_ir, generate_ir
from archsim.ptx import dependence
from archsim.ptx.addresses import ARENA_BASE
from archsim.ptx.codegen.layout import Layout
from archsim.ptx.codegen.premises import Premises
from archsim.ptx.export import NotExportable, export
from archsim.ptx.reach import reach_of
from archsim.ptx.syntax import TYPE_BITS
from archsim.ptx.timing import segment_costs
from archsim.runtime.limits import resources_of
from archsim.runtime.memory import DeviceMemory
from archsim.runtime.modules import Kernel, Module
from archsim.system.gpu_table import table_of
from archsim.toolchain import Resources
from archsim.toolchain.ptxas import objection
from benchmarks.fuzzing import mutation, ptx_samples
from benchmarks.fuzzing.reader import Files

_FRAME = """.version 8.4
.target sm_90
.address_size 64
.file 1 "a.cu"
.global .align 8 .u64 table[2] = {generic(helper), 0x10};
.const .align 4 .f32 weights[2][2] = {{0f3F800000, -1.5}, {2, 3e1}};
.extern .shared .align 16 .b8 dynamic[];
.func (.reg .b32 %out) helper(.reg .b32 %in)
{
add.s32 %out, %in, 1;
ret;
}
.visible .entry k(.param .u64 data, .param .align 8 .b8 rest[16])
.maxntid 256, 1, 1
{
.reg .pred %p<8>; .reg .b16 %rs<8>; .reg .b32 %r<8>; .reg .b64 %rd<8>; .reg .f32 %f<8>; .reg .f64 %fd<8>;
.local .align 8 .b8 depot[32];
.shared .align 16 .b8 tile[256];
.loc 1 2 3
ld.param.u64 %rd1, [data];
mov.u32 %r1, %tid.x;
$again:
BODY
setp.lt.u32 %p1, %r0, %r1;
@%p1 bra $again;
st.global.v2.u32 [%rd1], {%r0, %r1};
st.global.u64 [%rd1+8], %rd0;
ret;
}
"""
_STATEMENTS = (
    "call (%r2), helper, (%r1);",
    "{ .param .b32 a; .param .b32 b; call.uni (a), %rd1, (b), any; }",
    "$ways: .branchtargets $again, $next; brx.idx %r1, $ways; $next:",
    "@%p2 bra $on; exit; $on:",
    "ld.const.f32 %f1, [weights+4];",
    "mov.u64 %rd2, depot; st.local.u32 [%rd2+4], %r1;",
    "ld.volatile.shared.u32 %r0, [tile];",
    "atom.global.cas.b32 %r0, [%rd1], %r1, %r2;",
    "cp.async.cg.shared.global [tile], [%rd1], 16, %r2; cp.async.commit_group; cp.async.wait_group 0;",
    "mbarrier.test_wait.shared.b64 %p1, [tile], %rd2;",
    "tex.2d.v4.f32.f32 {%f0, %f1, %f2, %f3}, [%rd1, {%f4, %f5}];",
    "sust.b.1d.b32.trap [%rd1, {%r1}], {%r2};",
    "bar.red.popc.u32 %r0, 1, 64, !%p1;",
    "alloca.u64 %rd2, 16, 8;",
    "custom.lane::mine {%r0}, {%r1};",
)
_OPERANDS = (
    *("%p1", "!%p1", "%rs1", "%r1", "-%r1", "%r1.b0", "%rd1", "%f1", "%fd1", "%r9", "_", "%r1|%p1"),
    *("0", "-1", "33", "1<<40", "0xffffffffffffffffff", "1.5", "1e999", "0f7FC00000", "0d3FF0000000000000"),
    *("WARP_SZ", "%tid.x", "%tid", "%clock64", "%laneid", "%nowhere"),
    *("data", "rest+4", "table", "tile", "depot", "dynamic", "helper", "k", "$again"),
    *("[%rd1]", "[%r1+4]", "[%p1]", "[data]", "[rest+99]", "[tile+-4]", "[0]", "[k]", "[]", "[%rd1, {%r1}]"),
    *("{}", "{%r1}", "{%r1, %r2}", "{%r1, _, 0}", "{%f0, %f1, %f2, %f3}", "{{%r1}}", "()", "(%r1)"),
)
_DIRECTIVES = (
    *(".reg", ".global", ".shared", ".local", ".const", ".param", ".entry", ".func", ".extern", ".weak"),
    *(".align", ".alias a, b;", ".section", ".pragma", ".attribute(", ".loc", ".file", ".v4", ".pred"),
    *(".b128", ".b1", ".ptr", ".reqntid", ".branchtargets", ".texref"),
    *("= {1}", "[]", "<4>", '"', "/*", "//", ";"),
)
_GROWING = (
    ("BODY", "$l{0}: add.s32 %r1, %r1, 1;\n", "@%p1 bra $l{0};\n"),
    ("BODY", "@%p1 bra $l{0};\n", "$l{0}: add.s32 %r1, %r1, 1;\n"),
    ("BODY", ".reg .b32 a{1}; add.s32 a{1}, %r1, 1;\n", "add.s32 %r0, %r0, a{1};\n"),
    ("BODY", ".reg .b64 a{1}; mov.b64 a{1}, {{a{0}, a{0}}};\n", ""),
    ("BODY", ".shared .b32 s{0}; ld.shared.b32 %r0, [s{0}];\n", ""),
    ("ret;\n}", "call f{0};}} .func f{0}() {{\n", ""),
)
"""Where in the frame each goes, a piece that is repeated with its number and the next, and what closes it."""
_STATEMENT = re.compile(r"(?<![\w.$%@])([a-z]\w*+)((?:\.[\w:]++)*+)(?:\s++([^;:]{0,2000}+))?;")
_OPERAND = re.compile(r"(?:\[[^\]]*\]|\{[^}]*\}|\([^)]*\)|[^,])+")
_ARGUMENTS = (0, 1, 1024, (1 << 64) - 1, 1 << 31, ARENA_BASE + 256)
_BLOCKS = ((128, 1, 1), (16, 16, 1), (7, 5, 3))
_MOST_KERNELS = 2


class Fuzzer:
    place = r"module\.ptx|\bkernel \S|cannot compile \S"
    holds_programs = False

    def __init__(self, use_nvcc: bool) -> None:
        modules = ptx_samples.modules(use_nvcc)
        self._kernels = [kernel for module in modules for kernel in ptx_samples.small_kernels(module)]
        self._statements = list(ptx_samples.statements(modules).values())
        names = [
            each[1] + each[2] for group in self._statements for each in _STATEMENT.finditer("".join(group))
        ]
        self._opcodes = sorted(
            {name.partition(".")[0] for name in names} | {"bra", "brx", "call", "ret", "cp"}
        )
        self._modifiers = sorted({part for name in names for part in name.split(".")[1:]})
        self._statements += [[each] for each in _STATEMENTS]
        self._config = archsim.load_config("h100")

    def samples(self) -> list[Files]:
        return [{"module.ptx": text.encode()} for text in (_FRAME.replace("BODY", ""), *self._kernels[:2])]

    def mutant(self, rng: Random) -> Files:
        if rng.random() < 0.004:
            text = _grown(rng)
        elif rng.random() < 0.2:
            text = rng.choice(self._kernels)
            text = mutation.several(rng, text, lambda old: self._changed(rng, old, 0.5))
        else:
            body = "\n".join(rng.choice(rng.choice(self._statements)) for _ in range(rng.randint(1, 3)))
            if rng.random() < 0.75:
                text = _FRAME.replace(
                    "BODY", mutation.several(rng, body, lambda old: self._changed(rng, old, 0.8))
                )
            else:
                text = mutation.several(
                    rng, _FRAME.replace("BODY", body), lambda old: self._changed(rng, old, 0.1)
                )
        return {"module.ptx": mutation.encoded(text)}

    def _changed(self, rng: Random, text: str, by_form: float) -> str:
        """`by_form` is the share of changes that leave an instruction readable."""
        if not (statements := list(_STATEMENT.finditer(text))) or rng.random() > by_form:
            return mutation.text(rng, text, rng.choice((_DIRECTIVES, _OPERANDS)))
        found = rng.choice(statements)
        guard, opcode, modifiers = "", found[1], found[2].split(".")[1:]
        operands = _OPERAND.findall(found[3] or "")
        at = rng.randrange(len(operands) or 1)
        match rng.randrange(12):
            case 0:
                opcode = rng.choice(self._opcodes)
            case 1:
                modifiers = mutation.items(rng, modifiers)
            case 2:
                modifiers.insert(rng.randint(0, len(modifiers)), rng.choice(self._modifiers))
            case 3:
                modifiers = [rng.choice(list(TYPE_BITS)) if each in TYPE_BITS else each for each in modifiers]
            case 4:
                modifiers = mutation.number_in(rng, ".".join(modifiers)).split(".")
            case 5 | 6:
                operands = mutation.items(rng, operands)
            case 7:
                operands.insert(at, rng.choice(_OPERANDS))
            case 8:
                guard = rng.choice(("@%p1 ", "@!%p2 "))
            case _:
                operands[at : at + 1] = [rng.choice(_OPERANDS)]
        statement = f"{guard}{'.'.join([opcode, *modifiers])} {', '.join(operands)};"
        return text[: found.start()] + statement + text[found.end() :]

    def read(self, folder: Path) -> None:
        data = (folder / "module.ptx").read_bytes()
        with contextlib.closing(DeviceMemory()) as memory:
            module = Module(memory, [data.decode(errors="replace")], "module.ptx")
            for kernel in filter(None, map(module.kernel, module.kernel_names[:_MOST_KERNELS])):
                self._use(kernel, Random(zlib.crc32(data)))

    def _use(self, kernel: Kernel, rng: Random) -> None:
        program, gpu = kernel.program, self._config.gpu
        for analysis in (
            reach_of,
            dependence.inputs_of_paths,
            dependence.inputs_of_accesses,
            dependence.loads_pointers,
            dependence.names_managed_variable,
            dependence.waits_for_memory,
        ):
            analysis(program)
        with contextlib.suppress(NotExportable):
            export(program, kernel.module.addresses, 90)
        text = generate_ir(program, *_variant(kernel, rng))
        try:
            if (share := rng.random()) < 0.03:
                compile_ir(text)
            elif share < 0.5:
                llvm.parse_assembly(text).verify()
        except RuntimeError as error:
            # archsim then refuses the kernel, which is only right if its PTX is invalid.
            if not objection(kernel.source, kernel.name, 90):
                raise
            raise archsim.ArchsimError(f"cannot compile {kernel.name}: {error}") from None
        assumed = Resources(rng.choice((16, 64)), 64, rng.choice((0, 64)), assumed=True)
        table_of(kernel, resources_of(kernel, gpu) if rng.random() < 0.02 else assumed, self._config)
        segment_costs(program, gpu)


def _variant(kernel: Kernel, rng: Random) -> tuple[Layout, bool, bool]:
    traced, observed = rng.choice(((False, False), (True, False), (False, True)))
    exact = not (traced or observed) and rng.random() < 0.5
    layout = Layout.of(rng.choice(_BLOCKS), kernel.program.thread_axes_read, exact)
    if exact and rng.random() < 0.5:
        size = kernel.parameter_bytes
        arguments = sum(rng.choice(_ARGUMENTS) << 8 * offset for offset in range(0, size, 8))
        layout = layout._replace(premises=Premises.of(rng.choice(_BLOCKS), arguments, 0, size))
    return layout, traced, observed


def _grown(rng: Random) -> str:
    """Sound PTX with very many of something, nested or in a chain."""
    place, opening, closing = rng.choice(_GROWING)
    numbers = range(rng.choice((3, 30, 250, 600)))
    text = "".join(opening.format(n, n + 1) for n in numbers)
    text += "".join(closing.format(n, n + 1) for n in reversed(numbers))
    frame = _FRAME.replace("BODY", ".reg .b64 a0; mov.u64 a0, 0; call (%r2), helper, (%r1);\nBODY")
    return frame.replace(place, text + place, 1).replace("BODY", "")
