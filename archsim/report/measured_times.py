"""Each launch's time on the real GPU, as a table that `archsim validate` and `archsim profile` read."""

from __future__ import annotations

import contextlib
import os
import shlex
from array import array
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from archsim.errors import ArchsimError
from archsim.report.records import Status
from archsim.report.text import csv_cell, plural

if TYPE_CHECKING:
    from collections.abc import Sequence

    from archsim.report.records import LaunchRecord
    from archsim.runtime.commands import Dim3

_HEADER = "program,arguments,kernel,launch,grid,block,time_ns\n"


class MeasuredTimes(contextlib.ExitStack):
    """Checks the path at once, and changes nothing there until `save`. Without a path, it keeps nothing."""

    def __init__(
        self, path: str | Path | None, program: str, arguments: Sequence[str], overwrite: bool
    ) -> None:
        super().__init__()
        self._path = Path(path) if path else None
        text = shlex.join(arguments)
        # Empty quotes mean nothing to a shell, and keep a spreadsheet from seeing a formula.
        text = f"''{text}" if text.startswith(("=", "+", "-", "@")) else text
        self._run = f"{csv_cell(program)},{csv_cell(text)}"
        self._shapes: dict[tuple[str, Dim3, Dim3], int] = {}
        self._rows = array("q")
        """For each launch: its number, its shape's, and its picoseconds or 0."""
        if self._path:
            if self._path.is_dir() or (self._path.exists() and not overwrite):
                advice = "give a file's name" if self._path.is_dir() else "--overwrite replaces it"
                raise ArchsimError(f"--times {path}: it exists; {advice}")
            self._draft = self._path.with_name(f".{self._path.name}.{os.getpid()}")
            try:
                self._file = self.enter_context(self._draft.open("w", encoding="utf-8", newline=""))
            except OSError as error:
                raise ArchsimError(f"--times {path}: {error.strerror}") from None
            self.callback(self._draft.unlink, missing_ok=True)

    def add(self, record: LaunchRecord) -> None:
        if self._path:
            launch, signature = record.launch, record.signature
            shape = self._shapes.setdefault(
                (launch.kernel.name, launch.grid, launch.block), len(self._shapes)
            )
            is_timed = signature and signature.is_measured and record.status is Status.OK
            self._rows.extend((record.number, shape, signature.estimate if signature and is_timed else 0))

    def save(self) -> list[str]:
        """Returns what the user should know."""
        if not self._path:
            return []
        rows, shapes, counts = self._rows, list(self._shapes), Counter[str]()
        if not (measured := sum(map(bool, rows[2::3]))):
            raise ArchsimError(f"--times {self._path}: no launch ran on the real GPU")
        try:
            self._file.write(_HEADER)
            for at in sorted(range(0, len(rows), 3), key=rows.__getitem__):
                symbol, *sizes = shapes[rows[at + 1]]
                counts[symbol] += 1
                if time := rows[at + 2]:
                    shape = ",".join("x".join(map(str, size)) for size in sizes)
                    self._file.write(
                        f"{self._run},{csv_cell(symbol)},{counts[symbol]},{shape},{time / 1000}\n"
                    )
            self._file.close()
            self._draft.replace(self._path)
        except OSError as error:
            raise ArchsimError(f"--times {self._path}: {error.strerror}") from None
        left = len(rows) // 3 - measured
        return (
            [f"{self._path} lacks {plural(left, 'launch')} that did not run on the real GPU"] if left else []
        )
