"""Plays a run's log without executing it. Regions take their timed results, and the rest is estimated."""

from __future__ import annotations

import bisect
import math
from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any, cast

from archsim.checkpoint.counts import recounter
from archsim.checkpoint.exchanges import SavedExchanges
from archsim.checkpoint.places import FIRST_GPU
from archsim.checkpoint.replay import Commands, Host
from archsim.checkpoint.store import Damaged
from archsim.execute.backend import Progress
from archsim.phases import PROJECTION, covering
from archsim.regions.rules import EveryLaunch, Rule
from archsim.regions.selection import Selection
from archsim.report.records import PICOSECONDS, Measurement
from archsim.runtime.faults import DeviceFault
from archsim.runtime.library import LibraryLaunch, has_no_kernel
from archsim.runtime.limits import resources_of
from archsim.runtime.memory import DeviceMemory
from archsim.runtime.offloaded import OffloadedKernel
from archsim.system.detailed import FIRST, DetailedGpu
from archsim.system.estimate import MAX_REMEMBERED, Estimate
from archsim.system.gpu_launch import fit_of
from archsim.system.job import Alarm, Job
from archsim.system.timeline import Timeline
from archsim.system.world import World, with_totals

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from archsim.checkpoint.format import Fault, Outcome, RegionResult, TimedLaunch
    from archsim.checkpoint.host.restored import RestoredHost
    from archsim.checkpoint.reader import Checkpoint
    from archsim.checkpoint.sampled_energy import SampledEnergy
    from archsim.config import Config
    from archsim.execute.backend import TracedRun
    from archsim.execute.observing import Observer
    from archsim.ptx.program import Program
    from archsim.report.records import LaunchRecord
    from archsim.report.timeline.writer import Recording
    from archsim.runtime.commands import Copy, Fill, Launch
    from archsim.runtime.modules import Kernel
    from archsim.system.client import Client
    from archsim.system.footprint import Ranges
    from archsim.system.ranks import Ranks


RankedJob = tuple[int, int, bool]
"""The fields of a `job` line."""


class _LoggedRun:
    """A launch that has been executed already."""

    stuck, blocks_done = False, 0

    def __init__(self, counts: Sequence[int], clock_cycles: int = 0, fault: Fault | None = None) -> None:
        self.segment_counts, self.clock_cycles, self._fault = counts, clock_cycles, fault

    def resume(self) -> Progress:
        if self._fault:
            raise DeviceFault(*self._fault)
        return Progress.FINISHED

    def describe_wait(self) -> str:
        return ""


class _NoExecutor:
    """Every launch brings its own `_LoggedRun`."""

    def start(self, launch: Launch, time_ps: int, observer: Observer | None = None) -> _LoggedRun:
        raise AssertionError("a projection executes nothing")

    def repeater(self, launch: Launch) -> None:
        return None

    def prefers_gpu(self, launch: Launch) -> bool:
        return False

    def enqueue(self, launch: Launch, observer: Observer | None, obstacle: str = "") -> None:
        raise AssertionError("a projection executes nothing")

    def trace(self, launch: Launch, origin_ps: int, observer: Observer | None = None) -> TracedRun:
        raise AssertionError("a projection executes nothing")

    def rehearse(self, launch: Launch) -> None:
        raise AssertionError("a projection executes nothing")

    def take_output(self) -> bytes:
        return b""

    def set_limits(self, *, heap_bytes: int | None = None, stack_bytes: int | None = None) -> None:
        """Sizes do not change a time."""

    def reset(self) -> None:
        """It has no state."""


class NoMemory(DeviceMemory):
    holds_data = False

    def copy(self, command: Copy) -> None:
        """A projection holds no data."""

    def fill(self, command: Fill) -> None:
        """A projection holds no data."""


