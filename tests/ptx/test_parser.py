import contextlib
import os
import random
import struct

import pytest

from archsim.ptx.linker import Image, immediate_bits
from archsim.ptx.program import Program
from archsim.ptx.source_lines import SourceLine, source_lines
from archsim.ptx.syntax import Address, Immediate, PtxError, Register, Symbol
from archsim.runtime.modules import Module

HEADER = ".version 8.0\n.target sm_80, debug\n.address_size 64\n"
ANNOTATED = f"""{HEADER}
.file 1 "a // b.cu", 12, 34
.global .align 4 .u32 table[3] = {{1, 0x10, 010}};
.visible .entry k(.param .u64 .ptr .global .align 16 p, .param .align 8 .b8 s[12])
.maxntid 64, 2, 1 .maxnreg 32
{{
    .reg .b32 %r<3>; /* a comment; with }} braces */
    .loc 1 7 3, function_name $L__info_string0, inlined_at 1 9 2
    {{ .reg .b32 t; again: mov.b32 t, 1 << 4; }}
    {{ .reg .b32 t; .pragma "nounroll"; again: ld.global.u32 t, [table+-4]; }}
    ret;
}}
.section .debug_str {{ $L__info_string0: .b8 95, 0 }}
"""


def program(text, name="k"):
    image = Image([text], "test.ptx")
    return Program(image, image.units[0].functions[name])


@pytest.mark.parametrize("text", [ANNOTATED, "\ufeff" + ANNOTATED.replace("\n", "\r\n") + "\0"])
def test_directives_comments_and_scopes_leave_only_the_instructions(text):
    kernel = program(text)
    move, load, _ = kernel.instructions()
    assert move.operands[1] == Immediate(16)
    assert load.operands[1] == Address(Symbol("table"), -4)
    assert isinstance(move.operands[0], Register) and move.operands[0] != load.operands[0]
    assert (move.location, move.line) == ((1, 7), 12)
    assert kernel.kernel.directives["maxntid"] == (64, 2, 1)
    assert [(p.size, p.align) for p in kernel.kernel.parameters] == [(8, 8), (12, 8)]


def test_initial_values_hold_numbers_and_addresses():
    variables = """.global .u32 a[4] = {1, -2, 010}; .const .f32 b[] = {0f3FC00000, -0.25};
        .global .u64 c = generic(a)+8; .global .u8 d[2] = {0xFF(generic(a)), 0xFF00(generic(a))};"""
    image = Image([HEADER + variables], "test.ptx")
    initial = [image.initial_bytes(*definition, [0x1234, 0, 0, 0]) for definition in image.device_variables]
    assert initial == [
        struct.pack("3i", 1, -2, 8),
        struct.pack("2f", 1.5, -0.25),
        struct.pack("Q", 0x123C),
        b"\x34\x12",
    ]


def test_a_name_means_the_texts_own_definition_before_anothers_export():
    image = Image(
        [
            HEADER + ".func own() { ret; } .extern .func other();",
            HEADER + ".visible .func own() {} .visible .func other() {}",
        ],
        "test.ptx",
    )
    first, second = image.units
    assert (image.function(first, "own").unit, image.function(first, "other").unit) == (first, second)


def test_a_kernel_that_cannot_be_read_does_not_block_the_others():
    text = HEADER + ".entry bad() {\n add.u32 %r1,, 2; }\n.entry k() { ret; }"
    assert [instruction.opcode for instruction in program(text).instructions()] == ["ret"]
    with pytest.raises(PtxError, match=r"test\.ptx, PTX line 5, in bad"):
        program(text, "bad")


def kernel(body):
    return HEADER + ".entry k() { .reg .pred %p; .reg .b32 %r; " + body + " }"


