"""The cycle-level GPU, as the timeline drives it. Times are picoseconds from the last reset."""

from __future__ import annotations

import math
import operator
import weakref
from collections import Counter
from enum import StrEnum
from typing import TYPE_CHECKING, cast

from archsim.config.plugins import uses_in
from archsim.engine import _engine
from archsim.ptx.dependence import waits_for_memory
from archsim.report.timeline.writer import check_start
from archsim.runtime.memory import Kind
from archsim.system.cores import engine_threads
from archsim.system.footprint import launch_footprint
from archsim.system.gpu_launch import fit_of
from archsim.system.gpu_writes import written_ranges
from archsim.system.peers import PeerBytes, over_host_link
from archsim.system.placing import KnownAllocations, Placed
from archsim.system.plugins import ModelPlugins

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from archsim.config import Config
    from archsim.config.gpu import Gpu
    from archsim.execute.backend import TracedRun
    from archsim.ptx.timing import Operation
    from archsim.report.records import LineCounts
    from archsim.runtime.commands import Launch
    from archsim.runtime.library import LibraryLaunch
    from archsim.runtime.memory import DeviceMemory
    from archsim.runtime.modules import Kernel
    from archsim.system.accelerators.kernel import ProductKernel
    from archsim.system.gpu_lines import LineRows
    from archsim.system.gpu_table import KernelTable
    from archsim.system.gpu_trace import WarpTrace
    from archsim.system.probes.taps import ModelTaps
    from archsim.toolchain import Resources

_REAL_SECONDS = 0.05
_POLLING_CHECK_PS = 20_000_000
_WAITS_SHOWN = 12
_LEAST_WINDOW_SECONDS = 30e-6
"""In windows that take less real time, threads lose more by meeting than they gain."""
_NAMES = tuple(_engine.counter_definitions())


class Stop(StrEnum):
    REACHED = "reached"
    """The time asked for has come, or nothing is left to do."""
    FINISHED = "finished"
    FAILED = "failed"
    BUSY = "busy"
    """A slice of real time has passed. No cycle depends on where."""
    POLLING = "polling"
    """Every launch can only go on once something else changes memory."""
    LIMIT = "limit"
    DEADLOCK = "deadlock"
    STARVED = "starved"
    """The cores that run beside it need more of some thread's trace."""


class TimedLaunch:
    def __init__(
        self, launch: Launch, run: TracedRun, start_ps: int, gpu: _engine.Gpu, kernel: _engine.Kernel
    ) -> None:
        self.launch, self.run, self.start_ps = launch, run, start_ps
        self.end_ps: int | None = None
        self.stuck = False
        """Whether, at the last check, it polled in vain or waited for the room that such a launch holds."""
        self.counters: dict[str, int] = {}
        self.peer_bytes: PeerBytes = ()
        """Once it has ended. An atomic's sectors count as written, and as read if its result is used."""
        self.readings = b""
        """Once it has ended: the whole GPU's counters over time, since the launch that ended before it."""
        self.line_rows: LineRows | None = None
        self.operations: Sequence[tuple[int, Operation]] = ()
        """By PC. An accelerator's launch has none."""
        self.trace: WarpTrace | None = None
        self.kernel = kernel
        self._gpu = weakref.proxy(gpu)

    @property
    def failed(self) -> bool:
        return self.kernel.failed

    @property
    def lines(self) -> tuple[LineCounts, ...]:
        return self.line_rows.named(self.kernel.lines) if self.line_rows else ()

    @property
    def blocks_done(self) -> int:
        return self.kernel.blocks_finished

    @property
    def warp_instructions(self) -> int:
        name = "sm.warp_instructions"
        return (
            self.counters[name] if self.counters else int(self._gpu.counters(self.kernel)[_NAMES.index(name)])
        )


