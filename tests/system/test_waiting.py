"""Kernels that wait for other streams or the host, and hosts that wait without a call."""

import pytest

from archsim.errors import ArchsimError
from archsim.runtime.commands import Direction, HostCall
from archsim.runtime.memory import Kind
from tests.system.timeline_rig import US

LONG_SILENCE = 100.0
both_modes = pytest.mark.parametrize("roi", ["none", "all"])
every_mix = pytest.mark.parametrize("roi", ["none", "all", "launch:0", "launch:1-"])


@every_mix
@pytest.mark.parametrize("waiter", ["await", "heartbeat"])
def test_a_kernel_waits_for_a_later_one_on_another_stream(make_rig, roi, waiter):
    rig = make_rig(roi)
    flag, done = rig.word(), rig.word()
    waiting = rig.launch(waiter, flag, done, stream=1)
    rig.launch("delay", 50_000, stream=2)
    rig.wait(waiting, rig.launch("put", flag, 5, stream=2))
    assert rig.read(done) > 0
    assert rig.span(0)[1] > rig.span(2)[0] > 50 * US


@every_mix
def test_two_kernels_take_turns(make_rig, roi):
    rig = make_rig(roi)
    ball = rig.word()
    rig.wait(*(rig.launch("rally", ball, side, 20, stream=side) for side in (0, 1)))
    assert rig.read(ball) == 20


def test_an_estimate_does_not_depend_on_how_long_a_kernel_really_waited(make_rig):
    results = []
    for turns in (0, 25):
        rig = make_rig("none")
        flag, done = rig.word(), rig.word()
        waiting = rig.launch("await", flag, done, stream=1)
        for _ in range(turns):
            assert rig.device.work_ahead(0.0)
        rig.launch("put", flag, 5, stream=2)
        results.append((rig.wait(waiting), rig.rows[0].warp_instructions))
    assert results[0] == results[1]


def test_a_long_pause_in_a_region_takes_no_steps(make_rig):
    rig, steps = make_rig("all"), []
    flag, done = rig.word(), rig.word()
    rig.wait(rig.launch("put", flag, 5))
    rig.device.compute(100_000 * US)
    rig.device.heartbeat = lambda: steps.append(None)
    rig.wait(rig.launch("await", flag, done))
    assert rig.span(1)[0] > 100_000 * US
    assert 0 < len(steps) < 100


def test_a_long_launch_latency_takes_no_steps(make_rig):
    rig, steps = make_rig("all", {"gpu.launch_latency": "100 ms"}), []
    flag, done = rig.word(), rig.word()
    rig.write(flag, 5)
    rig.device.heartbeat = lambda: steps.append(None)
    assert rig.wait(rig.launch("await", flag, done)) > 100_000 * US
    assert rig.read(done) == 5
    assert 0 < len(steps) < 100


@both_modes
def test_a_kernel_waits_for_a_copy(make_rig, roi):
    rig = make_rig(roi)
    source, flag, done = rig.word(Kind.PINNED), rig.word(), rig.word()
    rig.write(source, 9)
    waiting = rig.launch("await", flag, done, stream=1)
    copied = rig.wait(rig.copy(Direction.HOST_TO_DEVICE, source, flag, 8, stream=2))
    assert rig.wait(waiting) >= copied
    assert rig.read(done) == 9


@every_mix
def test_a_kernel_waits_for_the_host_while_the_host_uses_another_stream(make_rig, roi):
    rig = make_rig(roi)
    flag, done, word = rig.word(Kind.PINNED), rig.word(), rig.word()
    waiting = rig.launch("await", flag, done, stream=1)
    released = rig.wait(rig.launch("increment", word, stream=2))
    assert not rig.device.is_complete(waiting)
    assert not rig.device.wait((waiting,))
    rig.write(flag, 3)
    assert rig.wait(waiting) >= released
    assert (rig.read(done), rig.read(word)) == (3, 1)


