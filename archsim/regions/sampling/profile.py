"""What is known of every launch of a run before any is timed: from fast-forward, or from a real GPU."""

from __future__ import annotations

import math
from array import array
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Hashable, Mapping

    from numpy.typing import NDArray

    from archsim.runtime.commands import Dim3

_Value = TypeVar("_Value", bound="Hashable")

MOST_SPREAD = {"block_spread": 0.025, "locality_spread": 0.035}
"""As features. They stand for blocks that differ by 5% in their work, and by 15% in their locality."""


class Shape(NamedTuple):
    grid: Dim3 | None
    block: Dim3 | None


@dataclass(frozen=True)
class Labels(Generic[_Value]):
    """A column with few distinct values: each launch has the number of one."""

    values: list[_Value]
    codes: NDArray[np.int32]

    def __getitem__(self, launch: int) -> _Value:
        return self.values[int(self.codes[launch])]


@dataclass(frozen=True)
class Profile:
    """Columns with a row for each launch, in the order of submission."""

    measured: bool
    """Whether `seconds` comes from a real GPU. Otherwise it is archsim's estimate."""
    kernels: Labels[str]
    shapes: Labels[Shape]
    ranges: Labels[tuple[str, ...]]
    """The names of the ranges around each launch, outermost first."""
    seconds: NDArray[np.float64]
    instructions: NDArray[np.int64]
    """Warp instructions, or 0 where they are unknown."""
    importance: NDArray[np.float32]
    """A factor on the sampling effort: 1 by default, 0 for never and infinite for always."""
    features: dict[str, NDArray[np.float32]]
    """The signature. A difference of 0.1 in one suggests up to a tenth in the time."""

    def __len__(self) -> int:
        return len(self.seconds)

    @property
    def is_counted(self) -> bool:
        """Whether `instructions` can stand for each launch's work."""
        return bool(self.instructions.all() if self.measured else self.instructions.any())

    def has_like_blocks(self, launch: int) -> bool:
        """Whether a few of its blocks may stand for the rest, as far as the profile shows."""
        spreads = ((self.features.get(name), most) for name, most in MOST_SPREAD.items())
        return all(column is None or column[launch] <= most for column, most in spreads)


class _LabelBuilder(Generic[_Value]):
    def __init__(self) -> None:
        self._numbers: dict[_Value, int] = {}
        self._codes = array("i")

    def add(self, value: _Value) -> None:
        self._codes.append(self._numbers.setdefault(value, len(self._numbers)))

    def build(self, order: NDArray[np.intp]) -> Labels[_Value]:
        return Labels(list(self._numbers), np.asarray(self._codes, np.int32)[order])


class ProfileBuilder:
    """Takes launches one at a time and in any order, at a few dozen bytes each."""

    def __init__(self, measured: bool) -> None:
        self._measured = measured
        self._kernels, self._shapes = _LabelBuilder[str](), _LabelBuilder[Shape]()
        self._ranges = _LabelBuilder[tuple[str, ...]]()
        self._places, self._seconds = array("d"), array("d")
        self._instructions, self._importance = array("q"), array("f")
        self._feature_names: tuple[str, ...] = ()
        self._features = array("f")

    def __len__(self) -> int:
        return len(self._places)

    def add(
        self,
        place: float,
        kernel: str,
        seconds: float,
        *,
        grid: Dim3 | None = None,
        block: Dim3 | None = None,
        ranges: tuple[str, ...] = (),
        instructions: int = 0,
        importance: float = 1,
        features: Mapping[str, float] | None = None,
    ) -> None:
        """Launches are sorted by `place`. The first one's `features` name the columns."""
        if not self._places:
            self._feature_names = tuple(features or ())
        self._places.append(place)
        self._kernels.add(kernel)
        self._shapes.add(Shape(grid, block))
        self._ranges.add(ranges)
        self._seconds.append(seconds)
        self._instructions.append(instructions)
        self._importance.append(importance)
        if self._feature_names:
            given = features or {}
            self._features.extend([given.get(name, math.nan) for name in self._feature_names])

    def build(self) -> Profile:
        order = np.argsort(np.asarray(self._places), kind="stable")
        features = np.asarray(self._features, np.float32).reshape(len(order), len(self._feature_names))
        return Profile(
            self._measured,
            self._kernels.build(order),
            self._shapes.build(order),
            self._ranges.build(order),
            np.asarray(self._seconds, np.float64)[order],
            np.asarray(self._instructions, np.int64)[order],
            np.asarray(self._importance, np.float32)[order],
            {name: np.nan_to_num(features[order, n]) for n, name in enumerate(self._feature_names)},
        )
