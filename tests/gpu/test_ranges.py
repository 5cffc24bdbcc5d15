import random

from archsim.execute.gpu.ranges import Ranges


def numbers(spans):
    return [number for start, end in spans for number in range(start, end)]


def test_ranges_behave_as_a_set_of_numbers_does():
    draw, ranges, expected = random.Random(1), Ranges(), set()
    for _ in range(3000):
        start, end = sorted(draw.randrange(60) for _ in range(2))
        asked = set(range(start, end))
        assert numbers(ranges.within(start, end)) == sorted(asked & expected)
        assert numbers(ranges.gaps(start, end)) == sorted(asked - expected)
        end = min(end, start + 8)
        if draw.random() < 0.5:
            ranges.add(start, end)
            expected |= set(range(start, end))
        else:
            ranges.remove(start, end)
            expected -= set(range(start, end))
        edges = [edge for span in ranges for edge in span]
        assert (numbers(ranges), edges) == (sorted(expected), sorted(set(edges)))