class _TimedGpu(DetailedGpu):
    """Stands for the engine, with what it measured in each region alone."""

    _running = 0
    timed: dict[tuple[int, int], TimedLaunch]
    """By rank and number."""
    ranks_were_apart = False

    def takes(self, job: Job) -> bool:
        return (job.rank, job.index) in self.timed

    def open_region(self, client: Client) -> None:
        """Each region was warmed when it was timed."""

    def copied(self, written: Ranges, job: Job) -> None:
        """It has no cache."""

    def start(self, job: Job, launch: Launch, is_alone: Callable[[], bool]) -> None:
        timed = self.timed[job.rank, job.index]
        self._running += 1
        self._env.busy_engines.add(self)
        is_whole = timed.alone and not (timed.cut or timed.fault or timed.skipped)
        job.timed_apart = self.ranks_were_apart and self.clients > 1 and is_whole
        end = int(self._env.now) + (0 if timed.projection or job.timed_apart else timed.duration)
        Alarm(self._env, end, FIRST, lambda _: self._stop(job, launch, timed))

    def _stop(self, job: Job, launch: Launch, timed: TimedLaunch) -> None:
        self._running -= 1
        if not self._running:
            self._env.busy_engines.discard(self)
        job.measurement = Measurement(**{name: getattr(timed, name) for name in Measurement._fields})
        job.remainder = (
            _LoggedRun(timed.segment_counts, fault=timed.fault) if timed.cut or job.timed_apart else None
        )
        job.skipped = timed.skipped
        if timed.fault and not timed.cut:
            job.fault = DeviceFault(*timed.fault)
        elif not timed.cut and not timed.skipped:
            job.client.estimator.learn(
                launch,
                job.footprint,
                timed.segment_counts,
                job.measurement._replace(projection=None),
                timed.alone,
            )
        job.client.schedule.left_engine(job)


class TimedWorld(World):
    def __init__(self, config: Config, recording: Recording | None = None) -> None:
        super().__init__(config, recording=recording)
        self.results: Sequence[RegionResult] = ()
        self.timed: dict[tuple[int, int], TimedLaunch] = {}
        self.region_count = 0
        self.ranks_were_apart = False
        """Whether each one's regions were timed without the others."""

    def load(self, results: Sequence[RegionResult]) -> None:
        self.results = results
        self.timed.update(((r.rank, index), each) for r in results for index, each in r.launches.items())
        self.region_count = sum(bool(result.launches) for result in results)

    def _new_engine(self, client: Client) -> DetailedGpu:
        engine = _TimedGpu(self.env, self.config, client, None)
        engine.timed, engine.ranks_were_apart = self.timed, self.ranks_were_apart
        return engine

    @property
    def regions(self) -> int:
        return self.region_count

    @property
    def wall_seconds(self) -> float:
        return sum(result.wall_seconds for result in self.results)

    @property
    def traced(self) -> bool:
        return any(result.traced for result in self.results)

    @property
    def instruction_limit_reached(self) -> bool:
        return any(result.limit_reached for result in self.results)

    @property
    def warp_instructions(self) -> int:
        return sum(result.counters.get("sm.warp_instructions", 0) for result in self.results)

    def counters(self) -> dict[str, int]:
        total: Counter[str] = Counter()
        for result in self.results:
            total.update(result.counters)
        return with_totals(total, self.config.gpu)

    def component_counters(self) -> dict[str, dict[str, int]]:
        totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for result in self.results:
            for name, counters in result.components.items():
                totals[name].update(counters)
        return {name: dict(counters) for name, counters in totals.items()}


class _AsLogged(Rule):
    detailed = False

    def matches(self, index: int, launch: Launch) -> bool:
        return self.detailed