@every_mix
def test_a_host_that_polls_pinned_memory_without_any_call_sees_it_change(make_rig, roi):
    rig = make_rig(roi)
    word, seen = rig.word(), rig.word(Kind.PINNED)
    rig.launch("increment", word)
    rig.launch("increment", word)
    rig.copy(Direction.DEVICE_TO_HOST, word, seen, 8)
    rig.idle_until(lambda: rig.read(seen) == 2, LONG_SILENCE)


@both_modes
def test_the_host_and_a_kernel_take_turns_without_any_call(make_rig, roi):
    rig = make_rig(roi)
    ball = rig.word(Kind.PINNED)
    ticket = rig.launch("rally", ball, 0, 6)
    for stroke in (1, 3, 5):
        rig.idle_until(lambda stroke=stroke: rig.read(ball) == stroke, LONG_SILENCE)
        rig.write(ball, stroke + 1)
    rig.wait(ticket)


@both_modes
def test_a_callback_starts_while_the_host_is_silent(make_rig, roi):
    rig = make_rig(roi)
    rig.launch("delay", 1000)
    rig.device.submit(HostCall(stream=0))
    rig.idle_until(rig.device.take_host_calls, LONG_SILENCE)


def test_a_callback_that_waits_for_the_host_does_not_hold_other_streams_for_ever(make_rig):
    rig = make_rig("none", {"cpu.patience": "1 ms"})
    call = rig.device.submit(HostCall(stream=1))
    rig.wait(rig.launch("delay", 1000, stream=2))
    rig.device.release(call)
    rig.wait(call)
    assert rig.device.world.late_commands == 1


@pytest.mark.parametrize(("next_stream", "late"), [(0, False), (1, True)])
def test_running_ahead_of_a_silent_host_changes_no_time_or_else_is_reported(make_rig, next_stream, late):
    results = []
    for silence in (0.0, LONG_SILENCE):
        rig = make_rig("all")
        rig.launch("delay", 20_000)
        first = rig.launch("increment", rig.word(Kind.PINNED))
        for _ in range(20):
            rig.device.work_ahead(silence)
        complete = rig.device.is_complete(first)
        end = rig.wait(first, rig.launch("delay", 1000, stream=next_stream))
        results.append((complete, end, rig.span(2)))
    assert (results[0] != results[1]) == bool(rig.device.world.late_commands) == late


@every_mix
def test_a_deadlock_says_who_waits_for_what(make_rig, roi):
    rig = make_rig(roi, {"limits.deadlock_timeout": "20 ms"})
    flag, done = rig.word(), rig.word()
    rig.launch("await", flag, done, stream=4)
    with pytest.raises(ArchsimError, match="deadlock") as error:
        rig.wait(rig.launch("put", flag, 1, stream=4))
    assert "the host waits for launch 1 (put) on stream 4" in str(error.value)
    assert "launch 0 (await) on stream 4: " in str(error.value)


def test_a_kernel_that_leaves_no_room_for_the_one_it_waits_for_is_a_deadlock(make_rig):
    rig = make_rig("all", {"limits.deadlock_timeout": "20 ms", "gpu.sm.count": 1, "gpu.sm.max_blocks": 1})
    flag = rig.word()
    waiting = rig.launch("await", flag, rig.word(), stream=1)
    rig.launch("put", flag, 1, stream=2)
    with pytest.raises(ArchsimError, match=r"launch 1 \(put\) on stream 2: its blocks wait for room"):
        rig.wait(waiting)


@both_modes
def test_a_kernel_that_only_watches_the_clock_is_no_deadlock(make_rig, roi):
    rig = make_rig(roi, {"limits.deadlock_timeout": "1 ns"})
    assert rig.wait(rig.launch("delay", 300_000)) > 300 * US


@both_modes
def test_finishing_leaves_a_kernel_that_can_never_end(make_rig, roi):
    rig = make_rig(roi)
    word = rig.word()
    rig.launch("await", rig.word(), rig.word(), stream=1)
    rig.launch("increment", word, stream=2)
    rig.device.finish()
    assert (rig.device.abandon(), rig.read(word)) == (1, 1)
