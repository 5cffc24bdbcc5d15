import numpy as np
import pytest

from archsim.errors import ArchsimError
from archsim.execute.backend import Progress
from archsim.execute.host import HostExecutor
from archsim.ptx.addresses import GRANULE_BYTES
from archsim.runtime.faults import DeviceFault, FaultKind

OWN_WORD = "mov.u32 %r1, %tid.x; mad.wide.u32 %d1, %r1, 4, %d0;"
SPIN = "top: ld.volatile.global.u32 %r1, [%d0]; setp.eq.u32 %p1, %r1, 0; @%p1 bra top;"


def words(count=32):
    return np.zeros(count, np.uint32)


def test_a_loop_with_two_entries_runs_each_lane_its_own_way(bench):
    body = f"""{OWN_WORD} mov.u32 %r2, 0; and.b32 %r3, %r1, 1; setp.eq.u32 %p1, %r3, 1; @%p1 bra second;
        first: add.u32 %r2, %r2, 100;
        second: add.u32 %r2, %r2, 1; mul.lo.u32 %r4, %r1, 20; setp.lt.u32 %p2, %r2, %r4; @%p2 bra first;
        st.global.u32 [%d1], %r2;"""

    def expected(lane):
        total = 1 if lane % 2 else 101
        while total < 20 * lane:
            total += 101
        return total

    assert bench.run(body, words()).tolist() == [expected(lane) for lane in range(32)]


def test_a_branch_table_sends_each_lane_to_its_target(bench):
    body = f"""{OWN_WORD} rem.u32 %r2, %r1, 3; table: .branchtargets a, b, a; brx.idx %r2, table;
        a: mov.u32 %r3, 7; bra end; b: mov.u32 %r3, 9; end: st.global.u32 [%d1], %r3;"""
    assert bench.run(body, words()).tolist() == [9 if lane % 3 == 1 else 7 for lane in range(32)]


def test_functions_take_and_give_registers(bench):
    top = ".func (.reg .u32 r) twice(.reg .u32 a) { add.u32 r, a, a; ret; }"
    out = bench.run(f"{OWN_WORD} call (%r2), twice, (%r1); st.global.u32 [%d1], %r2;", words(), top)
    assert out.tolist() == list(range(0, 64, 2))


def test_lanes_exchange_values_from_the_two_arms_of_a_branch(bench):
    body = f"""{OWN_WORD} setp.lt.u32 %p1, %r1, 16; @%p1 bra low;
        add.u32 %r2, %r1, 100; shfl.sync.bfly.b32 %r3, %r2, 16, 31, -1; bra end;
        low: shfl.sync.bfly.b32 %r3, %r1, 16, 31, -1;
        end: bar.sync 0; st.global.u32 [%d1], %r3;"""
    assert bench.run(body, words()).tolist() == [*range(116, 132), *range(16)]


def test_segment_counts_are_per_warp(bench):
    bench.run(
        "mov.u32 %r1, 0; top: add.u32 %r1, %r1, 1; setp.lt.u32 %p1, %r1, 10; @%p1 bra top;",
        words(),
        grid=(3, 1, 1),
        block=(33, 1, 1),
    )
    assert list(bench.last.segment_counts) == [6, 60, 6]


def test_warps_that_cannot_tell_themselves_apart_keep_in_step(bench):
    body = f"""{OWN_WORD} ld.global.u32 %r2, [%d1]; mov.u32 %r3, 0;
        top: add.u32 %r2, %r2, 1; st.global.u32 [%d1], %r2;
        add.u32 %r3, %r3, 1; setp.lt.u32 %p1, %r3, 5; @%p1 bra top;"""
    assert bench.run(body, words(), block=(32, 8, 1)).tolist() == [5] * 32


def test_a_block_can_wait_for_a_later_one(bench):
    body = f"""mov.u32 %r2, %ctaid.x; setp.eq.u32 %p2, %r2, 40; @%p2 st.volatile.global.u32 [%d0], 1;
        {SPIN} red.global.add.u32 [%d0+4], 1;"""
    assert bench.run(body, words(2), grid=(41, 1, 1)).tolist() == [1, 41 * 32]


def test_a_kernel_that_polls_is_stuck_until_memory_changes(bench):
    address, view = bench.array(words(1))
    run = bench.executor.start(bench.launch(bench.kernel(SPIN), address), 0)
    assert (run.resume(), run.stuck) == (Progress.STALLED, True)
    assert run.describe_wait() == "block (0,0,0): warp 0 polling memory"
    view[0] = 1
    assert run.resume() is Progress.FINISHED