class GpuModel:
    def __init__(self, config: Config, memory: DeviceMemory) -> None:
        self._config, self.memory = config, memory
        self._plugins = ModelPlugins(config) if any(uses_in(config)) else None
        self._threads = engine_threads(config)
        self._blueprint: _engine.Blueprint | None = None
        self._built: _engine.Gpu | None = None
        self._tables: weakref.WeakKeyDictionary[Kernel, KernelTable] = weakref.WeakKeyDictionary()
        self._fetched: set[str] = set()
        """The kernels that have run since the last reset."""
        self._running: list[TimedLaunch] = []
        self._finished: list[TimedLaunch] = []
        self._busy_ps = 0
        self._elsewhere: Counter[str] = Counter()
        self._earlier_instructions = 0
        self._earlier = _engine.Ledger()
        self.cores: _engine.Cpu | None = None
        """Those that it contends with. Without any, a coherent GPU has the host's memory to itself."""
        self._origin_ps = 0
        self._own_reads = 1.0
        self._processes: dict[DeviceMemory, KnownAllocations | None] = {}
        """Since the last reset. Their allocations matter only where pages are placed on chiplets."""
        self.peer_path = over_host_link(config)
        self.taps: ModelTaps | None = None
        self.resolution: tuple[int, int, int] | None = None
        """Of counters over time, if they are wanted. engine/gpu/interval_log.hpp names its parts."""

    def smaller(self, config: Config, own_reads: float) -> GpuModel:
        """A model with some of the same SMs. `own_reads` is the most of its reads that may miss L2."""
        model = GpuModel(config, self.memory)
        model._tables, model._own_reads = self._tables, own_reads
        return model

    @property
    def _gpu(self) -> _engine.Gpu:
        assert self._built is not None, "reset() comes first"
        return self._built

    @property
    def config(self) -> Config:
        return self._config

    @property
    def now_ps(self) -> int:
        return self._gpu.now

    @property
    def warp_instructions(self) -> int:
        """Over all regions."""
        return self._earlier_instructions + self._gpu.warp_instructions

    def reset(self, origin_ps: int = 0) -> None:
        """Goes back to time zero, with cold caches and no launches. The counters go on adding up.

        `origin_ps` is then the time of `cores`.
        """
        if self._blueprint is None:
            from archsim.system.graph import blueprint_of, gpu_wiring

            self._blueprint = blueprint_of(gpu_wiring(self._config, self._own_reads), self._plugins)
        if self._built is not None:
            self._earlier_instructions = self.warp_instructions
            self._earlier.add(self._built)
        self._running, self._finished, self._built = [], [], None
        self._fetched.clear()
        if self._plugins:
            self._plugins.instances.reset()
        host, self._origin_ps = self.cores, origin_ps
        if host is None and self._config.link.kind != "pcie":
            from archsim.system.cpu_design import build_cpu

            plugins = self._plugins.instances if self._plugins else None
            host, origin_ps = build_cpu(self._config, plugins=plugins), 0
        self._built = _engine.Gpu(self._blueprint, host, origin_ps, self._threads, _LEAST_WINDOW_SECONDS)
        if self.resolution:
            self._built.log_intervals(*self.resolution)
        if self.taps:
            self.taps.attach(self._built)
        self._processes = {}
        self.serve(self.memory)

    def serve(self, memory: DeviceMemory) -> None:
        """Says whose addresses come next. Processes that share the GPU share none of its lines."""
        self.memory = memory
        if self._built is not None:
            if memory not in self._processes:
                has_pages = self._config.gpu.chiplets.count > 1
                self._processes[memory] = KnownAllocations(memory.allocations()) if has_pages else None
            self._built.serve(list(self._processes).index(memory))
            if self._plugins:
                self._plugins.look_at(self._processes)

    def release(self) -> None:
        """Lets go of the engine and its launches, uncounted, until the next reset."""
        self._running, self._finished, self._built = [], [], None

    def warm_like(self, other: GpuModel) -> None:
        self._gpu.warm_like(other._gpu)

    def cached_share(self, address: int, size: int) -> float:
        return self._gpu.cached_share(address, size)

    def warm(self, address: int, size: int, dirty: bool = False, by_copy: bool = False) -> None:
        """Puts a range in the last level of cache as its most recent lines."""
        allocation = self.memory.find(address)
        if allocation is None or allocation.kind is not Kind.PINNED or self._config.shares_memory:
            # Whatever comes before the last two capacities would be evicted anyway.
            kept = min(size, 2 * self._config.last_level_bytes)
            self._gpu.warm(address + size - kept, kept, dirty, by_copy)

    def warm_lines(self, runs: bytes, by_copy: bool) -> None:
        """`runs` are `LineRun`s, oldest first."""
        self._gpu.warm_lines(runs, by_copy)

    def place(self, placed: Placed) -> None:
        """Puts pages on the chiplets that earlier launches would have. It comes before any warming."""
        self._gpu.place_pages(placed.first_uses)

    def copy_wrote(self, address: int, size: int) -> None:
        if self._config.gpu.l2.filled_by_copies:
            self.warm(address, size, dirty=True, by_copy=True)
        else:
            self._gpu.invalidate(address, size)

    def start(
        self,
        launch: Launch,
        run: TracedRun,
        resources: Resources,
        *,
        at_ps: int,
        trace: WarpTrace | None = None,
    ) -> TimedLaunch:
        gpu = self._config.gpu
        fit = fit_of(launch, resources.registers, gpu)
        code = launch.kernel.timed_as
        if code not in self._tables:
            from archsim.system.gpu_table import table_of

            self._tables[code] = table_of(code, resources, self._config)
        if known := self._processes[self.memory]:
            for new in known.add(launch_footprint(launch, self.memory), self.memory):
                self._gpu.free_pages(new.address, new.size)
        if self._plugins and not self._running:
            self._plugins.instances.take_counts()
        check_start(at_ps := max(at_ps, self.now_ps))
        kernel = self._gpu.launch(
            launch.kernel.name,
            self._tables[code].engine,
            run.source,
            start=at_ps,
            blocks=math.prod(launch.grid),
            footprint=fit.block,
            blocks_per_sm=fit.blocks_per_sm,
            priority=launch.priority,
            cooperative=launch.cooperative,
            host_ranges=self._pinned_ranges(),
            peer_ranges=self._peer_ranges(launch),
            sms=launch.sms or (0, gpu.sm.count),
            traced_warp=(trace.block, trace.warp) if trace else None,
            cold_code=self._config.regions.warming == "cold" and launch.kernel.name not in self._fetched,
            written=written_ranges(launch, self.memory) if self._threads > 1 else None,
        )
        if gpu.dispatch.policy != "in-order":
            kernel.describe_grid(launch.grid, code.program.blocks_can_wait and waits_for_memory(code.program))
        self._fetched.add(launch.kernel.name)
        if self._plugins:
            self._plugins.launch_started(kernel.account, launch.kernel.name)
        timed = TimedLaunch(launch, run, at_ps, self._gpu, kernel)
        timed.line_rows, timed.operations = self._tables[code].lines, self._tables[code].operations
        if trace:
            timed.trace = trace
            trace.begin(self._tables[code].operations, self._cycles(at_ps))
        self._running.append(timed)
        return timed

    def offload(self, launch: LibraryLaunch, run: TracedRun, *, at_ps: int) -> TimedLaunch:
        """Starts a product on the accelerator, once that is free."""
        product, at_ps = cast("ProductKernel", launch.kernel), max(at_ps, self.now_ps)
        assert launch.operands is not None
        kernel = self._gpu.offload(
            product.name,
            product.timed_stages(launch.operands),
            start=at_ps,
            capacities=product.buffers,
            beyond=product.beyond,
            host_ranges=self._pinned_ranges(),
        )
        if self._plugins:
            self._plugins.launch_started(kernel.account, product.name)
        self._running.append(TimedLaunch(launch, run, at_ps, self._gpu, kernel))
        return self._running[-1]

    def advance(self, until_ps: int | None, *, instruction_limit: int | None = None) -> Stop:
        """Stops at `until_ps` at the latest."""
        pause = None
        if any(
            timed.launch.kernel.program.observers or timed.launch.kernel.program.blocks_can_wait
            for timed in self._running
        ):
            busy_from = max(self.now_ps, min(timed.start_ps for timed in self._running))
            pause = (busy_from // _POLLING_CHECK_PS + 1) * _POLLING_CHECK_PS
            if until_ps is None or pause < until_ps:
                until_ps = pause
        if until_ps is not None and until_ps >= 1 << 63:  # beyond the engine's clock
            until_ps = None
        if instruction_limit is not None:
            instruction_limit = max(0, instruction_limit - self._earlier_instructions)
        if self._plugins:
            self._plugins.look_at(self._processes)
        before = self.now_ps
        stop = Stop(self._gpu.advance(until_ps, instruction_limit, _REAL_SECONDS))
        if self._running:
            self._busy_ps += max(0, self.now_ps - max(before, min(timed.start_ps for timed in self._running)))
        for timed in self._running:
            if timed.trace:
                timed.trace.drain(timed.kernel)
        if stop is Stop.FINISHED:
            for timed in [timed for timed in self._running if timed.kernel.end == self.now_ps]:
                self._end(timed)
                self._gpu.remove(timed.kernel)
                self._running.remove(timed)
                self._finished.append(timed)
        if self.taps:
            self.taps.drain()
        if stop is Stop.REACHED and self.now_ps == pause:
            stuck = self._only_polling()
            for timed in self._running:
                timed.stuck = stuck
            return Stop.POLLING if stuck else Stop.BUSY
        return stop

    def _only_polling(self) -> bool:
        """Launches that have no block on an SM are waiting for room, which the others will never give up."""
        resident = [t for t in self._running if t.kernel.blocks_started > t.kernel.blocks_finished]
        moving = any(t.start_ps > self.now_ps - _POLLING_CHECK_PS for t in self._running)
        return bool(resident) and not moving and all(timed.run.stuck for timed in resident)

    def take_finished(self) -> list[TimedLaunch]:
        finished, self._finished = self._finished, []
        return finished

    def abandon(self) -> list[TimedLaunch]:
        """Ends the unfinished launches where they are. Time stays, and the caches are cold."""
        abandoned, finished, now = self._running, self._finished, self.now_ps
        for timed in abandoned:
            self._end(timed, is_last=True)
        self.reset(self._origin_ps)
        self._finished = finished
        self._gpu.advance(now, None, _REAL_SECONDS)
        return abandoned

    def describe_wait(self) -> str:
        lines = [f"{t.launch.kernel.name}: {wait}" for t in self._running if (wait := t.run.describe_wait())]
        waits = self._gpu.describe_wait()
        lines += waits[:_WAITS_SHOWN]
        if len(waits) > _WAITS_SHOWN:
            lines.append(f"and {len(waits) - _WAITS_SHOWN} more")
        return "\n  ".join(lines)

    def counters(self) -> dict[str, int]:
        """Of the whole GPU, over all regions. Kernels that overlap count once in `cycles`."""
        total = [self._elsewhere[name] for name in _NAMES]
        for _, values in self._by_component():
            total = list(map(operator.add, total, values))
        own = self._plugins.totals(self._elsewhere) if self._plugins else {}
        return self._named(total, self._busy_ps + self._elsewhere["picoseconds"]) | own

    def count(self, counters: Mapping[str, int]) -> None:
        """Adds what was measured on another model to `counters`."""
        self._elsewhere.update(counters)

    def counters_of(self, timed: TimedLaunch) -> dict[str, int]:
        """So far."""
        return self._named(self._gpu.counters(timed.kernel), max(0, self.now_ps - timed.start_ps))

    def component_counters(self) -> dict[str, dict[str, int]]:
        """Leaves out the counters that are zero."""
        named = ((name, zip(_NAMES, values, strict=True)) for name, values in self._by_component())
        return {
            name: kept for name, pairs in named if (kept := {key: count for key, count in pairs if count})
        }

    def _by_component(self) -> list[tuple[str, list[int]]]:
        return self._earlier.totals_with(self._gpu)

    def _pinned_ranges(self) -> list[tuple[int, int]]:
        if self._config.shares_memory or not self.memory.used_bytes(Kind.PINNED):
            return []
        return [(a.address, a.end) for a in self.memory.allocations() if a.kind is Kind.PINNED]

    def _peer_ranges(self, launch: Launch) -> list[tuple[int, int, int]]:
        """Also lays the paths to them. GPUs that share the host's memory have none of their own."""
        if self._config.shares_memory:
            return []
        for peer in sorted({peer for _, _, peer in launch.peer_memory}):
            bandwidth, latency = self.peer_path(peer)
            self._gpu.connect(peer, round(bandwidth), latency)
        return [(address, address + size, peer) for address, size, peer in launch.peer_memory]

    def _end(self, timed: TimedLaunch, is_last: bool = False) -> None:
        timed.readings = self._gpu.take_intervals(is_last)
        timed.peer_bytes = tuple((gpu, *both) for gpu, both in self._gpu.peer_traffic(timed.kernel).items())
        timed.end_ps = self.now_ps
        timed.counters = self.counters_of(timed)
        if self._plugins:
            of_probes = self.taps.ended(timed) if self.taps else {}
            timed.counters |= self._plugins.launch_ended(timed.kernel.tallies, of_probes)

    def _cycles(self, picoseconds: int) -> int:
        return round(picoseconds * self._config.gpu.clock / 1e12)

    def _named(self, values: Sequence[int], picoseconds: int) -> dict[str, int]:
        return with_capacities(dict(zip(_NAMES, values, strict=True)), picoseconds, self._config.gpu)


def with_capacities(counted: Mapping[str, int], picoseconds: int, gpu: Gpu) -> dict[str, int]:
    """The engine's own counters and the plug-ins', and those that follow from a duration."""
    counters = {"cycles": round(picoseconds * gpu.clock / 1e12), "picoseconds": picoseconds}
    counters.update((name, counted[name]) for name in _NAMES)
    counters["sm.warp_slots"] = counters["sm.active_cycles"] * gpu.sm.max_warps
    counters["sm.issue_slots"] = counters["sm.active_cycles"] * gpu.sm.sub_cores
    counters["dram.peak_bytes"] = round(gpu.dram.bandwidth * picoseconds / 1e12)
    counters.update((name, count) for name, count in counted.items() if name.startswith("plugins."))
    return counters
