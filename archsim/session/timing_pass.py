"""The run of a workload that times its regions, saves them if asked, and gives the results."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from archsim.errors import ArchsimError
from archsim.report.result import Result
from archsim.report.text import plural
from archsim.session.host import host_timing
from archsim.session.workload_run import SIGNAL_STATUSES
from archsim.system.timeline import Timeline

if TYPE_CHECKING:
    from archsim.checkpoint.recorder import Recorder
    from archsim.checkpoint.resume.journal import Journal, KeepJournal
    from archsim.checkpoint.writer import Writer
    from archsim.execute.host import HostExecutor
    from archsim.regions.sampling.planned import PlannedSelection
    from archsim.regions.selection import Selection
    from archsim.report.stats import Stats
    from archsim.runtime.memory import DeviceMemory
    from archsim.session.workload_run import Streams, WorkloadRun


class TimingPass:
    """A sampled run is logged, because a launch's time follows from samples that may come after it."""

    def __init__(
        self,
        run: WorkloadRun,
        selection: Selection,
        planned: PlannedSelection | None,
        saving: Writer | None,
        simulate: bool,
    ) -> None:
        """`planned` is `selection`, or lies inside it."""
        self._run, self._account = run, run.account
        self._selection, self._planned, self._saving, self._simulates = selection, planned, saving, simulate
        self._log: tuple[Recorder, Writer] | None = None

    def run(self, streams: Streams, keep_journal: KeepJournal | None) -> Result:
        run, account, selection = self._run, self._account, self._selection
        memory, executor = run.begin(selection, account)
        journal = keep_journal(memory, executor, account.note) if keep_journal else None
        timeline = self._timeline(memory, executor, journal)
        sampling: Stats = {}
        if host := host_timing(run.config, timeline, selection, account, self._log if self._saving else None):
            account.callback(host.close)
        with account.concluding_on_error(timeline):
            status = run.serve(memory, timeline, streams, account.note, journal, host)
            killed = status in SIGNAL_STATUSES
            # A program that failed before its first launch has said why, and its status is the news.
            misses = [] if killed or (status and not timeline.launches) else selection.misses()
            if self._log:
                self._log[0].conclude()
                if selection.samples and not killed:
                    timeline, sampling = self._project(*self._log)
        for note in (*selection.notes(), *(() if killed else run.back_end.misses())):
            account.note(note)
        account.notes.extend(misses)
        stats = account.conclude(timeline, "failed" if killed else "complete", status, **sampling)
        if saving := self._saving:
            account.tell(f"Saved {plural(len(saving.manifest.regions), 'region')} in {saving.path}")
        if misses:
            failure = [f"{run.workload.name} exited with status {status}"] if status else []
            raise ArchsimError("\n".join(misses + failure))
        return Result(status, stats, run.config, *streams.texts(), account.rows())

    def _timeline(self, memory: DeviceMemory, executor: HostExecutor, journal: Journal | None) -> Timeline:
        run, account, selection = self._run, self._account, self._selection

        def heartbeat() -> None:
            run.heartbeat(timeline)

        parts = (run.config, memory, journal or executor, selection, account.record, heartbeat)
        if self._saving is None and not selection.may_weigh:
            timeline = Timeline(*parts, account.trace_file)
            return timeline

        import importlib.metadata

        from archsim.checkpoint.recorder import Recorder
        from archsim.checkpoint.writer import Writer

        writer = self._saving or Writer(
            Path(account.enter_context(tempfile.TemporaryDirectory(prefix="archsim-log-"))), overwrite=False
        )
        account.callback(writer.close)
        writer.begin(
            account.config_text,
            archsim=importlib.metadata.version("archsim"),
            workload=run.workload.name,
            arguments=run.workload.arguments,
            specs=selection.specs,
            everything=selection.everything,
            simulated=self._simulates,
            executable=run.digest,
        )
        timeline = recorder = Recorder(*parts, account.trace_file)
        recorder.schedule.gpu.enabled = self._simulates
        recorder.save_to(writer, executor, run.properties, account.note, log_only=self._saving is None)
        self._log = recorder, writer
        return timeline

    def _project(self, recorder: Recorder, writer: Writer) -> tuple[Timeline, Stats]:
        from archsim.checkpoint.reader import Checkpoint
        from archsim.checkpoint.sampling import save_sampling
        from archsim.checkpoint.timed import result_of
        from archsim.regions.sampling.apportion import SampledRun
        from archsim.regions.sampling.weights import sampled_by_rules
        from archsim.session.projecting import estimated_profile, play, projection_of

        account, config, log = self._account, self._run.config, Checkpoint(writer.path)
        choice = self._planned.choice if self._planned and not self._planned.parted else None
        if not recorder.chosen or recorder.unfinished:
            return recorder, {}
        if choice and choice.saved:
            sampled = choice.saved
        else:
            profile = (choice.profile if choice else None) or estimated_profile(log, config, account)
            if len(profile) != recorder.launches:
                return recorder, {}
            if choice:
                sampled = SampledRun(choice.plan, profile.kernels.codes, profile.seconds.astype("float32"))
            else:
                sampled = sampled_by_rules(profile, recorder.chosen)
        if self._saving:
            writer.update(sampling=save_sampling(writer.store, sampled, choice.warm_up if choice else 0))
        if not recorder.timed:
            return recorder, {}

        account.stage = "projecting: "
        projection = projection_of(log, config, account)
        with account.revising():
            sampling = play(
                projection, [result_of(0, recorder.timed, recorder, "not checked")], sampled, account
            )
        projection.schedule.gpu.regions = recorder.schedule.gpu.regions
        projection.schedule.late_commands = recorder.schedule.late_commands
        projection.untraced = recorder.untraced
        return projection, sampling