class Projection(Timeline):
    """One rank's."""

    world: TimedWorld

    def __init__(
        self,
        checkpoint: Checkpoint,
        world: TimedWorld,
        memory: NoMemory,
        on_launch: Callable[[int, LaunchRecord | None], None],
        heartbeat: Callable[[], None],
    ) -> None:
        self._checkpoint, self._rule = checkpoint, _AsLogged("as logged")
        rules = [EveryLaunch("all") if checkpoint.manifest.everything else self._rule]
        super().__init__(world.config, memory, _NoExecutor(), Selection(rules), on_launch, heartbeat, world)
        self.seconds: Sequence[float] = ()
        """What replaces the estimates, launch by launch."""
        self.energy: SampledEnergy | None = None
        self.unsaved = 0
        """The launches that were in a region which the checkpoint lacks."""
        self.host_code: RestoredHost | None = None
        self._outcomes = checkpoint.outcomes(self.rank)
        own = (each for each in checkpoint.manifest.regions if each.rank == self.rank)
        self._saved = sorted((each.first_launch, each.first_launch + each.launches) for each in own)
        self._read_ahead: dict[int, Outcome] = {}
        self._logged_footprint: Ranges = ()
        self._logged_module = 0
        self._is_lost = False
        """Whether the saving run stopped before the latest launch ended."""
        self._logged_outcome: Outcome | None = None
        self._estimates: dict[object, Estimate] = {}
        self._recounters: dict[Program, Callable[[Sequence[int]], Sequence[int]]] = {}

    def steps(self) -> Iterator[RankedJob | None]:
        """Makes the logged calls. Yields None while one has to wait, and each job before it is entered."""
        manifest = self._checkpoint.manifest
        host = Host(self, self._checkpoint, self._memory, lambda ticket: None, self.host_code)
        if manifest.is_whole:
            if manifest.logs[self.rank].redundant is not None and self._config.copies.find_redundant:
                self.redundant_copies().extend(self._checkpoint.findings(self.rank))
            yield from self._play(host, manifest.logs[self.rank].calls or ())
            return
        for result in self.world.results:
            region = manifest.regions[result.number]
            if region.rank == self.rank:
                if not manifest.everything:
                    self.skip_to(region.first_ticket, region.first_launch, self.now + self.host.call, {})
                host.call(("place", *FIRST_GPU))
                host.sizes.allow(self._checkpoint.state(result.number).usage[0])
                yield from self._play(host, region.calls)
                while self.world.has_peers and not self.wait(tuple(self.pending)):
                    yield None
                if not self.world.has_peers:
                    self.finish()

    def _play(self, host: Host, chunks: Sequence[str]) -> Iterator[RankedJob | None]:
        faulted = False
        for call in self._checkpoint.calls(chunks):
            if call[0] == "job":
                yield call[1:]
            if call[0] == "until":
                continue  # a time of the saving run, which had more than these regions
            if call[0] == "launch":
                self._rule.detailed, self._logged_footprint = call[-2:]
                if self._rule.detailed:
                    self._count_unsaved()
                outcome = self._outcome(self.launches, faulted)
                self._is_lost = not (outcome or faulted or (self.rank, self.launches) in self.world.timed)
                if self._is_lost and not self.world.has_peers:
                    break  # with peers it goes on, as they may have waited for what it did next
                self._logged_module, self._logged_outcome = call[3], outcome
                faulted = faulted or bool(outcome and outcome[3])
            faulted = faulted and call[0] != "reset"
            while not host.attempt(call):
                yield None

    def _count_unsaved(self) -> None:
        """Comes before a launch of a region."""
        at = bisect.bisect(self._saved, (self.launches, math.inf))
        self.unsaved += not at or self.launches >= self._saved[at - 1][1]

    def _outcome(self, index: int, faulted: bool) -> Outcome | None:
        """Outcomes are logged as launches complete, which is nearly in order."""
        while index not in self._read_ahead and not faulted and (outcome := next(self._outcomes, None)):
            self._read_ahead[outcome[0]] = outcome
        return self._read_ahead.pop(index, None)

    def _footprint(self, launch: Launch) -> Ranges:
        return self._logged_footprint

    def _queued(self, job: Job, command: Any) -> None:
        timed = self.world.timed.get((self.rank, job.index))
        if timed and 0 < len(timed.segment_counts) < command.kernel.program.segment_count:
            raise Damaged(self._checkpoint.path, f"its log and its region differ about launch {job.index}")
        if 0 <= job.index < len(self.seconds) and not self._has_moved(job):
            job.projected = round(self.seconds[job.index] * PICOSECONDS)
        if job.index >= 0 and (outcome := self._logged_outcome):
            job.remainder = _LoggedRun(self._recount(command.kernel, outcome[1]), outcome[2], outcome[3])
            job.pages = bytes.fromhex("".join(outcome[4:]))
        elif job.index >= 0:
            job.remainder = _LoggedRun([0] * len(command.kernel.program.segments))
            job.skipped = self._is_lost

    def _completed(self, job: Job) -> None:
        if job.is_plain and job.projected is not None and job.estimate and self._on_plain:
            # Launches are counted together where they share an estimate.
            launch, estimate = cast("Launch", job.command), job.estimate
            energy = (self.energy and self.energy.of(job.index, job.projected)) or estimate.energy
            key = (
                launch.kernel,
                launch.grid,
                launch.block,
                launch.dynamic_shared_bytes,
                estimate[:5],
                energy.parts,
            )
            if len(self._estimates) >= MAX_REMEMBERED:
                self._estimates.clear()
            job.estimate = self._estimates.get(key) or self._estimates.setdefault(
                key, estimate._replace(energy=energy)
            )
        super()._completed(job)

    def _report_launch(self, job: Job, record: LaunchRecord | None) -> None:
        is_projected = record and job.projected is not None and not record.measurement
        if record and is_projected and self.energy and not isinstance(record.launch.kernel, OffloadedKernel):
            record = record._replace(energy=self.energy.of(job.index, job.projected or 0) or record.energy)
        super()._report_launch(job, record)

    def _has_moved(self, job: Job) -> bool:
        """Whether it is on an accelerator that its samples were not chosen for."""
        is_offloaded = isinstance(job.command, LibraryLaunch) and not job.command.kernel.runs_on_sms
        return is_offloaded and not self.world.config.accelerator.places_like(
            self._checkpoint.config.accelerator
        )

    def _recount(self, kernel: Kernel, counts: Sequence[int]) -> Sequence[int]:
        if kernel.program not in self._recounters:
            checkpoint = self._checkpoint
            modules, number = checkpoint.manifest.modules, self._logged_module
            name = modules[number].segments.get(kernel.name) if number < len(modules) else None
            if name is None:
                raise Damaged(checkpoint.path, f"it does not describe the segments of {kernel.name}")
            self._recounters[kernel.program] = recounter(checkpoint.store, name, kernel.program)
        return self._recounters[kernel.program](counts)


