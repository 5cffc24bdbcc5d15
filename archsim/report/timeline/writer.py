"""Streams rows to a nameless file, a piece at a time."""

from __future__ import annotations

import contextlib
import json
import struct
import tempfile
import zipfile
from typing import TYPE_CHECKING

import numpy as np

from archsim.errors import ArchsimError
from archsim.report.timeline.format import FORMAT, INDEX, MAX_NAMES, OTHER, TABLES
from archsim.report.timeline.reader import RecordedTimeline

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

PIECE_WORDS = 1 << 15
ROWS = {table: struct.Struct(f"<{len(columns)}q") for table, columns in TABLES.items()}


def beyond_range(table: str, column: str) -> ArchsimError:
    return ArchsimError(
        f"the run's timeline cannot hold the `{column}` of one of its {table}, which needs over 63 bits. "
        "Simulated time ends after 106 days"
    )


def check_start(time: int) -> None:
    """Of a call or launch, in picoseconds. It must leave the engine's clock some minutes for its work."""
    if time > (1 << 63) - (1 << 50):
        raise beyond_range("ranks", "end")


class Recording:
    """Where a timeline's rows go. This one forgets them."""

    def add(self, table: str, row: Sequence[int]) -> None:
        """`row` has the table's columns, in order."""

    def add_packed(self, table: str, rows: bytes) -> None:
        """Each is packed by the table's entry in `ROWS`."""

    def name(self, text: str) -> int:
        return 0

    def range_name(self, text: str) -> int:
        return 0

    def stack(self, functions: tuple[str, ...]) -> int:
        """Outermost first."""
        return 0


class TimelineWriter(Recording):
    def __init__(self) -> None:
        with writing():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._archive = zipfile.ZipFile(self._file, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
        self._rows = {table: bytearray() for table in TABLES}
        self._pieces = 0
        self._names: dict[str, int] = {}
        self._stacks: dict[tuple[str, ...], int] = {}

    def add(self, table: str, row: Sequence[int]) -> None:
        try:
            self.add_packed(table, ROWS[table].pack(*row))
        except (struct.error, OverflowError):
            columns = zip(TABLES[table], row, strict=True)
            raise beyond_range(
                table, next(name for name, value in columns if abs(value) >= 1 << 63)
            ) from None

    def add_packed(self, table: str, rows: bytes) -> None:
        held = self._rows[table]
        held += rows
        while len(held) >= 8 * PIECE_WORDS:
            self._write(table)

    def name(self, text: str) -> int:
        return self._names.setdefault(text, len(self._names))

    def range_name(self, text: str) -> int:
        return self.name(text if text in self._names or len(self._names) < MAX_NAMES else OTHER)

    def stack(self, functions: tuple[str, ...]) -> int:
        is_kept = functions in self._stacks or len(self._stacks) < MAX_NAMES
        return self._stacks.setdefault(functions if is_kept else (OTHER,), len(self._stacks))

    def finish(self, end: int, host_ends: Sequence[int], gpus: int, stands_for: int) -> RecordedTimeline:
        """`stands_for` is the size of a job of which only the first rank ran, and otherwise 0."""
        if max(end, *host_ends) >= 1 << 63:
            raise beyond_range("ranks", "end")
        for table in TABLES:
            self._write(table)
        index = {
            "format": FORMAT,
            "end": end,
            "host_ends": list(host_ends),
            "gpus": gpus,
            "stands_for": stands_for,
            "names": list(self._names),
            "stacks": list(self._stacks),
        }
        with writing():
            with self._archive.open(INDEX, "w") as piece:
                piece.write(json.dumps(index).encode())
            self._archive.close()
            self._file.flush()
        return RecordedTimeline(self._file, "the run's timeline")

    def close(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            self._archive.close()
        with contextlib.suppress(OSError):
            self._file.close()

    def _write(self, table: str) -> None:
        if not (rows := self._rows[table]):
            return
        columns = TABLES[table]
        size = -(-PIECE_WORDS // len(columns)) * ROWS[table].size
        wide = np.frombuffer(rows[:size], [(name, "<i8") for name in columns])
        del rows[:size]
        with writing(), self._archive.open(f"{table}/{self._pieces:06}.npy", "w") as piece:
            np.lib.format.write_array(piece, wide.astype(list(columns.items())), allow_pickle=False)
        self._pieces += 1


@contextlib.contextmanager
def writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ArchsimError(f"cannot write to {tempfile.gettempdir()}: {error.strerror}") from None
