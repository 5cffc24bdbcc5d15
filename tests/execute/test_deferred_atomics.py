"""Blocks run in parallel, and their atomics still take effect as if they had run one after another."""

import dataclasses
import struct

import numpy as np
import pytest

from archsim.execute.backend import Machine, Progress
from archsim.execute.deferring import can_defer
from archsim.execute.host import HostExecutor
from archsim.ptx.addresses import GRANULE_BYTES
from archsim.ptx.deferral import deferral_of
from archsim.runtime.faults import DeviceFault, FaultKind
from archsim.runtime.modules import Module

THREAD = "mov.u32 %r1, %ctaid.x; mov.u32 %r2, %ntid.x; mov.u32 %r3, %tid.x; mad.lo.u32 %r1, %r1, %r2, %r3;"
ADD = "red.global.add.f32 [%d0], %r1;"
PEEK = "ld.global.u32 %r5, [%d1];"


def two_pointer_kernel(memory, body):
    text = f""".version 8.0\n.target sm_80\n.address_size 64
        .visible .entry k(.param .u64 first, .param .u64 second) {{
        .reg .pred %p<9>; .reg .b32 %r<9>; .reg .b64 %d<9>;
        ld.param.u64 %d0, [first]; ld.param.u64 %d1, [second]; {THREAD} {body} }}"""
    return Module(memory, [text], "pair").kernel("k")


def with_threads(bench, threads):
    bench.executor = HostExecutor(bench.memory, Machine(sm_count=4, clock_hz=1e9), threads=threads)


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize("bins", [1, 1000])
def test_scattered_float_sums_are_those_of_thread_order(bench, threads, bins):
    with_threads(bench, threads)
    body = f"""{THREAD} mul.lo.u32 %r4, %r1, 2654435761; rem.u32 %r5, %r4, %r0; cvt.rn.f32.s32 %r6, %r4;
        mad.wide.u32 %d1, %r5, 4, %d0; and.b32 %r7, %r4, 0x3000; setp.ne.u32 %p1, %r7, 0;
        @%p1 atom.global.add.f32 %r8, [%d1], %r6;"""
    out = bench.run(body, np.zeros(bins, np.float32), number=bins, grid=(20000, 1, 1), block=(96, 1, 1))
    hashes = np.arange(20000 * 96, dtype=np.uint32) * np.uint32(2654435761)
    hashes = hashes[hashes & 0x3000 != 0]
    expected = np.zeros(bins, np.float32)
    np.add.at(expected, hashes % bins, hashes.view(np.int32).astype(np.float32))
    assert out.tobytes() == expected.tobytes()


@pytest.mark.parametrize("kind", ["f32", "u32"])
@pytest.mark.parametrize(
    ("change", "place_of", "is_active"),
    [
        ("", lambda t: t, lambda t: t >= 0),
        ("setp.ne.u32 %p1, %r3, 40;", lambda t: t, lambda t: t != 40),
        ("setp.eq.u32 %p2, %r3, 7; selp.u32 %r3, 8, %r3, %p2;", lambda t: t + (t == 7), lambda t: t >= 0),
        ("sub.s32 %r3, %r3, 48; add.u64 %d0, %d0, 192;", lambda t: t, lambda t: t >= 0),
    ],
    ids=["whole", "one lane idle", "two lanes share", "negative indices"],
)
def test_sums_along_a_row_are_those_of_thread_order(bench, kind, change, place_of, is_active):
    with_threads(bench, 3)
    body = f"""{THREAD} mul.lo.u32 %r6, %r1, 2654435761; {"cvt.rn.f32.s32 %r6, %r6;" * (kind == "f32")}
        setp.eq.u32 %p1, %r3, %r3; {change} mad.wide.s32 %d1, %r3, 4, %d0;
        @%p1 red.global.add.{kind} [%d1], %r6;"""
    dtype, threads = np.float32 if kind == "f32" else np.uint32, np.arange(3000 * 96)
    threads = threads[is_active(threads % 96)]
    terms = (threads.astype(np.uint32) * np.uint32(2654435761)).view(np.int32).astype(dtype)
    np.add.at(expected := np.zeros(96, dtype), place_of(threads % 96), terms)
    for _ in range(2):  # the second launch takes over the first one's lists
        out = bench.run(body, np.zeros(96, dtype), grid=(3000, 1, 1), block=(96, 1, 1))
        assert out.tobytes() == expected.tobytes()


