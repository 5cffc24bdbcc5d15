"""What a method needs of each launch: how much it counts, what timing it costs, and what sets it apart."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from archsim.regions.sampling.profile import Profile

    Launches = NDArray[np.intp]
    Column = NDArray[np.float64]

SHORTEST = 1e-9
"""Profilers round the shortest launches to no time at all."""
REGION_INSTRUCTIONS = 20_000
REGION_SECONDS = 1e-6
"""Starting a region costs about as much as timing this many instructions, or this long a launch."""

SIZE_EFFECT = 0.1
"""How far a factor of e in a launch's estimate, grid or block may move its time from what was expected."""
EARLY_LAUNCH_EFFECTS = (0.3, 0.1, 0.03)
"""A kernel's first launches find the caches as something else left them."""
MEASURED_EFFECT = 0.25
"""A measured time already shows most of what the traits hint at."""
RESOLUTION = 1024
"""Traits are rounded, so that the last bits of a host's logarithms decide nothing."""


@dataclass(frozen=True)
class Population:
    profile: Profile
    seconds: Column
    mass: Column
    """What a launch's time is taken to be proportional to: its estimate, or 1 where times were measured."""
    work: Column
    """The share of the run's instructions that timing it takes, warm-up included."""
    overhead: float
    """What starting a region costs, in the units of `work`."""
    traits: list[NDArray[np.float32]]
    """Columns in which a difference of 0.1 suggests up to a tenth in time over mass."""

    @classmethod
    def of(cls, profile: Profile, warm_up: int = 0) -> Population:
        seconds = np.maximum(profile.seconds, SHORTEST)
        counted = profile.is_counted
        work = profile.instructions.astype(np.float64) if counted else seconds
        total = float(work.sum())
        overhead = (REGION_INSTRUCTIONS if counted else REGION_SECONDS) / total
        if warm_up:
            before = np.concatenate([[0], np.cumsum(work)])
            work = before[1:] - before[np.maximum(np.arange(len(work)) - warm_up, 0)]
        mass = np.ones(len(seconds)) if profile.measured else seconds
        return cls(profile, seconds, mass, work / total, overhead, _traits(profile, seconds))

    def kernel_of(self, launches: Launches) -> str | None:
        codes = self.profile.kernels.codes[launches]
        return self.profile.kernels.values[codes[0]] if (codes == codes[0]).all() else None


def groups(launches: Launches, keys: NDArray[np.generic]) -> list[Launches]:
    """The launches that share each key, in the order of the keys. `keys` has a row for each of `launches`."""
    if not len(launches):
        return []
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    return np.split(launches[order], np.flatnonzero(ordered[1:] != ordered[:-1]) + 1)


def log_sizes(profile: Profile) -> list[Column]:
    """The logarithms of each launch's blocks and of its threads in a block."""
    sizes = [
        [max(extent[0] * extent[1] * extent[2], 1) if extent else 1 for extent in shape]
        for shape in profile.shapes.values
    ]
    return [column[profile.shapes.codes] for column in np.log(np.array(sizes, np.float64)).T]


def rounded(column: NDArray[np.floating]) -> NDArray[np.float32]:
    return (np.rint(column * RESOLUTION) / RESOLUTION).astype(np.float32)


def _traits(profile: Profile, seconds: Column) -> list[NDArray[np.float32]]:
    columns: list[NDArray[np.floating]] = [SIZE_EFFECT * size for size in log_sizes(profile)]
    columns += profile.features.values()
    if not profile.measured:
        early = np.zeros(len(profile))
        for launches in groups(np.arange(len(profile)), profile.kernels.codes):
            early[launches[: len(EARLY_LAUNCH_EFFECTS)]] = EARLY_LAUNCH_EFFECTS[: len(launches)]
        columns += [SIZE_EFFECT * np.log(seconds), early]
    effect = MEASURED_EFFECT if profile.measured else 1
    return [rounded(effect * column) for column in columns if column.min() < column.max()]
