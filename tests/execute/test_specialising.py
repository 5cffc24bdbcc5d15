"""A kernel that has run for long is compiled for its grid and arguments, which must change only its speed."""

import dataclasses
import struct

import numpy as np
import pytest

from archsim.execute import compiler
from archsim.execute.backend import Progress
from archsim.ptx.addresses import ARENA_BASE, ARENA_BYTES
from archsim.ptx.codegen.premises import Premises
from archsim.runtime.faults import DeviceFault
from archsim.runtime.modules import Module
from tests.execute.conftest import HEADER, REGISTERS
from tests.execute.structured_programs import BLOCKS_IN_GRID, TOP, StructuredProgram
from tests.execute.test_control import OWN_WORD

BLOCKS = [(64, 1, 1), (16, 4, 1), (16, 1, 1), (48, 1, 1), (32, 3, 1), (12, 5, 1)]
WORD = ".shared .b32 word;"


@pytest.fixture
def loaded(bench, monkeypatch):
    """The premises of each specialised code that is loaded, and whether it runs whole blocks."""
    found, load = [], compiler.HostCode.__init__

    def record(code, program, layout, *rest):
        load(code, program, layout, *rest)
        if layout.premises:
            found.append((layout.premises, code.runs_whole_blocks))

    monkeypatch.setattr(compiler.HostCode, "__init__", record)
    bench.executor.specialise_after = 0
    return found


def both_ways(bench, body, values, top="", **options):
    """Returns the array, which must be the same without specialising, as must the counts."""
    bench.executor.specialise_after = None
    plain, counts = bench.run(body, values, top, **options), bench.last.segment_counts
    bench.executor.specialise_after = 0
    special = bench.run(body, values, top, **options)
    assert np.array_equal(special, plain)
    assert bench.last.segment_counts == counts
    return special


@pytest.mark.parametrize("seed", range(len(BLOCKS)))
def test_branches_loops_and_shared_memory_give_the_same_results_and_counts(bench, loaded, seed):
    program = StructuredProgram(seed, BLOCKS[seed % len(BLOCKS)])
    options = {"number": program.number, "grid": (BLOCKS_IN_GRID, 1, 1), "block": program.block}
    assert np.array_equal(
        both_ways(bench, program.text, program.memory(), TOP, **options), program.expected()
    )
    assert len(loaded) == 1


