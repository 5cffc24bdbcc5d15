"""Runs of recorded launches. They have no results to compute, so only the engine has anything to do."""

from __future__ import annotations

import tempfile
import weakref
from typing import TYPE_CHECKING

from archsim.engine import _engine
from archsim.errors import ArchsimError
from archsim.execute.backend import Progress
from archsim.runtime.recorded import RecordedKernel
from archsim.runtime.trace_file import read_trace

if TYPE_CHECKING:
    from archsim.runtime.commands import Launch
    from archsim.runtime.stand_in import StandInKernel


class SkippedRun:
    stuck, blocks_done, clock_cycles = False, 0, 0
    is_finished, seconds = True, None

    def __init__(self, kernel: StandInKernel) -> None:
        self.segment_counts = kernel.segment_counts

    def resume(self) -> Progress:
        return Progress.FINISHED

    def describe_wait(self) -> str:
        return ""


class ReplayedRun(SkippedRun):
    def __init__(self, launch: Launch, kernel: RecordedKernel) -> None:
        super().__init__(kernel)
        file, self._place = tempfile.TemporaryFile(), kernel.recording.place  # noqa: SIM115
        weakref.finalize(self, file.close)
        header, reader = read_trace(kernel.recording.text(), self._place, file.fileno())
        if (header.grid, header.block) != (launch.grid, launch.block):
            raise ArchsimError(f"{self._place} has changed since it was first read")
        kernel.instructions = reader.instructions
        self._replay = _engine.TraceReplay(reader)
        self.source = self._replay.source

    def check(self) -> None:
        if self._replay.failed:
            raise ArchsimError(f"cannot read back the temporary file that holds {self._place}")

    def finish_natively(self) -> Progress:
        return Progress.FINISHED
