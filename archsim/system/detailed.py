"""The SimPy process that advances the cycle-level model, and the start of each region."""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING, Any, NamedTuple

from archsim.config.gpu import WARP_SIZE
from archsim.errors import ArchsimError
from archsim.phases import DETAILED, current, during
from archsim.report.records import Measurement
from archsim.runtime.faults import DeviceFault
from archsim.runtime.library import LibraryLaunch
from archsim.runtime.limits import preparing_to_time, resources_of
from archsim.runtime.offloaded import OffloadedKernel
from archsim.system.footprint import own_part
from archsim.system.gpu import GpuModel, Stop
from archsim.system.gpu_launch import overlap
from archsim.system.gpu_trace import WarpTrace
from archsim.system.history import parts_of
from archsim.system.in_kernel.eligibility import is_candidate
from archsim.system.job import Alarm, Job, picoseconds
from archsim.system.library.no_kernel import Guess
from archsim.system.library.shortening import Shortener
from archsim.system.stretches import packed, resolution_of
from archsim.system.warmer import Warmer
from archsim.system.warming import Touch

if TYPE_CHECKING:
    from collections.abc import Callable, Generator, Sequence
    from typing import TextIO

    import simpy

    from archsim.config import Config
    from archsim.engine import _engine
    from archsim.execute.backend import Progress, TracedRun
    from archsim.runtime.commands import Launch
    from archsim.system.client import Client
    from archsim.system.clock import Clock
    from archsim.system.footprint import Ranges
    from archsim.system.gpu import TimedLaunch
    from archsim.system.in_kernel.sampler import Sampler
    from archsim.system.job import Sample

# The engine reports before anything else that happens at its time, and moves on after everything else.
FIRST, LAST = -1, 1 << 62
BUSY_WAIT_PS = 100_000_000
"""Launches with polling loops that finish no block for this long may be waiting, even if they also store."""
LEAST_LOOKAHEAD_PS = 50_000


class _Resident(NamedTuple):
    job: Job
    timed: TimedLaunch
    registers: int

    def describe_wait(self) -> str:
        has_blocks = self.timed.kernel.blocks_started > self.timed.blocks_done
        return self.timed.run.describe_wait() if has_blocks else "its blocks wait for room on an SM"


class _Remainder:
    """The rest of a traced launch, as a native run."""

    clock_cycles = 0

    def __init__(self, run: TracedRun, blocks_done: int) -> None:
        self._run, self.blocks_done = run, blocks_done

    def resume(self) -> Progress:
        return self._run.finish_natively()

    def describe_wait(self) -> str:
        return self._run.describe_wait()

    @property
    def stuck(self) -> bool:
        return self._run.stuck

    @property
    def segment_counts(self) -> Sequence[int]:
        return self._run.segment_counts


