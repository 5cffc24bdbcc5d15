"""Loops cost what arithmetic says. The settings are the defaults, which are those of `zen3`."""

import pytest

from archsim.config import load_config
from archsim.system.cpu_design import hops

CPU = load_config("zen3").cpu
L1, L2 = 4, 12
ON_A_RING_OF_8 = 38 + 2 * 2 * 2
"""An L3 hit: the mean slice is two hops away."""
HUGE_PAGES = {"tlb.page_size": "2 MiB"}


@pytest.fixture(scope="module")
def per_trip(build, timed):
    """What further trips add, so that the start and the cold caches cancel. `cycles` is elapsed time."""
    program = build("costs.cpp", "-fopenmp")

    def per_trip(name, *size, trips=20_000, overrides=None, **more):
        more["overrides"] = {"dram.refresh": "none", **(overrides or {})}
        few, many = (
            timed(program, name, n, *size, roi="marked", **more).stats["cpu"] for n in (trips, 2 * trips)
        )
        extra = {key: (many[key] - few[key]) / trips for key in ("seconds", "mispredictions", "instructions")}
        extra["transfers"] = (many["l3"]["transfers"] - few["l3"]["transfers"]) / trips
        return extra | {"cycles": extra["seconds"] * CPU.clock}

    return per_trip


@pytest.mark.parametrize(
    ("name", "overrides", "cycles"),
    [
        ("multiplies", {}, 8 * 3),
        ("multiplies", {"core.operations.multiply.latency": 7}, 8 * 7),
        ("multiplies-apart", {}, 8),
        ("multiplies-apart", {"core.operations.multiply.ports": "alu1 other"}, 4),
        ("adds", {}, 8),
        ("adds-apart", {}, 32 / 4),
        ("adds-apart", {"core.rename_width": 3}, 33 / 3),
        ("adds-apart", {"core.decode_width": 2}, 34 / 2),
        ("adds-apart", {"core.fetch_width": 8}, (32 * 4 + 9) / 8),
        ("adds-apart", {"core.retire_width": 1}, 33),
        ("moves", {}, 36 / 6),
        ("fmas", {}, 2 * 4),
        ("divides-apart", {}, 4 * 5),
        ("loads", {}, 12 / 3),
        ("reuses-a-register", {}, 8),
        ("forwards", {}, 1 + L1),
        ("forwards-a-part", {}, 1 + L1 + 14),
    ],
)
def test_chains_take_their_latencies_and_the_rest_its_narrowest_resource(per_trip, name, overrides, cycles):
    assert per_trip(name, overrides=overrides)["cycles"] == pytest.approx(cycles, rel=0.03)


@pytest.mark.parametrize(
    ("name", "cycles"), [("multiplies", 24), ("adds-apart", 8), ("reuses-a-register", 4 * (L1 + 3 + 1))]
)
def test_an_in_order_core_waits_where_the_next_instruction_does(per_trip, name, cycles):
    assert per_trip(name, model="in-order")["cycles"] == pytest.approx(cycles, rel=0.13)


def test_a_small_window_hides_less(per_trip):
    assert per_trip("reuses-a-register", overrides={"core.reorder_buffer": 6})["cycles"] > 1.5 * 8


def test_a_system_call_takes_its_setting(per_trip):
    extra = per_trip("system", trips=200, overrides={"system_call": "2 us"})
    assert (extra["seconds"], extra["instructions"]) == (pytest.approx(2e-6, rel=0.01), 4)


def test_a_random_branch_costs_the_penalty_half_of_the_time(per_trip):
    short, long = (per_trip("branch", 1, overrides={"core.mispredict_penalty": n}) for n in (13, 113))
    assert short["mispredictions"] == pytest.approx(0.5, abs=0.03)
    # The branch also waits for its load, and a trip that was predicted takes two cycles.
    assert short["cycles"] / short["mispredictions"] == pytest.approx(13 + L1 + 2, abs=1)
    assert (long["cycles"] - short["cycles"]) / short["mispredictions"] == pytest.approx(100, rel=0.02)


@pytest.mark.parametrize(
    ("predictor", "period", "missed"),
    [("bimodal", 5, 1), ("gshare", 5, 0), ("gshare", 30, 1), ("tage", 5, 0), ("tage", 30, 0)],
)
def test_a_predictor_learns_the_periods_that_its_history_holds(per_trip, predictor, period, missed):
    extra = per_trip("branch", period, overrides={"core.predictor": predictor})
    assert extra["mispredictions"] * period == pytest.approx(missed, abs=0.05)