def nested_loops(depth):
    heads = "".join(f"$l{n}: mov.b32 %r, 0; " for n in range(depth))
    return heads + "".join(f"@%p bra $l{n}; " for n in reversed(range(depth)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no .version"),
        (HEADER + ".entry k() { ret;", "line 4: the function's closing brace is missing"),
        (HEADER + ".entry k() { bra nowhere; }", "the label `nowhere` is not defined"),
        (HEADER + ".entry k() { mov.u32 a, " + "(" * 99 + "1; }", "nest deeper than 32"),
        (HEADER + ".entry k() { .reg .b32 a; mov.u32 a" + "|a" * 2000 + ", 1; }", "joins only two"),
        (HEADER + ".entry k() " + "{" * 999 + "}" * 999, "nest deeper than 256"),
        (HEADER.replace("64", "32"), "only `.address_size 64`"),
        (HEADER + "/* never closed" * 9000, r"line 4: cannot read `/\*"),
        (HEADER + ".global .b32 a[1000000][1000000];", "`a` takes more than 256 GiB"),
        (HEADER + ".global .align 0x100000000 .b8 a;", "not a power of two up to"),
        (HEADER + ".entry k(.param .b8 a[9999999]) { ret; }", "parameters take more than 1 MiB"),
        (kernel("ld.global.u32 %r;"), r"line 4, in k: `ld.global.u32` needs a result and an address"),
        (kernel("ld.global %r, [%r];"), "`ld.global` needs a type"),
        (kernel("shl.b64 %r, %r;"), "needs a result and two operands"),
        (kernel("shl.b64 %r, %r, 1, 1;"), "needs a result and two operands"),
        (kernel("call _, k, (%r);"), "the call has no target"),
        (kernel("cp.async.wait_group -1;"), "that is not negative"),
        (kernel("$a: brx.idx $a;"), "needs an index and a table of labels"),
        (kernel("@" + " " * 300_000 + "ret;"), "cannot read `@"),
        (kernel("call 5;"), "needs a function or a register to call"),
        (kernel("cp.async.ca.shared.global [%r], [%r], 99;"), "copies 4, 8 or 16 bytes"),
        (kernel("wmma.load.a.m99999n99999k16.f16 {%r}, [%r];"), "needs a smaller shape"),
        (kernel("ld.shared.v4.b128 {%r, %r, %r, %r}, [%r];"), "needs a vector of at most 32 bytes"),
        (kernel("mov.b32 %r, 0x10000000000000000;"), "more than 64 bits"),
        (kernel("mov.b32 %r, 0f3F8000000;"), "needs 8 hexadecimal digits"),
        (kernel(nested_loops(300)), "loops nest deeper than 256"),
    ],
    ids=lambda value: value[-30:],
)
def test_bad_ptx_is_refused_with_its_cause(text, message):
    with pytest.raises(PtxError, match=message):
        program(text)


def test_a_caller_on_an_impossible_line_is_left_out():
    text = ANNOTATED.replace("inlined_at 1 9", "inlined_at 1 " + "9" * 5000)
    assert set(source_lines(program(text)).values()) == {SourceLine("a // b.cu", 7)}


def test_a_large_array_costs_no_memory_until_it_is_used(memory):
    module = Module(memory, [HEADER + ".global .b32 a[4000000000] = {7};"], "test.ptx")
    address, size = module.symbol("a")
    assert (size, bytes(memory.read(address, 8))) == (16_000_000_000, b"\7" + bytes(7))
    assert os.fstat(memory.fd).st_blocks * 512 <= 4 << 20


def test_damaged_ptx_is_either_read_or_refused():
    rng, refused = random.Random(0), 0
    for _ in range(1500):
        start = rng.randrange(len(ANNOTATED))
        text = ANNOTATED[:start] + rng.choice(["", *"{}[](),;:@%."]) + ANNOTATED[start + rng.randrange(6) :]
        refused += 1
        with contextlib.suppress(PtxError):
            image = Image([text], "test.ptx")
            for function in image.units[0].functions.values():
                Program(image, function)
            refused -= 1
    assert 100 < refused < 1400


@pytest.mark.parametrize(("value", "bits"), [(65504, 0x7BFF), (65520, 0x7C00), (-(1 << 40), 0xFC00)])
def test_a_whole_number_too_large_for_a_half_is_infinite(value, bits):
    assert immediate_bits(Immediate(value), "f16") == bits


def test_a_shared_variable_that_only_a_vector_names_has_its_room():
    body = ".shared .align 4 .b8 tile[64]; .reg .b64 %wide; mov.b64 %wide, {tile, %r};"
    assert program(kernel(body)).static_shared_bytes == 64
