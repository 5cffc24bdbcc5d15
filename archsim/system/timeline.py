"""The simulated system as a front end sees it: streams, regions' edges, and the host's waits.

Simulated time moves only inside the workload's own calls, never with real time. The one exception is a host
that waits for the device without any call. After `cpu.patience` the device goes on without it.
"""

from __future__ import annotations

import contextlib
import math
import time
from collections import deque
from typing import TYPE_CHECKING

from archsim.errors import ArchsimError
from archsim.report.records import Activity
from archsim.runtime.commands import Copy, Fill, HostCall, Launch
from archsim.runtime.memory import Kind
from archsim.runtime.stand_in import StandInKernel
from archsim.system.detailed import DetailedGpu
from archsim.system.footprint import Ranges, launch_footprint, reaches_host, written_by
from archsim.system.history import History, Past, is_worth_tracing
from archsim.system.host import HostTime
from archsim.system.job import Job, picoseconds
from archsim.system.schedule import Halt, Schedule, record_of
from archsim.system.warming import RecentCommands, Touch

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TextIO

    from archsim.config import Config
    from archsim.execute.backend import Executor
    from archsim.regions.selection import Selection
    from archsim.report.records import LaunchRecord
    from archsim.runtime.commands import Advice, Command, Ticket
    from archsim.runtime.faults import DeviceFault
    from archsim.runtime.memory import DeviceMemory

QUEUE_DEPTH = 1024
"""Commands in flight before the host has to wait, as CUDA's launch queue makes it."""
QUEUE_REFILL = 32
SLICE_SECONDS = 0.05
NAP_SECONDS = 0.0002
MIN_PATIENCE_SECONDS = 0.002
PUBLISH_SECONDS = 0.1
"""A host that is silent for so long may be looking for a real GPU's results in memory."""


