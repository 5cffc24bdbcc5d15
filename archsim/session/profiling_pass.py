"""The run of a workload that times nothing, and collects a signature for each launch."""

from __future__ import annotations

import contextlib
import dataclasses
from array import array
from typing import TYPE_CHECKING

from archsim.regions.names import kernel_name
from archsim.regions.sampling.profile import ProfileBuilder
from archsim.regions.selection import Selection
from archsim.report.records import PICOSECONDS, Status
from archsim.session.workload_run import Streams
from archsim.system.timeline import Timeline

if TYPE_CHECKING:
    from collections.abc import Callable

    from archsim.regions.sampling.profile import Profile
    from archsim.report.records import LaunchRecord
    from archsim.runtime.commands import Launch
    from archsim.session.workload_run import WorkloadRun


class Marked(Exception):
    """The program has regions of its own, so it needs no profile."""


class _Importances(Selection):
    """Chooses nothing, and notes what another selection says of each launch."""

    def __init__(self, wanted: Selection, stop_at_marker: bool) -> None:
        super().__init__(())
        self._wanted, self._stop_at_marker = wanted, stop_at_marker
        self.values = array("f")

    def chooses(self, index: int, launch: Launch) -> bool:
        if launch.marked and self._stop_at_marker:
            raise Marked
        if index == len(self.values):
            self.values.append(self._wanted.importance(index, launch))
        return False


def profiling_pass(
    run: WorkloadRun,
    selection: Selection,
    streams: Streams,
    *,
    rehearsal: bool,
    on_launch: Callable[[LaunchRecord], None] = lambda record: None,
) -> tuple[Profile, int]:
    """Returns the profile and the program's exit status.

    A `rehearsal` is followed by another run. Its output and warnings show only if it ends archsim's, and it
    raises `Marked` if the program's markers are wanted instead.
    """
    account, builder = run.account, ProfileBuilder(measured=False)
    automatic = selection.automatic
    importances = _Importances(selection, bool(rehearsal and automatic and automatic.unless_marked))

    is_measured = False

    def add(number: int, record: LaunchRecord | None) -> None:
        nonlocal is_measured
        account.record(number, record)
        if record is None or record.signature is None:
            builder.add(number, "", 1 / PICOSECONDS, importance=0)
            return
        launch, signature = record.launch, record.signature
        is_measured |= signature.is_measured
        on_launch(record)
        builder.add(
            number,
            kernel_name(launch.kernel.name).qualified,
            signature.estimate / PICOSECONDS,
            grid=launch.grid,
            block=launch.block,
            ranges=launch.ranges,
            instructions=record.warp_instructions,
            importance=importances.values[number] if record.status is Status.OK else 0,
            features=signature.features,
        )

    with contextlib.ExitStack() as stack:
        own = Streams(stack, capture=True) if rehearsal else streams
        own.stdin = streams.stdin
        memory, executor = run.begin(selection, stack, measures=True)
        account.stage = "profiling: "
        timeline: Timeline = Timeline(
            run.config,
            memory,
            executor,
            importances,
            add,
            lambda: run.heartbeat(timeline),
            profiling=True,
        )
        notes: list[str] = []
        try:
            status = run.serve(memory, timeline, own, notes.append if rehearsal else account.note)
        except Marked:
            raise
        except BaseException:
            if rehearsal:
                account.show(None)
                own.pass_on(streams)
                for note in (*notes, "the run stopped while it was being profiled, so nothing was timed"):
                    account.note(note)
            with account.concluding_on_error(timeline):
                raise
        finally:
            account.stage = ""
        timeline.abandon()
    profile = builder.build()
    return dataclasses.replace(profile, measured=True, features={}) if is_measured else profile, status