def test_the_last_thread_wins_an_exchange(bench):
    with_threads(bench, 3)
    body = f"{THREAD} atom.global.exch.b32 %r4, [%d0], %r1;"
    assert bench.run(body, np.zeros(1, np.uint32), grid=(50000, 1, 1)).tolist() == [50000 * 32 - 1]


def test_blocks_with_more_atomics_than_can_wait_keep_their_order(bench):
    with_threads(bench, 3)
    body = """mov.u32 %r1, %ctaid.x; mad.lo.u32 %r1, %r1, 7, 1; cvt.rn.f32.u32 %r2, %r1;
        mul.f32 %r2, %r2, 0.1;
        top: red.global.add.f32 [%d0], %r2; sub.u32 %r0, %r0, 1; setp.ne.u32 %p1, %r0, 0; @%p1 bra top;"""
    out = bench.run(body, np.zeros(1, np.float32), number=200000, grid=(6, 1, 1), block=(1, 1, 1))
    terms = (np.arange(6, dtype=np.float32) * 7 + 1) * np.float32(0.1)
    assert out[0] == np.cumsum(np.repeat(terms, 200000))[-1]


@pytest.mark.parametrize("block", [0, 700, 1999])
def test_a_wild_atomic_is_the_fault_of_its_block(bench, block):
    body = f"""{THREAD} mov.u32 %r4, %ctaid.x; setp.eq.u32 %p1, %r4, %r0; setp.eq.and.u32 %p1, %r3, 9, %p1;
        selp.u32 %r5, {64 * GRANULE_BYTES}, 0, %p1; mad.wide.u32 %d1, %r5, 1, %d0;
        red.global.add.f32 [%d1], %r1;"""
    with pytest.raises(DeviceFault, match=rf"block \({block},0,0\)") as caught:
        bench.run(body, np.zeros(1, np.float32), number=block, grid=(2000, 1, 1))
    assert caught.value.kind is FaultKind.ILLEGAL_ADDRESS


def test_a_kernel_sees_its_atomics_through_another_argument(bench):
    body = """mov.u32 %r4, %ctaid.x; mad.wide.u32 %d0, %r4, 4, %d0; mad.wide.u32 %d1, %r4, 4, %d1;
        red.global.add.f32 [%d0], 1.0; ld.global.f32 %r5, [%d1]; add.f32 %r5, %r5, 2.0;
        st.global.f32 [%d1], %r5; red.global.add.f32 [%d0], %r5;"""
    kernel = two_pointer_kernel(bench.memory, body)
    for aliased, expected in ((False, 3), (True, 6), (False, 3)):
        (first, sums), (second, _) = (bench.array(np.zeros(50000, np.float32)) for _ in range(2))
        launch = bench.launch(kernel, 0, grid=(50000, 1, 1), block=(1, 1, 1))
        parameters = struct.pack("QQ", first, first if aliased else second)
        run = bench.executor.start(dataclasses.replace(launch, parameters=parameters), 0)
        while run.resume() is not Progress.FINISHED:
            pass
        assert set(sums.tolist()) == {expected}


@pytest.mark.parametrize(
    ("body", "apart", "together"),
    [
        (ADD, True, True),
        (f"{PEEK} {ADD}", True, True),
        (f"{ADD} ld.global.nc.u32 %r5, [%d1];", True, True),
        (f"{ADD} {PEEK}", True, False),
        (f"{ADD} st.global.u32 [%d1], 0;", True, False),
        (f"ld.volatile.global.u32 %r5, [%d1]; {ADD}", True, False),
        (f"top: {PEEK} {ADD} setp.lt.u32 %p1, %r5, 9; @%p1 bra top;", True, False),
        (f"{ADD} ld.global.u32 %r5, [%d0+64];", False, False),
        (f"ld.global.nc.u64 %d2, [%d1]; {ADD} ld.global.u32 %r5, [%d2];", False, False),
        ("atom.global.add.u32 %r5, [%d0], 1; st.global.u32 [%d1], %r5;", False, False),
        (f"{ADD} membar.sys; st.global.u32 [%d1], 1;", False, False),
        (f"{ADD} st.release.gpu.global.u32 [%d1], 1;", False, False),
        ("atom.global.cas.b32 %r5, [%d0], 0, %r1;", False, False),
    ],
)
def test_atomics_wait_only_where_nothing_can_see_them(memory, body, apart, together):
    deferral = deferral_of(two_pointer_kernel(memory, body).program)
    first, second = memory.allocate(4096), memory.allocate(4096)
    answers = [
        deferral is not None and can_defer(deferral, memory, [], struct.pack("QQ", first, other))
        for other in (second, first + 128)
    ]
    assert answers == [apart, together]