def test_each_warp_of_a_whole_block_knows_its_threads_and_sees_the_others_after_a_barrier(bench, loaded):
    body = """mov.u32 %r1, %tid.x; mov.u32 %r2, %tid.y; mov.u32 %r3, %tid.z; mov.u32 %r4, %warpid;
        mad.lo.u32 %r5, %r3, 5, %r2; mad.lo.u32 %r6, %r5, 7, %r1; setp.ge.u32 %p1, %r6, %r0; @%p1 ret;
        mov.u32 %r7, tile; mad.lo.u32 %r8, %r6, 4, %r7; mad.lo.u32 %r9, %r4, 1000, %r6;
        st.shared.u32 [%r8], %r9; bar.sync 0;
        mad.lo.s32 %r10, %r6, -4, %r7; ld.shared.u32 %r11, [%r10+396];
        mad.wide.u32 %d1, %r6, 4, %d0; st.global.u32 [%d1], %r11;"""
    top = ".shared .align 4 .b8 tile[420];"
    out = both_ways(bench, body, np.zeros(105, np.uint32), top, number=100, block=(7, 5, 3))
    assert out.tolist() == [n // 32 * 1000 + n for n in reversed(range(100))] + [0] * 5
    assert [whole for _, whole in loaded] == [True]


@pytest.mark.parametrize(
    ("start", "is_whole"),
    [
        ("mov.u32 %r9, %r0;", True),
        ("shr.u32 %r9, %r0, %r3;", True),
        ("setp.lt.u32 %p2, %r1, 64; mov.u32 %r9, 64; @%p2 bra on; mov.u32 %r9, 32; on:", False),
    ],
    ids=["same for all", "same for a block", "chosen by a warp"],
)
def test_warps_go_round_a_loop_with_a_barrier_together(bench, loaded, start, is_whole):
    body = f"""{OWN_WORD} mov.u32 %r5, sums; mad.lo.u32 %r6, %r1, 4, %r5; st.shared.u32 [%r6], %r1; {start}
        top: bar.sync 0; setp.ge.u32 %p1, %r1, %r9; @%p1 bra next;
        mad.lo.u32 %r7, %r9, 4, %r6; ld.shared.u32 %r7, [%r7]; ld.shared.u32 %r8, [%r6];
        add.u32 %r8, %r8, %r7; st.shared.u32 [%r6], %r8; st.global.u32 [%d1], %r8;
        next: shr.u32 %r9, %r9, 1; setp.ne.u32 %p3, %r9, 0; @%p3 bra top; st.global.u32 [%d1+1024], 1;"""
    options = {"number": 64, "grid": (2, 1, 1), "block": (128, 1, 1)}
    out = both_ways(bench, body, np.zeros((4, 128), np.uint32), ".shared .b32 sums[128];", **options)
    assert out[:2, 0].tolist() == [sum(range(128)), sum(range(64 if "%r3" in start else 128))]
    assert [whole for _, whole in loaded] == [is_whole]


@pytest.mark.parametrize(
    ("before", "is_whole"),
    [
        ("", True),
        ("shr.u32 %r7, %r1, 5; setp.eq.u32 %p1, %r7, 3; @%p1 ret; bar.sync 0;", False),
        (
            "mul.lo.u32 %r7, %r1, -999; top: add.s32 %r7, %r7, 1; setp.lt.s32 %p1, %r7, -1; @%p1 bra top;",
            False,
        ),
    ],
    ids=["at once", "after an exit", "after a long loop"],
)
def test_atomics_whose_order_shows_keep_it(bench, loaded, before, is_whole):
    body = f"{OWN_WORD} xor.b32 %r1, %r1, {127 * ('top' in before)}; {before}"
    body += "atom.shared.add.u32 %r5, [word], 1; st.global.u32 [%d1], %r5;"
    assert both_ways(bench, body, np.zeros(128, np.uint32), WORD, block=(128, 1, 1)).max() >= 95
    assert [whole for _, whole in loaded] == [is_whole]


@pytest.mark.parametrize(
    "wait",
    [
        "top: ld.shared.u32 %r5, [word]; setp.eq.u32 %p2, %r5, 0; @%p2 bra top;",
        "top: ld.volatile.shared.u32 %r5, [word]; setp.eq.u32 %p2, %r5, 0; @%p2 bra top;",
        "bar.sync 0; ld.shared.u32 %r5, [word];",
    ],
    ids=["plain load", "volatile load", "another barrier"],
)
def test_a_warp_can_still_wait_for_a_later_one(bench, loaded, wait):
    body = f"""{OWN_WORD} setp.ge.u32 %p1, %r1, 32; @%p1 bra later; {wait} st.global.u32 [%d1], %r5; ret;
        later: st.shared.u32 [word], 7; bar.sync 0;"""
    assert both_ways(bench, body, np.zeros(32, np.uint32), WORD, block=(64, 1, 1)).tolist() == [7] * 32
    assert [whole for _, whole in loaded] == [False]


@pytest.mark.parametrize(
    ("access", "message"),
    [
        ("st.global.u32 [%d0+2], 1", r"thread \(6,4,0\): misaligned"),
        ("st.global.u32 [%d0+0x40000000], 1", "warp 2: illegal access at global"),
        ("st.global.u32 [%d0+-0x40000000], 1", "illegal access .*at global"),
        ("st.shared.u32 [word+0x10000], 1", r"thread \(6,4,0\): illegal access of 4 bytes at shared"),
    ],
)
def test_a_wild_access_still_faults_and_names_its_thread(bench, loaded, access, message):
    body = "mov.u32 %r1, %tid.x; mov.u32 %r2, %tid.y; mad.lo.u32 %r3, %r2, 16, %r1; setp.eq.u32 %p1, %r3, 70;"
    with pytest.raises(DeviceFault, match=message):
        bench.run(f"{body} @!%p1 ret; {access};", np.zeros(9), WORD, block=(16, 8, 1))
    assert [whole for _, whole in loaded] == [True]


@pytest.mark.parametrize("declaration", ["tile[512]", "tile[]"])
@pytest.mark.parametrize(
    ("before", "filled"),
    [
        ("st.shared.u32 [%r6], 7;", lambda block, word: word < 64),
        ("st.shared.u8 [%r6+128], 7;", lambda block, word: 32 <= word < 96),
        ("@%p1 st.shared.u32 [%r6], 7;", lambda block, word: word < 64 and block == 0),
        ("@!%p1 bra on; st.shared.u32 [%r6], 7; on:", lambda block, word: word < 64 and block == 0),
        ("@!%p2 bra on; st.shared.u32 [%r6], 7; on:", lambda block, word: word < 40),
        (
            "ld.shared.u32 %r7, [%r6]; add.u32 %r7, %r7, 7; st.shared.u32 [%r6], %r7;",
            lambda block, word: word < 64,
        ),
    ],
    ids=["all", "bytes", "guarded", "one block", "some lanes", "read first"],
)
def test_a_block_never_sees_what_an_earlier_one_left_in_shared_memory(
    bench, loaded, before, filled, declaration
):
    body = f"""{OWN_WORD} mov.u32 %r5, tile; mad.lo.u32 %r6, %r1, 4, %r5; mad.lo.u32 %r8, %r1, 8, %r5;
        setp.eq.u32 %p1, %r3, 0; setp.lt.u32 %p2, %r1, 40; {before} bar.sync 0;
        ld.shared.u64 %d2, [%r8]; mad.wide.u32 %d3, %r4, 8, %d0; st.global.u64 [%d3], %d2;
        st.shared.u64 [%r8], -1;"""
    is_dynamic = declaration == "tile[]"
    top = f"{'.extern' * is_dynamic} .shared .align 8 .b8 {declaration};"
    options = {"grid": (9, 1, 1), "block": (64, 1, 1), "dynamic_shared_bytes": 512 * is_dynamic}
    out = both_ways(bench, body, np.ones((9, 128), np.uint32), top, **options)
    assert out.tolist() == [[7 * filled(block, word) for word in range(128)] for block in range(9)]
    assert [whole for _, whole in loaded] == [True]


def test_the_largest_arguments_can_be_premises(bench, loaded):
    entry = ".visible .entry k(.param .u64 data, .param .align 4 .b8 table[4088])"
    body = "ld.param.u64 %d0, [data]; ld.param.u32 %r0, [table+4084]; st.global.u32 [%d0], %r0;"
    kernel = Module(bench.memory, [f"{HEADER}{entry} {{ {REGISTERS} {body} }}"], "large").kernel("k")
    address, out = bench.array(np.zeros(1, np.uint32))
    parameters = struct.pack("Q1022I", address, *range(1022))
    bench.executor.start(dataclasses.replace(bench.launch(kernel, 0), parameters=parameters), 0).resume()
    assert out[0] == loaded[0][0].constant(4092, 32) == 1021


class Counter:
    """Launches a kernel whose threads each write `number` plus the grid's size, if they come before it."""

    def __init__(self, bench):
        self.bench = bench
        self.kernel = bench.kernel(
            f"{OWN_WORD} mov.u32 %r5, %nctaid.x; add.u32 %r5, %r5, %r0; setp.lt.u32 %p1, %r4, %r0;"
            "@%p1 st.global.u32 [%d1], %r5;"
        )

    def check(self, number, blocks, offset=0, repeats=False):
        address, out = self.bench.array(np.zeros(offset + 64 * blocks, np.uint32))
        launch = self.bench.launch(self.kernel, address + 4 * offset, number, (blocks, 1, 1), (64, 1, 1))
        run = self.bench.executor.repeater(launch) if repeats else None
        if not run or not isinstance(run(launch.parameters, 0), tuple):
            assert self.bench.executor.start(launch, 0).resume() is Progress.FINISHED
        assert out[offset:].tolist() == [(number + blocks) * (n < number) for n in range(64 * blocks)]


@pytest.mark.parametrize("repeats", [False, True])
def test_launches_that_break_the_premises_get_other_code_but_only_a_few_times(bench, loaded, repeats):
    counter = Counter(bench)
    for number, blocks, offset in [(64, 2, 0), (64, 2, 8), (96, 2, 0), (128, 2, 0), (96, 3, 0), (70, 3, 1)]:
        counter.check(number, blocks, offset, repeats)
    assert [(premises.grid, premises.constant(8, 32), premises.zeros(8, 32)) for premises, _ in loaded] == [
        ((2, 1, 1), 64, 6),
        ((2, 1, 1), None, 5),
        (None, None, 5),
    ]


@pytest.mark.parametrize("repeats", [False, True])
def test_a_kernel_is_specialised_once_it_has_worked_enough_and_for_its_later_launches(bench, loaded, repeats):
    """A block runs one segment in each of its two warps, and the executor has two threads."""
    bench.executor.specialise_after = 20
    counter = Counter(bench)
    counter.check(5, 2)
    for _ in range(6):
        counter.check(100, 3, repeats=repeats)
    assert not loaded
    counter.check(100, 3, repeats=repeats)
    assert [(premises.grid, premises.constant(8, 32)) for premises, _ in loaded] == [((3, 1, 1), 100)]


def test_only_an_address_that_is_far_from_the_arenas_end_goes_unchecked():
    words = [ARENA_BASE + 256, ARENA_BASE + ARENA_BYTES - 256, ARENA_BASE - 256, ARENA_BASE + 512]
    arguments = int.from_bytes(struct.pack("4Q", *words), "little")
    premises = Premises.of(None, arguments, varied=ARENA_BASE << 192, size=32)
    assert [premises.is_pointer(8 * n) for n in range(4)] == [True, False, False, False]
    assert premises.hold((1, 1, 1), arguments + 4096)
    assert not premises.hold((1, 1, 1), arguments + 4)
    assert not premises.hold((1, 1, 1), arguments - ARENA_BASE)
