"""The microbenchmarks measure what the presets say."""

import re

import pytest

import archsim
from tests.thorough import mostly_thorough

PRESETS = ["a100", "h100", "v100"]


def measure(name, preset, overrides=None, args=()):
    result = archsim.run(f"micro-{name}", args, config=preset, overrides=overrides or {}, capture_output=True)
    assert result.stdout.endswith("\nPASS\n")
    figures = {label: float(value) for label, value in re.findall(r"^(.+): ([\d.]+) ", result.stdout, re.M)}
    return figures, result.config.gpu


CHANGED = {
    "gpu.sm.units.fp32.latency": 7,
    "gpu.sm.shared.latency": 40,
    "gpu.l1.latency": 60,
    "gpu.l2.latency": 333,
    "gpu.dram.latency": "700 ns",
    "gpu.clock": "777 MHz",
}


@pytest.mark.parametrize(("preset", "overrides"), [*((preset, {}) for preset in PRESETS), ("a100", CHANGED)])
def test_dependent_chains_take_the_configured_latencies(preset, overrides):
    figures, gpu = measure("latency", preset, overrides)
    parts = {"fp32": gpu.sm.units.fp32, "fp64": gpu.sm.units.fp64, "shared": gpu.sm.shared}
    parts |= {"l1": gpu.l1, "l2": gpu.l2}
    configured = {name: part.latency for name, part in parts.items()}
    configured["dram"] = gpu.l2.latency + gpu.dram.latency * gpu.clock
    assert figures == pytest.approx(configured, rel=0.05)


@pytest.mark.parametrize("preset", mostly_thorough(PRESETS, "h100"))
def test_independent_chains_reach_the_peak_rates(preset):
    # Each SM works alone, so a few show as much as all.
    figures, gpu = measure("flops", preset, {"gpu.sm.count": 3})
    units = gpu.sm.units
    products = {"fp32": units.fp32.lanes, "fp64": units.fp64.lanes, "tensor": units.tensor.fp16}
    for name, rate in products.items():
        assert 0.95 <= figures[name] / (2 * rate * gpu.sm.count * gpu.clock / 1e9) <= 1


@pytest.mark.parametrize(("preset", "cost"), [*((preset, 1) for preset in PRESETS), ("a100", 3)])
def test_each_way_of_a_bank_conflict_costs_the_configured_cycles(preset, cost):
    figures, gpu = measure("banks", preset, {"gpu.sm.shared.conflict_cycles": cost})
    for ways in (1, 2, 4, 8, 16, 32):
        assert figures[f"{ways}-way latency"] == pytest.approx(
            gpu.sm.shared.latency + (ways - 1) * cost, rel=0.05
        )
        assert figures[f"{ways}-way interval"] == pytest.approx(ways * cost, rel=0.05)


@pytest.mark.parametrize("preset", mostly_thorough(PRESETS, "a100"))
def test_a_copy_reaches_85_to_92_percent_of_the_peak_bandwidth(preset):
    figures, gpu = measure("copy", preset)
    assert 0.85 <= figures["copy"] * 1e9 / gpu.dram.bandwidth <= 0.92


@pytest.mark.parametrize(("partitions", "beyond_half"), [(1, 0), (2, 1)])
def test_a_chase_steps_up_at_the_l1_at_the_near_half_of_the_l2_and_at_the_whole(partitions, beyond_half):
    settings = {"gpu.l2.size": "4 MiB", "gpu.l2.partitions": partitions}
    figures, gpu = measure("chase", "a100", settings, [128, 1536, 3072, 8192])
    l1, near, far, dram = figures.values()
    assert (l1, near) == pytest.approx((gpu.l1.latency, gpu.l2.latency), rel=0.06)
    assert (far > near + gpu.l2.far_latency / 2) == beyond_half
    assert dram == pytest.approx(gpu.l2.latency + gpu.dram_cycles, rel=0.05)


def test_streams_of_loads_reach_each_levels_configured_bandwidth():
    settings = {"gpu.sm.count": 12, "gpu.dram.channels": 8, "gpu.dram.bandwidth": "150 GB/s"}
    figures, gpu = measure("bandwidth", "a100", {**settings, "gpu.l2.size": "4 MiB"})
    l2 = gpu.l2_slices * gpu.l2.bytes_per_cycle * gpu.clock
    peaks = {
        "l1": gpu.sm.count * 128 * gpu.clock,
        "l2, different parts": l2,
        "dram, read": gpu.dram.bandwidth,
    }
    for name, peak in peaks.items():
        assert 0.85 <= figures[name] * 1e9 / peak <= 1.01, name


def test_a_copy_costs_its_bytes_and_a_fixed_time():
    figures, _ = measure("link", "v100", args=[4])
    for kib in (1, 256, 4096):
        assert figures[f"{kib} KiB"] == pytest.approx(kib * 1024 / (kib * 1024 / 12.35 + 31_000), rel=0.01)


def test_a_triad_that_does_not_fit_runs_at_less_than_half_of_the_link():
    fitting, _ = measure("managed", "v100", args=[4])
    beyond, _ = measure("managed", "v100", {"managed.capacity_share": 0.6}, [4])
    assert fitting["first triad"] < fitting["prefetch"] < 12.35 < 100 < fitting["next triad"]
    assert 12.35 / 3 < beyond["next triad"] < 12.35 / 2