def test_polling_with_a_count_of_tries_is_never_stuck(bench):
    body = """mov.u32 %r2, 0; top: ld.volatile.global.u32 %r1, [%d0]; add.u32 %r2, %r2, 1;
        setp.eq.u32 %p1, %r1, 0; setp.lt.and.u32 %p1, %r2, 500, %p1; @%p1 bra top;
        st.global.u32 [%d0+4], %r2;"""
    assert bench.run(body, words(2)).tolist() == [0, 500]


def test_an_endless_loop_gives_control_back(bench):
    run = bench.executor.start(bench.launch(bench.kernel("top: bra top;"), 0), 0)
    assert run.resume() is Progress.RUNNING


def test_a_barrier_that_can_never_fill_says_who_waits_for_what(bench):
    body = "mov.u32 %r1, %tid.x; shr.u32 %r2, %r1, 5; bar.sync %r2;"
    with pytest.raises(
        ArchsimError, match=r"deadlock.*warp 0 at barrier 0, waiting for warp 1; warp 1 at barrier 1"
    ):
        bench.run(body, words(), block=(64, 1, 1))


def test_float_atomics_add_in_block_order_on_any_number_of_threads(bench):
    body = """mov.u32 %r1, %ctaid.x; cvt.rn.f32.u32 %r2, %r1; mul.f32 %r2, %r2, 0.1;
        red.global.add.f32 [%d0], %r2;"""
    out = bench.run(body, np.zeros(1, np.float32), grid=(20000, 1, 1), block=(1, 1, 1))
    assert out[0] == np.cumsum(np.arange(20000, dtype=np.float32) * np.float32(0.1))[-1]


@pytest.mark.parametrize("threads", [2, 3, 7])
@pytest.mark.parametrize("blocks", [1, 5, 1000, 60001])
def test_every_block_runs_once_however_threads_share_them(bench, threads, blocks):
    bench.executor = HostExecutor(bench.memory, bench.executor.machine, threads)
    body = """mov.u32 %r1, %ctaid.x; mad.wide.u32 %d1, %r1, 4, %d0;
        ld.global.u32 %r2, [%d1]; add.u32 %r2, %r2, 1; st.global.u32 [%d1], %r2;"""
    out = bench.run(body, words(blocks + 1), grid=(blocks, 1, 1), block=(1, 1, 1))
    assert out.tolist() == [1] * blocks + [0]
    assert bench.last.blocks_done == blocks


def test_inactive_lanes_may_point_past_the_end_of_memory(bench):
    address = bench.memory.allocate(GRANULE_BYTES, align=GRANULE_BYTES) + GRANULE_BYTES - 16
    kernel = bench.kernel(
        f"{OWN_WORD} setp.lt.u32 %p1, %r1, %r0; @%p1 ld.global.u32 %r2, [%d1]; @%p1 st.global.u32 [%d1], %r2;"
    )
    assert bench.executor.start(bench.launch(kernel, address, 4), 0).resume() is Progress.FINISHED
    with pytest.raises(DeviceFault, match=f"illegal access at global address {address + 16:#x}"):
        bench.executor.start(bench.launch(kernel, address, 5), 0).resume()


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (f"{OWN_WORD} st.global.u32 [%d1+2], 0;", FaultKind.MISALIGNED_ADDRESS),
        ("mov.u64 %d1, 0; st.u32 [%d1], 0;", FaultKind.ILLEGAL_ADDRESS),
        (
            "mov.u32 %r1, %tid.x; mul.lo.u32 %r1, %r1, 4096; st.shared.u32 [%r1], 0;",
            FaultKind.ILLEGAL_ADDRESS,
        ),
        (".local .b32 a[4]; st.local.u32 [a+64], 0;", FaultKind.ILLEGAL_ADDRESS),
        ("ld.param.u32 %r1, [number+4096]; st.global.u32 [%d0], %r1;", FaultKind.ILLEGAL_ADDRESS),
        ("shape: .callprototype _ (); call %d0, (), shape;", FaultKind.INVALID_PC),
        ("call forever, ();", FaultKind.STACK_OVERFLOW),
        ("trap;", FaultKind.TRAP),
    ],
)
def test_a_kernels_error_is_reported_as_cuda_would(bench, body, kind):
    with pytest.raises(DeviceFault, match=r"kernel k, block \(0,0,0\)") as caught:
        bench.run(body, words(64), ".func forever() { call forever, (); ret; }")
    assert caught.value.kind is kind