@covering(PROJECTION)
def play(ranks: Ranks[Projection], checkpoint: Checkpoint) -> None:
    """Takes the ranks in turns, as the server of a live run would."""
    world = ranks.first.world
    if not checkpoint.manifest.is_whole:
        world.exchanges = SavedExchanges(world, {}, lambda ticket: None)
        ranks.begin(checkpoint.manifest.ranks, len(checkpoint.manifest.logs) < checkpoint.manifest.ranks)
    players = {rank: ranks.made(rank).steps() for rank in range(len(checkpoint.manifest.logs))}
    at_job: dict[int, RankedJob] = {}
    while players:
        for rank in [rank for rank in players if rank not in at_job]:
            try:
                if job := next(players[rank]):
                    at_job[rank] = job
                    ranks.end(rank)
            except StopIteration:
                del players[rank]
                ranks.end(rank)
        if at_job and len(at_job) == len(players):
            job = min(at_job.values())
            if not job[2] and job[1] > len(checkpoint.manifest.logs):
                raise Damaged(checkpoint.path, f"it lacks the logs of a job of {job[1]} ranks")
            if {rank for rank in at_job if at_job[rank] == job} != {*range(1 if job[2] else job[1])}:
                raise Damaged(checkpoint.path, f"its ranks' logs do not agree about job {job[0]}")
            ranks.begin(*job[1:])
            at_job = {rank: other for rank, other in at_job.items() if other != job}
        elif players:
            for timeline in ranks:
                for ticket in timeline.take_host_calls():
                    timeline.release(ticket)
            ranks.advance()
    ranks.finish()


def check_fits(checkpoint: Checkpoint, config: Config) -> None:
    """Raises `ArchsimError` if a launch of some region cannot run on this GPU."""
    checkpoint.check_system(config)
    memory = NoMemory()
    try:
        commands, seen = Commands(checkpoint, memory), set()
        for region in checkpoint.manifest.regions:
            for call in checkpoint.calls(region.calls):
                if call[0] in ("trace", "library"):
                    commands.set_trace(call)
                elif call[0] == "launch":
                    launch, shape = commands.launch(call), (*call[3:7], *call[8:10])
                    if shape in seen or has_no_kernel(launch):
                        continue
                    seen.add(shape)
                    fit_of(launch, resources_of(launch.kernel, config.gpu).registers, config.gpu)
    finally:
        memory.close()
