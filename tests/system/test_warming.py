import random
import struct

from archsim.execute.observing import Recency
from archsim.runtime.commands import Launch
from archsim.runtime.modules import Module
from archsim.system.footprint import launch_footprint
from archsim.system.warming import RecentCommands, still_cached

COPY_WORD = """
.version 8.0
.target sm_80
.address_size 64
.visible .entry copy_word(.param .u64 from, .param .align 8 .b8 boxed[16]) {
  .reg .b64 %rd<5>;
  ld.param.u64 %rd0, [from];
  ld.param.u64 %rd1, [boxed+8];
  cvta.to.global.u64 %rd2, %rd1;
  ld.global.u64 %rd3, [%rd0];
  add.u64 %rd4, %rd2, %rd3;
  st.global.u64 [%rd4], %rd0;
  ret;
}
"""


def copy_word(memory, source, destination):
    kernel = Module(memory, [COPY_WORD], "test").kernel("copy_word")
    parameters = struct.pack("<QdQ", source, 1.5, destination)
    return Launch(kernel=kernel, grid=(1, 1, 1), block=(1, 1, 1), parameters=parameters, stream=0)


def test_a_launch_touches_what_its_arguments_point_into_and_dirties_what_it_stores_through(memory):
    source, destination, _ = (memory.allocate(size) for size in (1000, 2000, 3000))
    launch, recent = copy_word(memory, source + 8, destination + 16), RecentCommands()
    recent.touch(launch_footprint(launch, memory), launch)
    assert sorted(still_cached(recent.touches(), 10_000)) == [
        (source, 1000, False, False),
        (destination, 2000, True, False),
    ]


def replay(capacity, *footprints):
    recent = RecentCommands()
    for footprint in footprints:
        recent.touch(footprint)
    return [(address, size) for address, size, *_ in still_cached(recent.touches(), capacity)]


def test_warming_replays_the_oldest_first_and_each_range_once():
    a, b, c = (0, 10), (100, 10), (200, 10)
    assert replay(1000, (a,), (b,), (c,), (a,)) == [b, c, a]


def test_warming_keeps_the_ends_of_what_does_not_fit():
    old, large, small = (0, 50), (1000, 300), (2000, 100)
    assert sorted(replay(100, (old,), (large, small))) == [(1225, 75), (2075, 25)]
    assert replay(120, (old,), (small,)) == [(30, 20), small]


def test_filling_lines_equals_covering_them_with_every_sector():
    def run(first, count, sectors):
        return struct.pack("Q", first | count - 1 << 39 | sectors << 56)

    rng, filled, covered = random.Random(1), Recency(1 << 20), Recency(1 << 20)
    for _ in range(600):
        first, count, sectors = rng.randrange(8000), rng.randint(1, 60), rng.randrange(1, 256)
        match rng.randrange(3):
            case 0:
                filled.fill(first, first + count)
                covered.cover(run(first, count, 0xFF))
            case 1:
                assert filled.cover(runs := run(first, count, sectors)) == covered.cover(runs)
            case 2:
                assert filled.add_earlier(runs := run(first, count, sectors)) == covered.add_earlier(runs)
    assert filled.room == covered.room < 1 << 20