def test_an_unknown_instruction_is_refused_by_name_only_when_reached(bench):
    body = "setp.ne.u32 %p1, %r0, 0; @%p1 add.rn.f32x2 %d1, %d0, %d0; st.global.u32 [%d0], 3;"
    assert bench.run(body, words(1), number=0).tolist() == [3]
    with pytest.raises(ArchsimError, match=r"cannot execute `add\.rn\.f32x2` \(PTX line 9\)"):
        bench.run(body, words(1), number=1)


@pytest.mark.parametrize("name", ["setp.s32", "setp.nan.u32", "setp.equ.s32"])
def test_a_comparison_of_integers_needs_a_relation_of_theirs(bench, name):
    body = f"mov.u32 %r1, %tid.x; {name} %p1, %r1, 5; @%p1 st.global.u32 [%d0], 3;"
    with pytest.raises(ArchsimError, match=f"cannot execute `{name}`"):
        bench.run(body, words(1))


def test_a_local_variable_outside_any_function_is_refused_by_name(bench):
    with pytest.raises(ArchsimError, match=r"`depot` is a `\.local` variable outside any function"):
        bench.run("mov.u64 %d1, depot;", words(1), top=".local .align 8 .b8 depot[32];")


def test_thread_numbers_past_32_bits_do_not_wrap(bench):
    body = """mov.u32 %r1, %tid.x; mov.u32 %r2, %ntid.x; cvt.u64.u32 %d1, %r1;
        mad.wide.u32 %d2, %r0, %r2, %d1; mad.wide.u32 %d3, %r1, 8, %d0; st.global.u64 [%d3], %d2;"""
    out = bench.run(body, np.zeros(32, np.uint64), number=2**31)
    assert out.tolist() == [2**36 + lane for lane in range(32)]


def test_a_wait_that_scans_many_words_lets_later_blocks_start_at_once(bench):
    body = """mov.u32 %r2, %ctaid.x; setp.eq.u32 %p2, %r2, 1; @%p2 st.volatile.global.u32 [%d0+60], 1;
        again: mov.u32 %r3, 0; mov.u32 %r4, 0;
        scan: mad.wide.u32 %d1, %r3, 4, %d0; ld.volatile.global.u32 %r1, [%d1]; or.b32 %r4, %r4, %r1;
        add.u32 %r3, %r3, 1; setp.lt.u32 %p1, %r3, 16; @%p1 bra scan;
        setp.eq.u32 %p1, %r4, 0; @%p1 bra again;"""
    bench.run(body, words(16), grid=(2, 1, 1))
    assert max(bench.last.segment_counts) <= 16 * 5


def test_warps_that_take_turns_are_never_stuck(bench):
    body = """mov.u32 %r2, %ctaid.x;
        wait: ld.volatile.global.u32 %r1, [%d0]; setp.ne.u32 %p1, %r1, %r2; @%p1 bra wait;
        add.u32 %r1, %r2, 1; st.volatile.global.u32 [%d0], %r1;
        add.u32 %r2, %r2, 2; setp.lt.u32 %p1, %r2, 1000; @%p1 bra wait;"""
    assert bench.run(body, words(1), grid=(2, 1, 1)).tolist() == [1000]


def test_blocks_whose_first_lanes_take_turns_are_never_stuck(bench):
    body = """mov.u32 %r2, %ctaid.x; mov.u32 %r3, %tid.x; setp.ne.u32 %p2, %r3, 0;
        turn: @%p2 bra meet; mad.wide.u32 %d1, %r2, 4, %d0;
        wait: atom.global.add.u32 %r1, [%d1], 0; setp.eq.u32 %p1, %r1, 0; @%p1 bra wait;
        atom.global.add.u32 %r1, [%d1+4], 1;
        meet: bar.sync 0; add.u32 %r2, %r2, 4; setp.lt.u32 %p1, %r2, 40; @%p1 bra turn;"""
    flags = words(41)
    flags[0] = 1
    assert bench.run(body, flags, grid=(4, 1, 1), block=(64, 1, 1)).tolist() == [1] * 41