class Timeline:
    """Implements `archsim.runtime.commands.Device`."""

    gpu_type = DetailedGpu

    def __init__(
        self,
        config: Config,
        memory: DeviceMemory,
        executor: Executor,
        selection: Selection,
        on_launch: Callable[[int, LaunchRecord | None], None],
        heartbeat: Callable[[], None] = lambda: None,
        trace_file: TextIO | None = None,
        *,
        profiling: bool = False,
    ) -> None:
        """`on_launch` hears of each launch as it completes, with None for one that a fault kept from running.

        `heartbeat` is called between steps. It may raise, and `abandon` then gives the results so far.
        With `profiling`, the record of each fast-forwarded launch has a signature.
        """
        self._config, self._memory, self._executor, self._selection = config, memory, executor, selection
        self._on_launch, self._heartbeat = on_launch, heartbeat
        self.host = HostTime(config.cpu)
        self.schedule = Schedule(
            config, memory, executor, self.host, self._completed, self._cross, trace_file, self.gpu_type
        )
        self._execution = self.schedule.execution
        if profiling:
            from archsim.system.profiler import Profiler

            self._execution.profiler = Profiler(config)
        self.watches_pages = self.schedule.paging.migrates and not profiling
        self.fault: DeviceFault | None = None
        self.launches = 0
        self.times_host = config.cpu.model != "ideal"
        self._tickets = 0
        self._pending: dict[Ticket, Job] = {}
        self._tails: dict[int, Job] = {}
        self._edge: Job | None = None
        self._opening: Job | None = None
        """The latest edge that opens a region, until the device reaches it. The host is waiting there."""
        self._recent = RecentCommands()
        self.history = History() if selection.may_weigh or selection.next_region(0) is not None else None
        self.untraced = 0
        """Launches that would have been traced, but for a real GPU."""
        self.first_executed = 0
        """Launches before this one are skipped, so they cannot be traced."""
        self._in_region = self._starts_without_edge = selection.everything
        self._pending_detailed = 0
        self._blocks = {False: 0, True: 0}
        """Of all launches so far: those to fast-forward, and those to time."""
        self._last_end = 0
        self._patience = config.cpu.patience
        self._wake_time = picoseconds(config.link.wake_latency)
        self._operator_time, self._view_time = map(
            picoseconds, (config.torch.operator_time, config.torch.view_time)
        )
        self._running_ahead = self._running_ahead_began = False
        self._early: deque[Job] = deque()
        """Jobs that completed while the device ran ahead, in what is still the host's future."""
        self._silence = 0.0
        self._held_since: float | None = None
        self._stuck_since: float | None = None

    def submit(self, command: Command) -> Ticket:
        if len(self._pending) >= QUEUE_DEPTH:
            self._make_room()
        ticket, self._tickets = self._tickets, self._tickets + 1
        now = self.host.submit()
        job = Job(2 * ticket + 1, command, now, now, ticket, submitted=now)
        if isinstance(command, Launch):
            self._admit_launch(job, command)
        elif isinstance(command, (Copy, Fill)):
            self._recent.touch(written_by(command))
            if self.history:
                self.history.guess(written_by(command))
        self._queued(job, command)
        if self._edge:
            job.follow(self._edge)
        if tail := self._tails.get(command.stream):
            job.follow(tail)
        for earlier in command.after:
            if earlier in self._pending:
                job.follow(self._pending[earlier])
        if self._pending_detailed and (self._in_region or not self._edge):
            job.paced = True
        self._pending[ticket] = self._tails[command.stream] = job
        self._stuck_since = None
        self.schedule.add(job)
        self._execute()
        return ticket

    def spend(self, calls: int = 1) -> None:
        self.host.spend(calls)

    def spend_on_operators(self, operators: int, views: int) -> None:
        self.host.now += operators * self._operator_time + views * self._view_time

    @property
    def host_time(self) -> int:
        self._reach_region()
        return self.host.now

    def compute(self, duration: int) -> None:
        self.host.compute(duration)

    def is_complete(self, ticket: Ticket) -> bool:
        return self._has_completed(ticket)

    def _has_completed(self, ticket: Ticket) -> bool:
        if ticket in self._pending:
            self._execution.retry()
            self._reach_region()
            self._advance(lambda: ticket not in self._pending, self.host.now + 1)
        return ticket not in self._pending

    def poll(self, tickets: tuple[Ticket, ...]) -> bool:
        if all(map(self._has_completed, tickets)):
            self._show_results()
            return True
        next_change = (self._early[0].end or 0) if self._early else self.schedule.env.peek()
        if self.schedule.reached_calls or (self._execution.held_calls and next_change == math.inf):
            self.host.refund_call()
        elif not self.schedule.gpu.busy:
            self.host.poll_failed(next_change)
        return False

    def wait(self, tickets: tuple[Ticket, ...]) -> bool:
        self._execution.retry()
        if done := all(self._wait_for(self._pending[each]) for each in tickets if each in self._pending):
            self._show_results()
        return done

    def _show_results(self) -> None:
        """A fault on a real GPU takes earlier results with it, so the host hears of it at once."""
        self._memory.publish()
        if self._memory.is_lost:
            self._execution.land_all()
            self.fault = self.fault or self._execution.gpu_fault

    def work_ahead(self, idle_seconds: float) -> bool:
        if idle_seconds < self._silence and self._running_ahead_began:
            # A host that has needed this once is likely to need it again.
            self._patience = max(self._patience / 2, MIN_PATIENCE_SECONDS)
            self._running_ahead_began = False
        self._silence = idle_seconds
        execution = self._execution
        if execution.busy:
            self._execute()
            return True
        execution.retry()
        self._execute()
        if execution.land_finished() and idle_seconds >= min(self._patience, PUBLISH_SECONDS):
            self._memory.publish()
        if idle_seconds >= self._patience and self._host_may_be_waiting(idle_seconds):
            return self._run_ahead()
        if execution.waiting and not execution.busy:
            time.sleep(NAP_SECONDS)
        return execution.busy or bool(execution.waiting)

    def take_host_calls(self) -> list[Ticket]:
        calls, self._execution.new_calls = self._execution.new_calls, []
        if calls:
            self._show_results()
        return calls

    def release(self, ticket: Ticket) -> None:
        self._held_since = None
        self._execution.release(ticket)

    def take_output(self) -> bytes:
        return self._executor.take_output()

    def set_limits(self, *, heap_bytes: int | None = None, stack_bytes: int | None = None) -> None:
        self._executor.set_limits(heap_bytes=heap_bytes, stack_bytes=stack_bytes)

    def advise(self, advice: Advice, ranges: Ranges, by: Ticket | None = None) -> None:
        if by in self._pending:
            self._pending[by].touched += ranges
            return
        self._reach_region()
        self.host.wait_until(self.host.now + self.schedule.paging.advise(advice, ranges))

    def set_usage(self, managed_bytes: int, device_bytes: int) -> None:
        self._reach_region()
        self.schedule.paging.usage = managed_bytes, device_bytes

    def reset(self) -> None:
        self.fault = self._execution.gpu_fault = None
        self._execution.faulted = False
        self._executor.reset()

    def skip_to(
        self, ticket: Ticket, launch: int, time: int, recent: list[Touch], past: Past | None = None
    ) -> None:
        """Makes the next command the first of a region that begins at `time`, as a restore needs."""
        self._tickets, self.launches = ticket, launch
        self.host.now = max(self.host.now, time - self.host.call)
        self.schedule.gpu.first_recent, self._starts_without_edge = recent, False
        self.schedule.gpu.warmer.past = past

    def finish(self, on_callback: Callable[[Ticket], None] = lambda ticket: None) -> None:
        """Completes the work that the workload left in flight, as far as it can go without the workload."""
        execution = self._execution
        while self._early:
            self._retire(self._early.popleft())
        deadline = math.inf
        while self._pending and time.monotonic() < deadline:
            execution.retry()
            before = len(self._pending)
            halt = self._advance(lambda: not self._pending, math.inf)
            if len(self._pending) < before:
                deadline = math.inf
            if execution.held_calls:
                execution.new_calls.clear()
                ticket = next(iter(execution.held_calls))
                on_callback(ticket)
                self.release(ticket)
            elif halt:
                grace = 0 if self._all_stuck() else self._config.limits.deadlock_timeout
                deadline = min(deadline, time.monotonic() + grace)

    def abandon(self) -> int:
        """Reports what is known of the launches in flight. Returns how many had not been executed."""
        self.schedule.gpu.abandon()
        with contextlib.suppress(ArchsimError):
            self._execution.land_finished()
        now = int(self.schedule.env.now)
        ends: dict[int, int] = {}
        for job in self._pending.values():
            if isinstance(job.command, Launch):
                stream = job.command.stream
                start = max(job.earliest, ends.get(stream, now)) if job.start is None else job.start
                known = job.estimate or job.measurement
                end = ends[stream] = job.end or start + (known.duration if known else 0)
                self._last_end = max(self._last_end, end)
                self._on_launch(job.index, record_of(job, start, end, job.executed))
        unfinished = sum(job.index >= 0 and not job.executed for job in self._pending.values())
        self._pending.clear()
        return unfinished

    @property
    def now(self) -> int:
        """The end of the run so far: the host's time, or the end of the last command."""
        return max(self.host.now, self._last_end)

    def activity(self) -> Activity:
        attempt, gpu = self._execution.current, self.schedule.gpu
        queued = {
            job: job.command
            for job in self._pending.values()
            if isinstance(job.command, Launch) and not job.executed
        }
        if not queued:
            return Activity(None, 0, False, self.launches, 0, 0, 0, gpu.warp_instructions)
        job, done = next(iter(queued)), 0
        if attempt:
            job, done = attempt.job, attempt.run.blocks_done
        elif gpu.residents:
            job, done = gpu.residents[0].job, gpu.residents[0].timed.blocks_done
        blocks = sum(
            math.prod(launch.grid) for other, launch in queued.items() if other.detailed == job.detailed
        )
        retired, later = self._blocks[job.detailed] - blocks, blocks - math.prod(queued[job].grid)
        timing = job.detailed and not gpu.instruction_limit_reached
        return Activity(
            queued[job], job.index, timing, self.launches, retired, done, later, gpu.warp_instructions
        )

    def _admit_launch(self, job: Job, launch: Launch) -> None:
        job.index, self.launches = self.launches, self.launches + 1
        job.footprint = self._footprint(launch)
        job.watches_pages = self.watches_pages and self._memory.used_bytes(Kind.MANAGED) > 0
        detailed = self._selection.chooses(job.index, launch)
        self._blocks[detailed] += math.prod(launch.grid)
        if detailed:
            job.detailed, job.may_sample = True, self._selection.may_sample(job.index)
            self._pending_detailed += 1
        if detailed != self._in_region:
            self._in_region = detailed
            edge = Job(job.order - 1, None, job.earliest, job.earliest, paced=True, opens_region=detailed)
            edge.submitted = job.submitted
            if detailed:
                edge.recent, self._opening = self._recent.touches(), edge
                edge.past = self.history.open_region() if self.history else None
            for tail in self._tails.values():
                edge.follow(tail)
            self._edge = edge
            self.schedule.add(edge)
        elif self._starts_without_edge:
            self.schedule.gpu.first_recent, self._starts_without_edge = self._recent.touches(), False
        self._recent.touch(job.footprint, launch)
        if self.history:
            if self._is_traced(job, launch):
                job.recording = self.history.record(job.index)
            else:
                self.history.guess(job.footprint, launch)

    def _is_traced(self, job: Job, launch: Launch) -> bool:
        """A sample's own lines tell how far its warming can be trusted."""
        if isinstance(launch.kernel, StandInKernel):
            return False
        if job.detailed and self._selection.may_weigh:
            return True
        region = self._selection.next_region(job.index + 1)
        if (
            region is None
            or job.index < self.first_executed
            or not is_worth_tracing(launch, region - job.index)
        ):
            return False
        is_left_out = not job.detailed and self._executor.prefers_gpu(launch)
        self.untraced += is_left_out
        return not is_left_out

    def _footprint(self, launch: Launch) -> Ranges:
        return launch_footprint(launch, self._memory)

    def _queued(self, job: Job, command: Command) -> None:
        """For subclasses to hear of each command, before it can run."""

    def _cross(self, edge: Job) -> None:
        """The host waits for a region to open, so that nothing before the region changes the times inside it.

        It was not held up then, so the time that it lost is added now, to it and to what it submitted since.
        """
        if edge.opens_region:
            self.schedule.gpu.warmer.past = edge.past() if edge.past else None
            lost = edge.earliest - edge.submitted
            self.host.now += lost
            for job in (*self._pending.values(), *self.schedule.edges):
                if job.order > edge.order and job.incomplete_dependencies > 0:
                    job.submitted += lost
                    job.earliest, job.clock = max(job.earliest, job.submitted), max(job.clock, job.submitted)
            self._opening = None if self._opening is edge else self._opening

    def _reach_region(self) -> Halt | None:
        """Comes before anything that reads the host's time."""
        halt = self._advance(lambda: self._opening is None, math.inf) if self._opening else None
        self._retire_early()
        return halt

    def _execute(self) -> None:
        execution = self._execution
        if execution.busy:
            deadline = time.monotonic() + SLICE_SECONDS
            execution.step()
            while execution.busy and time.monotonic() < deadline:
                execution.step()
        self._heartbeat()

    def _advance(self, done: Callable[[], bool], limit: float) -> Halt | None:
        """Runs the device until `done`, or else says why it could not."""
        step, heartbeat = self.schedule.step, self._heartbeat
        while not done():
            halt = step(limit)
            heartbeat()
            if halt is Halt.HOST_CALL and self._out_of_patience_with_calls():
                self.schedule.reached_calls.clear()
            elif halt:
                return halt
        return None

    def _out_of_patience_with_calls(self) -> bool:
        """A callback may itself be waiting for the host, and the host for another stream."""
        self._held_since = self._held_since or time.monotonic()
        return time.monotonic() - self._held_since > self._config.cpu.patience

    def _wait_for(self, job: Job) -> bool:
        if self._reach_region() is Halt.HOST_CALL:
            return False
        halt = self._advance(lambda: job.end is not None, math.inf)
        deadline = time.monotonic() + SLICE_SECONDS
        while halt is Halt.STUCK and not self._all_stuck() and time.monotonic() < deadline:
            self._execution.retry()
            halt = self._advance(lambda: job.end is not None, math.inf)
        if not self._opening:
            end = int(self.schedule.env.now) if job.end is None else job.end
            self.host.wait_until(end + (self._wake_time if (job.end or 0) > self.host.now else 0))
        self._retire_early()
        if halt is Halt.STUCK:
            self._suspect_deadlock(job)
        else:
            self._stuck_since = None
        return halt is None

    def _make_room(self) -> None:
        if self._reach_region() is Halt.HOST_CALL:
            return
        while self._early and len(self._pending) > QUEUE_DEPTH - QUEUE_REFILL:
            self.host.wait_until(self._early[0].end or 0)
            self._retire_early()
        self._advance(lambda: len(self._pending) <= QUEUE_DEPTH - QUEUE_REFILL, math.inf)
        if not self._early and not self._opening:
            self.host.wait_until(int(self.schedule.env.now))

    def _host_may_be_waiting(self, idle_seconds: float) -> bool:
        """Whether work that only simulated time can release has an effect that a silent host could see."""
        # A kernel can also hold a pointer to the host's memory somewhere other than in its arguments.
        shares_memory = self._memory.used_bytes(Kind.PINNED) or self._memory.used_bytes(Kind.MANAGED)
        any_launch = shares_memory and idle_seconds >= 4 * self._patience
        for job in self._pending.values():
            if not job.executed and (job.paced or job.unexecuted_dependencies):
                command = job.command
                written = written_by(command) if isinstance(command, Copy | Fill) else job.footprint
                if isinstance(command, HostCall) or reaches_host(written) or (any_launch and job.index >= 0):
                    return bool(self._pending_detailed or self._edge)
        return False

    def _run_ahead(self) -> bool:
        deadline = time.monotonic() + SLICE_SECONDS
        self._running_ahead_began = True
        halt = self.run_beside_host(lambda: time.monotonic() > deadline, math.inf)
        return halt is None or bool(self.schedule.gpu.residents)

    def run_beside_host(self, done: Callable[[], bool], limit: float) -> Halt | None:
        """The host sees nothing complete before its own clock gets there."""
        self._running_ahead = True
        try:
            return self._advance(done, limit)
        finally:
            self._running_ahead = False

    def _completed(self, job: Job) -> None:
        self._last_end = job.end or 0
        if self._running_ahead:
            self._early.append(job)
        else:
            while self._early:
                self._retire(self._early.popleft())
            self._retire(job)

    def _retire_early(self) -> None:
        while self._early and (self._early[0].end or 0) <= self.host.now:
            self._retire(self._early.popleft())

    def _retire(self, job: Job) -> None:
        command = job.command
        if command is None:
            self._edge = None if self._edge is job else self._edge
            return
        del self._pending[job.ticket]
        if self._tails[command.stream] is job:
            del self._tails[command.stream]
        if job.index >= 0:
            self._pending_detailed -= job.detailed
            self.fault = self.fault or job.fault
            self._on_launch(job.index, record_of(job, job.start or 0, job.end or 0))

    def _all_stuck(self) -> bool:
        """Whether no launch that waits can get further unless memory changes."""
        waiting, residents = self._execution.waiting, self.schedule.gpu.residents
        return all(attempt.stuck for attempt in waiting) and all(each.timed.stuck for each in residents)

    def _suspect_deadlock(self, awaited: Job) -> None:
        execution, timeout = self._execution, self._config.limits.deadlock_timeout
        if execution.held_calls or not self._all_stuck():
            self._stuck_since = None
            return
        self._stuck_since = max(self._stuck_since or time.monotonic(), execution.last_change)
        if time.monotonic() - self._stuck_since > timeout:
            runs = [(attempt.job, attempt.run.describe_wait()) for attempt in execution.waiting]
            runs += [(each.job, each.describe_wait()) for each in self.schedule.gpu.residents]
            waits = [
                f"{job.describe()}: {wait}"
                + "".join(f"; {later.describe()} waits for it" for later in job.dependents[:2])
                for job, wait in runs
            ]
            lines = [f"the host waits for {awaited.describe()}", *waits]
            heading = f"deadlock: nothing has changed for {timeout:g} s (limits.deadlock_timeout)"
            raise ArchsimError("\n  ".join([heading, *lines]))
