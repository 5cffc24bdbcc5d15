"""Long runs with one short region, from start to end, against the OpenMP versions."""

import math
from collections.abc import Sequence
from statistics import geometric_mean

from benchmarks.processes import Timing, archsim_run, execute, openmp_version, simulate, timed
from benchmarks.tables import Table, judge

MOST_SLOWDOWN = 3
LEAST_SECONDS = 10
ROUNDS_FOR_EACH_TIMED = 10_000
TRIAL_ROUNDS = 500
# The workloads that can repeat so often, each with its size and the launches of a round.
CASES = {
    "vector-add": (2097152, 1),
    "reduction": (4194304, 2),
    "histogram": (2097152, 1),
    "hotspot": (1024, 1),
    "spmv": (32768, 1),
    "kmeans": (65536, 2),
    "nbody": (2048, 2),
}


def measure(workloads: Sequence[str], threads: int) -> bool:
    names = [name for name in workloads if name in CASES]
    if not names:
        return True
    table = Table(
        f"Long runs with one region, on {threads} threads (seconds of the whole process)",
        *("Workload", "Launches", "Instructions timed", "OpenMP", "archsim", "Ratio"),
    )
    ratios = []
    for name in names:
        size, launches = CASES[name]
        rounds, native = _long_enough(name, size, threads)
        detailed = rounds // ROUNDS_FOR_EACH_TIMED
        options = ("--set", f"fast_forward.threads={threads}", "--roi")
        execute(archsim_run(name, f"{size} 3", *options, _region(2, 1, launches)))  # Fills the caches.
        simulated, stats = simulate(
            name, f"{size} {rounds}", *options, _region(rounds // 2, detailed, launches)
        )
        instructions = stats["warp_instructions"]
        ratios.append(simulated.process / native.process)
        table.row(
            name,
            *(f"{stats['launches']['total']:,}", f"{instructions['detailed'] / instructions['total']:.3%}"),
            *(f"{native.process:.1f}", f"{simulated.process:.1f}", f"{ratios[-1]:.2f}x"),
        )
    table.row("Geometric mean", "", "", "", "", f"{geometric_mean(ratios):.2f}x")
    return judge(f"each within {MOST_SLOWDOWN}x", max(ratios) <= MOST_SLOWDOWN)


def _long_enough(name: str, size: int, threads: int) -> tuple[int, Timing]:
    """The rounds that take the OpenMP version `LEAST_SECONDS` or more, and its time."""
    rounds = TRIAL_ROUNDS
    with openmp_version(name) as program:
        while True:
            native = timed([program, str(size), str(rounds)], OMP_NUM_THREADS=str(threads))
            if native.compute >= LEAST_SECONDS and rounds != TRIAL_ROUNDS:
                return rounds, native
            wanted = rounds * LEAST_SECONDS / native.compute
            rounds = math.ceil(wanted / ROUNDS_FOR_EACH_TIMED) * ROUNDS_FOR_EACH_TIMED


def _region(first_round: int, rounds: int, launches: int) -> str:
    return f"launch:{first_round * launches}-{(first_round + rounds) * launches - 1}"