def test_a_long_delay_takes_few_trips(bench):
    body = """mov.u64 %d1, %clock64;
        top: mov.u64 %d2, %clock64; sub.u64 %d3, %d2, %d1; setp.lt.u64 %p1, %d3, 5000000000; @%p1 bra top;"""
    bench.run(body, words())
    assert max(bench.last.segment_counts) < 2000
    assert 5e9 <= bench.last.clock_cycles < 5.1e9


def test_reading_the_clock_often_does_not_make_it_run_away(bench):
    body = """mov.u32 %r1, 0; top: mov.u64 %d2, %clock64; st.global.u64 [%d0], %d2;
        add.u32 %r1, %r1, 1; setp.lt.u32 %p1, %r1, 10000; @%p1 bra top;"""
    assert 0 < bench.run(body, np.zeros(1, np.uint64))[0] < 10000 * 1100


def test_a_warp_that_arrives_and_exits_does_not_release_the_barrier_early(bench):
    body = """mov.u32 %r1, %warpid; setp.eq.u32 %p1, %r1, 0; @%p1 bar.arrive 1, 96; @%p1 exit;
        setp.eq.u32 %p2, %r1, 2; @%p2 st.global.u32 [%d0], 42; bar.sync 1, 96;
        @!%p2 ld.global.u32 %r2, [%d0]; @!%p2 st.global.u32 [%d0+4], %r2;"""
    assert bench.run(body, words(2), block=(96, 1, 1)).tolist() == [42, 42]


def test_a_lock_inside_a_warp_is_released_even_if_every_try_reads_something_new(bench):
    body = """try: atom.global.add.u32 %r1, [%d0], 1; setp.ne.u32 %p1, %r1, 0; @%p1 bra try;
        red.global.add.u32 [%d0+4], 1; atom.global.exch.b32 %r2, [%d0], 0;"""
    assert bench.run(body, words(2), block=(4, 1, 1)).tolist() == [0, 4]


def test_a_result_in_a_register_survives_a_branch(bench):
    top = """.func (.reg .u32 r) pick(.reg .u32 a) { .reg .pred p; mov.u32 r, 7; setp.lt.u32 p, a, 2;
        @p bra end; mov.u32 r, 9; end: ret; }"""
    out = bench.run(f"{OWN_WORD} call (%r2), pick, (%r1); st.global.u32 [%d1], %r2;", words(), top)
    assert out.tolist() == [7, 7] + [9] * 30


def test_a_difference_of_shared_pointers_can_index_global_memory(bench):
    body = """.shared .b32 s[8]; cvta.shared.u64 %d1, s; st.global.u64 [%d0], %d1; ld.global.u64 %d2, [%d0];
        add.u64 %d3, %d1, 8; sub.u64 %d4, %d3, %d2; add.u64 %d5, %d0, %d4; st.u64 [%d5], 5;"""
    assert bench.run(body, np.zeros(2, np.uint64))[1] == 5


def test_a_called_functions_variables_are_as_aligned_as_they_ask(bench):
    top = ".func (.reg .u64 r) where() { .local .align 64 .b8 a[64]; mov.u64 r, a; ret; }"
    body = ".local .b8 own[16]; call (%d1), where, (); st.global.u64 [%d0], %d1;"
    assert bench.run(body, np.ones(1, np.uint64), top)[0] % 64 == 0


def test_lanes_can_be_gigabytes_apart(bench):
    pitch = 3 << 30
    address = bench.memory.allocate(4 * pitch)
    kernel = bench.kernel(f"""mov.u32 %r1, %tid.x; mul.lo.u32 %r2, %r1, %r0; cvt.u64.u32 %d1, %r2;
        mad.lo.u64 %d2, %d1, {pitch}, %d0; st.global.u8 [%d2], %r1;""")
    assert (
        bench.executor.start(bench.launch(kernel, address, 1, block=(4, 1, 1)), 0).resume()
        is Progress.FINISHED
    )
    assert [bench.memory.view(address + lane * pitch, 1)[0] for lane in range(4)] == [0, 1, 2, 3]


def test_atomics_that_do_not_commute_with_each_other_run_in_block_order(bench):
    body = "mov.u32 %r1, %ctaid.x; red.global.add.u32 [%d0], 3; red.global.xor.b32 [%d0], %r1;"
    expected = 0
    for block in range(20000):
        expected = (expected + 3) ^ block
    assert bench.run(body, words(1), grid=(20000, 1, 1), block=(1, 1, 1))[0] == expected