@pytest.mark.parametrize(
    ("kib", "overrides", "cycles"),
    [
        (16, {}, L1),
        (256, {}, L2),
        (2048, {}, ON_A_RING_OF_8),
        (2048, {"network.hop_latency": 10}, 38 + 2 * 2 * 10),
        (2048, {"l3.size": "256 KiB"}, ON_A_RING_OF_8 + 65 * 4),
        (256, {"tlb.page_size": "4 KiB", "tlb.entries": 1}, L2 + 7),
    ],
)
def test_a_chase_takes_the_latency_of_the_level_that_holds_it(per_trip, kib, overrides, cycles):
    extra = per_trip("chase", kib << 10, trips=32 * max(kib, 512), overrides=HUGE_PAGES | overrides)
    assert extra["cycles"] == pytest.approx(cycles, rel=0.05)


def test_a_chase_beyond_both_tlbs_reads_the_page_table(per_trip):
    extra = per_trip("chase", 256 << 10, trips=8192, overrides={"tlb.entries": 1, "tlb.second_entries": 1})
    assert extra["cycles"] == pytest.approx(L2 + 7 + 12 + L1, rel=0.05)


def test_a_stream_is_bound_by_its_misses_in_flight_or_with_a_prefetcher_by_dram(per_trip):
    def seconds(**overrides):
        settings = {"l1d.miss_queue": 2, "l1d.prefetcher": "none", "dram.bandwidth": "12.8 GB/s"}
        return per_trip("stream", 4 << 20, trips=20_000, overrides=HUGE_PAGES | settings | overrides)[
            "seconds"
        ]

    # Its rows stay open, which saves 14 ns.
    assert seconds(**{"l2.prefetcher": "none"}) == pytest.approx(
        (ON_A_RING_OF_8 / 4 + 65 - 14) / 2 * 1e-9, rel=0.15
    )
    for prefetcher in ("stream", "next-line", "stride"):
        assert seconds(**{"l2.prefetcher": prefetcher}) == pytest.approx(64 / 12.8e9, rel=0.15), prefetcher


@pytest.mark.parametrize("l3", [38, 60])
def test_false_sharing_costs_a_transfer_whenever_the_line_changes_hands(build, timed, l3):
    def cycles_and_transfers(distance):
        # Which slice is the line's home varies with the real threads' order, so hops are made free.
        overrides = {"dram.refresh": "none", "network.hop_latency": 0, "l3.latency": l3}
        program = build("costs.cpp", "-fopenmp")
        cpu = timed(program, "counters", 20_000, distance, roi="marked", overrides=overrides).stats["cpu"]
        return cpu["seconds"] * CPU.clock, cpu["l3"]["transfers"]

    # A real thread that starts late leaves the other alone for a while, which only spares transfers.
    cycles, transfers = max((cycles_and_transfers(8) for _ in range(4)), key=lambda each: each[1])
    cycles_apart, transfers_apart = cycles_and_transfers(128)
    assert transfers_apart < transfers / 40  # starting and joining the threads take about 500
    assert cycles > 2 * cycles_apart
    assert 0.98 < cycles / transfers / (l3 + L1) < 1.3


@pytest.mark.parametrize(("threads", "cores", "turns"), [(4, 8, 1), (4, 2, 2), (3, 1, 3)])
def test_threads_run_side_by_side_as_far_as_there_are_cores(per_trip, threads, cores, turns):
    trips = 300_000 // turns  # starting the threads varies by about 250,000 cycles
    extra = per_trip("threads", threads, trips=trips, overrides={"cores": cores, "time_slice": "20 us"})
    assert extra["cycles"] == pytest.approx(24 * turns, rel=0.07)


def test_a_barrier_holds_each_phase_until_its_slowest_thread_ends(per_trip):
    assert per_trip("phases", trips=20_000)["cycles"] == pytest.approx(10 * 24, rel=0.05)


def test_a_mesh_is_shorter_across_than_a_ring():
    ring, mesh = (
        load_config("zen3", ["cpu.cores=16", f"cpu.network.topology={t}"]).cpu for t in ("ring", "mesh")
    )
    assert (max(hops(ring)[0]), max(hops(mesh)[0])) == (8, 3 + 3)


def test_one_thread_takes_the_same_cycles_every_time(build, timed):
    program = build("costs.cpp", "-fopenmp")
    first, second = (timed(program, "chase", 20_000, 1 << 18).stats["cpu"] for _ in range(2))
    assert first == second
