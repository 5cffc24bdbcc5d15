"""Times one region of a checkpoint alone, without reading anything that came before it."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Literal

from archsim.checkpoint.exchanges import SavedExchanges
from archsim.checkpoint.format import RegionResult, SavedAllocation, TimedLaunch
from archsim.checkpoint.outputs import Outputs
from archsim.checkpoint.past import load_past
from archsim.checkpoint.replay import Host
from archsim.checkpoint.restored_memory import RestoredMemory
from archsim.checkpoint.store import Damaged
from archsim.checkpoint.timed import result_of, timed_launch
from archsim.execute.backend import Machine
from archsim.execute.host import HostExecutor
from archsim.phases import CHECKPOINT, RUNTIME, during
from archsim.regions.selection import select
from archsim.runtime.commands import Launch
from archsim.runtime.memory import Kind
from archsim.runtime.stand_in import StandInKernel
from archsim.system.cores import allowed_cores
from archsim.system.history import Recording
from archsim.system.timeline import Timeline
from archsim.system.warming import Touch
from archsim.system.world import World

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from typing import TextIO

    from archsim.checkpoint.format import DeviceRuntime, State, Warming
    from archsim.checkpoint.reader import Checkpoint
    from archsim.config import Config
    from archsim.runtime.commands import Command, Ticket
    from archsim.system.job import Job
    from archsim.system.probes.probes import Probes


class _RuntimeAllocator:
    """Gives the device heap and the workspaces the addresses that they had, since those decide cycles."""

    def __init__(self, memory: RestoredMemory, saved: DeviceRuntime) -> None:
        self._memory, self._later = memory, list(saved.later)
        self.patches = 0

    def allocate(self, size: int) -> int:
        for entry in self._later:
            address, saved_size, patches = entry
            # If another config starts the launch sooner, the host may still need the address.
            if saved_size == size and patches <= self.patches and self._memory.has_room(address, size):
                self._later.remove(entry)
                self._memory.place(SavedAllocation(address=address, size=size, kind=Kind.DEVICE, extents=()))
                return address
        return self._memory.allocate(size)


class _RegionTimeline(Timeline):
    def watch(
        self, memory: RestoredMemory, may_sample: Iterable[int], are_samples: bool, held: Mapping[Ticket, int]
    ) -> None:
        self._held = held
        self._may_sample, self._are_samples = set(may_sample), are_samples
        self.outputs = Outputs(memory, memory.piece_digests)
        self.timed: dict[int, TimedLaunch] = {}
        self._restored = memory

    def _queued(self, job: Job, command: Command) -> None:
        job.earliest = job.clock = max(job.earliest, self._held.get(job.ticket, 0))
        job.may_sample = job.index in self._may_sample
        if (
            self._are_samples
            and isinstance(command, Launch)
            and not isinstance(command.kernel, StandInKernel)
        ):
            job.recording = Recording(job.index, command)
        self.outputs.submitted(job.ticket, command, job.footprint)

    def _completed(self, job: Job) -> None:
        self._restored.raise_failure()
        self.outputs.completed(job.ticket)
        if timed := timed_launch(job):
            self.timed[job.index] = timed
        super()._completed(job)


@during(CHECKPOINT)
def time_region(
    checkpoint: Checkpoint,
    number: int,
    config: Config,
    heartbeat: Callable[[Timeline], None] = lambda timeline: None,
    trace_file: TextIO | None = None,
    instructions_left: Mapping[int, int] | None = None,
    probes: Probes | None = None,
) -> RegionResult:
    checkpoint.check_system(config)
    region, state = checkpoint.manifest.regions[number], checkpoint.state(number)
    with contextlib.closing(RestoredMemory(checkpoint.store)) as memory:
        for allocation in state.allocations:
            memory.place(allocation)
        machine = Machine(config.gpu.sm.count, config.gpu.clock, config)
        executor = HostExecutor(memory, machine, min(allowed_cores(), config.fast_forward.threads or 1024))
        executor.set_limits(heap_bytes=state.limits[0], stack_bytes=state.limits[1])
        runtime, allocator = state.runtime, _RuntimeAllocator(memory, state.runtime)
        for address in filter(None, (runtime.heap, *runtime.workspaces)):
            if not (found := memory.find(address)) or found.address != address:
                raise Damaged(checkpoint.path, f"region {number} has no allocation at {address:#x}")
        executor.adopt(runtime.heap or 0, runtime.blocks, runtime.workspaces)
        executor.allocate = allocator.allocate
        world = World(config, None if region.rank else trace_file)
        world.instructions_left, world.probes = (
            instructions_left or {},
            probes and probes.for_rank(region.rank),
        )
        timeline: _RegionTimeline = _RegionTimeline(
            config, memory, executor, select("all"), lambda *_: None, lambda: heartbeat(timeline), world
        )
        world.ranks = checkpoint.manifest.ranks
        timeline.schedule.move_to(world.home_of(region.rank).node)
        timeline.watch(
            memory, region.may_sample, checkpoint.manifest.logs[region.rank].sampling is not None, state.held
        )
        timeline.schedule.paging.table.load(state.pages)
        timeline.schedule.paging.usage = state.usage
        if not checkpoint.manifest.everything:
            saved: dict[int, State | Warming] = {0: state, **state.other_gpus}
            warming = {
                gpu: ([Touch(*touch) for touch in each.recent], load_past(checkpoint.store, each))
                for gpu, each in saved.items()
                if (each.recent or each.past is not None) and gpu < config.gpu.count
            }
            timeline.skip_to(region.first_ticket, region.first_launch, region.start, warming)

        def on_callback(ticket: Ticket) -> None:
            if ticket in state.callbacks:
                memory.apply(state.callbacks[ticket])

        if world.ranks > 1:
            world.exchanges = SavedExchanges(world, state.exchanges, on_callback)
        host = Host(timeline, checkpoint, memory, on_callback)
        host.sizes.allow(state.usage[0])
        with during(RUNTIME):
            for call in checkpoint.calls(region.calls):
                if call[0] == "patch":
                    memory.apply(call[1])
                    allocator.patches += 1
                host.call(call)
            host.finish()
        output = _compare(state, timeline.outputs.digests)
        unfinished = tuple(
            job.index for job in timeline.pending.values() if job.index >= 0 and job.end is None
        )
        return result_of(number, region.rank, timeline.timed, world, output, unfinished)


def _compare(state: State, digests: dict[int, str]) -> Literal["matches", "differs", "not checked"]:
    both = state.outputs.keys() & digests.keys()
    if both and all(state.outputs[address] == digests[address] for address in both):
        return "matches"
    return "differs" if both and state.race_free else "not checked"