class DetailedGpu:
    """A launch that leaves it goes back to its rank's schedule, with its `measurement` or `sample`."""

    def __init__(self, env: Clock, config: Config, first: Client, trace_file: TextIO | None) -> None:
        self._env, self._config, self._trace_file = env, config, trace_file
        self._model = GpuModel(config, first.schedule.memory)
        self._model.peer_path, self._model.resolution = first.peer_path, resolution_of(config)
        if probes := first.schedule.world.probes:
            self._model.taps = probes.taps_for(first.number)
        self.warmer = Warmer(config, self._model)
        self.clients = 0
        self._inside: set[Client] = set()
        """Those whose regions are open."""
        self._lookahead = max(picoseconds(config.gpu.launch_latency), LEAST_LOOKAHEAD_PS)
        self._ahead_until = 0
        """Beside other engines, it may have come this far."""
        self._sampler: Sampler | None = None
        self._shortener = Shortener(config, first.schedule.executor, self._model)
        self.taken_until: dict[tuple[int, int] | None, int] = {}
        """By its SMs, the end of the latest projected launch. It fills them, so one that needs any waits."""
        self._origin = 0
        self._overlapped = False
        self._blocks_done: list[tuple[int, int]] = []
        self._wake: simpy.Event | None = None
        self.residents: list[_Resident] = []
        self.regions = 0
        self.wall_seconds, self._phases = 0.0, current()
        self.traced = False
        self.in_region = False
        self.polling = False
        """Whether the engine last stopped because its launches seem to wait for memory to change."""
        self.unbounded = False
        """Whether nothing else was due on the timeline when the engine last moved."""
        self.starved = False
        """Whether it last stopped for want of the host's trace. `feed_host` is then due."""
        self.feed_host: Callable[[], None] = lambda: None
        self._limit = first.schedule.world.instructions_left.get(
            first.number, config.limits.warp_instructions
        )
        self.instruction_limit_reached = self._limit == 0
        self.number = first.number
        env.process(self._drive())

    @property
    def busy(self) -> bool:
        return bool(self.residents)

    def join_host(self, cores: _engine.Cpu, feed: Callable[[], None]) -> None:
        self._model.cores, self.feed_host = cores, feed

    def takes(self, job: Job) -> bool:
        """Whether a launch in a region is really timed."""
        return not self.instruction_limit_reached

    @during(DETAILED)
    def open_region(self, client: Client) -> None:
        """Starts as a restore does, unless launches could not be drained or another rank's region is open."""
        is_shared = bool(self._inside - {client})
        self._inside.add(client)
        recent, past = client.warming or ([], None)
        self._model.serve(client.schedule.memory)
        if self.residents or is_shared or self.instruction_limit_reached:
            if self.regions:
                self._model.place(parts_of(past)[0])
            return
        self._origin, self.warmer.past = int(self._env.now), past
        self._model.reset(self._origin)
        self.regions += 1
        self.in_region = True
        self.warmer.warm(recent)
        self._shortener.open_region(recent)

    def close_region(self, client: Client) -> None:
        self._inside.discard(client)
        self.in_region = bool(self.residents or self._inside)

    def copied(self, written: Ranges, job: Job) -> None:
        """Where engines can run side by side, a busy one hears of it when its present stretch ends."""
        if self.residents and self._config.gpus > 1:
            region = self.regions
            Alarm(self._env, self._stretch_end(), job.order, lambda _: self._copied(written, job, region))
        else:
            self._copied(written, job, self.regions)

    def _copied(self, written: Ranges, job: Job, region: int) -> None:
        if self.in_region and region == self.regions and not self.instruction_limit_reached:
            self._warm_copied(written, job)

    @during(DETAILED)
    def _warm_copied(self, written: Ranges, job: Job) -> None:
        self._model.serve(job.client.schedule.memory)
        self._shortener.saw(Touch(written, written, True))
        for address, size in written:
            self._model.copy_wrote(address, size)
        self.warmer.copied(written)

    @during(DETAILED)
    def start(self, job: Job, launch: Launch, is_alone: Callable[[], bool]) -> None:
        """`is_alone` says whether no other launch that is known could run beside this one."""
        client, schedule = job.client, job.client.schedule
        if client not in self._inside:
            self.open_region(client)
        self._model.serve(schedule.memory)
        is_idle = not self.residents and self._free_at(launch) <= self._env.now
        if isinstance(launch.kernel, OffloadedKernel):
            self._offload(job, launch)
        elif isinstance(launch, LibraryLaunch) and launch.kernel.ptx is None:
            job.sample = Guess(
                job.client.estimator.of_library(launch, launch.footprint).duration, self._config.gpu
            )
            job.client.schedule.left_engine(job)
        elif (
            isinstance(launch, LibraryLaunch)
            and self._shortener.takes(launch)
            and self._config.trace.launch != job.index
        ):
            self._env.process(self._try_sampling(job, launch, self._shortener.sample(launch)))
        elif is_idle and self.clients == 1 and is_candidate(job, launch, self._config) and is_alone():
            from archsim.system.in_kernel.sampler import Sampler

            self._sampler = self._sampler or Sampler(
                self._config, schedule.memory, schedule.executor, self._model
            )
            self._env.process(self._try_sampling(job, launch, self._sampler.sample(launch)))
        else:
            self._admit(job, launch)

    def _free_at(self, launch: Launch) -> int:
        return max((end for sms, end in self.taken_until.items() if overlap(sms, launch.sms)), default=0)

    def _try_sampling(
        self, job: Job, launch: Launch, steps: Generator[None, None, Sample | None]
    ) -> Generator[simpy.Event, Any]:
        """Takes no simulated time. It pauses only so that the run can be watched and interrupted."""
        while True:
            began, outer = time.monotonic(), self._phases.enter(DETAILED)
            try:
                next(steps)
            except StopIteration as end:
                job.sample = end.value
                break
            finally:
                self.wall_seconds += time.monotonic() - began
                self._phases.enter(outer)
            yield Alarm(self._env, int(self._env.now), FIRST)
        if job.sample:
            self._model.count(job.sample.measurement.counters)
            if self._model.taps:
                self._model.taps.probes.unseen += 1
            job.client.schedule.left_engine(job)
        else:
            self._admit(job, launch)

    def _admit(self, job: Job, launch: Launch) -> None:
        gpu, wanted = self._config.gpu, self._config.trace
        written = launch.written if isinstance(launch, LibraryLaunch) else ()
        self._shortener.saw(Touch(own_part(job.footprint, launch), written, False))
        trace = None
        has_warp = wanted.block < math.prod(launch.grid) and wanted.warp * WARP_SIZE < math.prod(launch.block)
        if self._trace_file and wanted.launch == job.index and has_warp and not job.rank:
            trace = WarpTrace(wanted.block, wanted.warp, self._trace_file)
            self.traced = True
        with preparing_to_time(launch.kernel, gpu):
            run = job.client.schedule.executor.trace(launch, self._origin, job.observer())
        resources = resources_of(launch.kernel, gpu)
        at = max(
            int(self._env.now) + picoseconds(gpu.launch_latency), self._free_at(launch), self._ahead_until
        )
        timed = self._model.start(launch, run, resources, at_ps=at - self._origin, trace=trace)
        self._take_in(_Resident(job, timed, resources.registers))

    def _offload(self, job: Job, launch: Launch) -> None:
        assert isinstance(launch, LibraryLaunch)
        run = job.client.schedule.executor.trace(launch, self._origin)
        if launch.operands is None:
            job.measurement, job.work = Measurement(0, 0, 0, {}), (run.segment_counts, 0)
            Alarm(self._env, int(self._env.now), FIRST, lambda _: job.client.schedule.left_engine(job))
            return
        self._shortener.saw(Touch(launch.footprint, launch.written, False))
        at = max(int(self._env.now) + picoseconds(self._config.gpu.launch_latency), self._ahead_until)
        self._take_in(_Resident(job, self._model.offload(launch, run, at_ps=at - self._origin), 0))

    def _take_in(self, resident: _Resident) -> None:
        if self._model.taps:
            self._model.taps.began(resident.timed, resident.job.index, resident.job.rank)
        self._overlapped = bool(self.residents)
        self.residents.append(resident)
        self._env.busy_engines.add(self)
        self.polling = False
        if self._wake is not None:
            self._wake.succeed()
            self._wake = None

    def abandon(self) -> list[_Resident]:
        """Takes every launch off the engine, with what has been measured of it."""
        residents, self.residents = self.residents, []
        self._env.busy_engines.discard(self)
        if residents:
            self._model.abandon()
        for resident in residents:
            self._measure(resident)
        return residents

    @property
    def warp_instructions(self) -> int:
        return self._model.warp_instructions if self.regions else 0

    @property
    def instructions_left(self) -> int | None:
        """0 only once the limit has stopped a launch."""
        if self._limit is None:
            return None
        return 0 if self.instruction_limit_reached else max(1, self._limit - self.warp_instructions)

    def counters(self) -> dict[str, int]:
        return self._model.counters() if self.regions else {}

    def component_counters(self) -> dict[str, dict[str, int]]:
        return self._model.component_counters() if self.regions else {}

    def _drive(self) -> Generator[simpy.Event, Any]:
        env = self._env
        while True:
            while not self.residents:
                self._wake = env.event()
                yield self._wake
            yield Alarm(env, int(env.now), LAST)
            if not self.residents:
                continue
            is_alone, check = len(env.busy_engines) == 1, self._next_check()
            # Each of the other engines has one event due.
            self.unbounded = env.pending < len(env.busy_engines) and all(
                engine is self or engine._can_wait() for engine in env.busy_engines
            )
            began, outer = time.monotonic(), self._phases.enter(DETAILED)
            stop = self._advance(min(env.peek(), env.limit, check)) if is_alone else self._run_stretch(check)
            self.wall_seconds += time.monotonic() - began
            self._phases.enter(outer)
            env.must_catch_up = is_alone
            yield Alarm(env, max(self._origin + self._model.now_ps, int(env.now)), FIRST)
            env.must_catch_up, env.stopped = False, self
            self.starved = stop is Stop.STARVED
            self.polling = stop is Stop.POLLING or (env.now == check and not self._blocks_moved())
            self._handle(stop)

    def _advance(self, horizon: float) -> Stop:
        return self._model.advance(
            None if horizon == math.inf else max(int(horizon) - self._origin, self._model.now_ps),
            instruction_limit=self._limit,
        )

    def _stretch_end(self) -> int:
        return self._origin + ((int(self._env.now) - self._origin) // self._lookahead + 1) * self._lookahead

    def _run_stretch(self, check: float) -> Stop:
        """Goes ahead of the clock, by no more than a launch takes to start, so no other holds it up."""
        self._ahead_until = int(min(self._stretch_end(), check))
        while (stop := self._advance(self._ahead_until)) is Stop.BUSY:
            if self._origin + self._model.now_ps >= self._ahead_until:
                break
        return stop

    def _can_wait(self) -> bool:
        return all(
            each.timed.stuck or each.timed.launch.kernel.program.blocks_can_wait for each in self.residents
        )

    def _next_check(self) -> float:
        if not all(resident.timed.launch.kernel.program.blocks_can_wait for resident in self.residents):
            return math.inf
        first_start = min(resident.timed.start_ps for resident in self.residents)
        since = max(self._env.now - self._origin, first_start - BUSY_WAIT_PS)
        return self._origin + (since // BUSY_WAIT_PS + 1) * BUSY_WAIT_PS

    def _blocks_moved(self) -> bool:
        before = self._blocks_done
        self._blocks_done = [(job.index, timed.blocks_done) for job, timed, _ in self.residents]
        return self._blocks_done != before

    def _handle(self, stop: Stop) -> None:
        if stop is Stop.DEADLOCK:
            raise ArchsimError(f"deadlock: {self._model.describe_wait()}")
        for timed in self._model.take_finished():
            resident = next(resident for resident in self.residents if resident.timed is timed)
            self.residents.remove(resident)
            if not self.residents:
                self._env.busy_engines.discard(self)
            job, measured = resident.job, self._measure(resident)
            job.work, job.alone = (timed.run.segment_counts, 0), not self._overlapped
            job.client.estimator.learn(timed.launch, job.footprint, job.work[0], measured, job.alone)
            job.client.schedule.left_engine(job)
        if stop is Stop.FAILED:
            self._fail()
        elif stop is Stop.LIMIT:
            self.instruction_limit_reached = True
            for job, timed, _ in self.abandon():
                job.remainder = _Remainder(timed.run, timed.blocks_done)
                job.client.schedule.left_engine(job)

    def _fail(self) -> None:
        """A fault ends its rank's launches on the GPU. The rest of other ranks' is fast-forwarded."""
        faulty = {job.rank for job, timed, _ in self.residents if timed.failed}
        for job, timed, _ in self.residents:
            if job.rank not in faulty:
                job.remainder = _Remainder(timed.run, timed.blocks_done)
                continue
            job.skipped, job.work = not timed.failed, (timed.run.segment_counts, 0)
            try:
                if timed.failed:
                    timed.run.check()
            except DeviceFault as fault:
                job.fault = fault
        for job, _, _ in self.abandon():
            job.client.schedule.left_engine(job)

    def _measure(self, resident: _Resident) -> Measurement:
        job, timed, registers = resident
        duration = max(0, self._origin + self._model.now_ps - (job.start or 0))
        job.measurement = Measurement(
            duration,
            timed.warp_instructions,
            registers,
            timed.counters,
            peer_bytes=timed.peer_bytes,
            intervals=packed(timed.readings),
            lines=timed.lines,
        )
        return job.measurement
