"""Rows that are set aside in a scratch file, so that a long run can be summed a stretch at a time."""

from __future__ import annotations

import itertools
import tempfile
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from archsim.report.timeline.writer import writing

if TYPE_CHECKING:
    from collections.abc import Iterator

    from archsim.report.timeline.reader import Table

STRETCH_ROWS = 8192
HELD_BYTES = 256 << 10
_ALWAYS = -1, (1 << 63) - 1


class _Piece(NamedTuple):
    offset: int
    rows: int
    low: int
    high: int


class Shelf:
    """Each row covers an interval, from the least of some of its columns to the greatest."""

    def __init__(self, layout: Any, *bounds: str) -> None:
        self._empty, self._bounds = np.zeros(0, layout), bounds
        self._file = tempfile.SpooledTemporaryFile(HELD_BYTES)  # noqa: SIM115
        self.pieces: list[_Piece] = []

    def add(self, rows: Table) -> None:
        if len(rows):
            lows, highs = self._reach(rows)
            with writing():
                self.pieces.append(
                    _Piece(self._file.seek(0, 2), len(rows), int(lows.min()), int(highs.max()))
                )
                self._file.write(rows.tobytes())

    def pieces_between(self, low: int = _ALWAYS[0], high: int = _ALWAYS[1]) -> Iterator[Table]:
        """Those that may have rows which touch the interval."""
        for piece in self.pieces:
            if piece.low <= high and piece.high >= low:
                with writing():
                    self._file.seek(piece.offset)
                    data = self._file.read(piece.rows * self._empty.itemsize)
                yield np.frombuffer(data, self._empty.dtype)

    def between(self, low: int, high: int) -> Table:
        """The rows that touch the interval."""
        found = [self._empty]
        for rows in self.pieces_between(low, high):
            lows, highs = self._reach(rows)
            found.append(rows[(lows <= high) & (highs >= low)])
        return np.concatenate(found)

    def close(self) -> None:
        self._file.close()

    def _reach(self, rows: Table) -> tuple[Table, Table]:
        columns = [rows[name] for name in self._bounds]
        return np.minimum.reduce(columns), np.maximum.reduce(columns)


def stretches(*shelves: Shelf, ranks: int = 1) -> Iterator[tuple[int, int]]:
    """Divides all time among intervals in which about as many rows end. Many ranks get longer ones."""
    cuts, rows = [_ALWAYS[0]], 0
    for piece in sorted((piece for shelf in shelves for piece in shelf.pieces), key=lambda piece: piece.high):
        rows += piece.rows
        if rows >= STRETCH_ROWS * -(-ranks // 4) and piece.high > cuts[-1]:
            cuts.append(piece.high)
            rows = 0
    return itertools.pairwise([*cuts, _ALWAYS[1]])
