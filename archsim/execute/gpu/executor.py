"""The back end that executes a launch on the real GPU where that can run it as the simulated one would."""

from __future__ import annotations

import math
import weakref
from collections import Counter
from typing import TYPE_CHECKING

from archsim.config.occupancy import blocks_per_sm
from archsim.execute.backend import Machine
from archsim.execute.gpu.constants import Constants
from archsim.execute.gpu.driver import DriverError, Lost
from archsim.execute.gpu.kernels import Code, GpuKernel, Obstacle
from archsim.execute.gpu.pages import KnownPages, all_pages_of
from archsim.execute.gpu.runs import Counts, GpuRun
from archsim.execute.host import HostExecutor
from archsim.execute.observing import PageRecorder
from archsim.execute.replay import SkippedRun
from archsim.runtime.library import LibraryLaunch
from archsim.runtime.memory import HOST_VISIBLE_BASE, PINNED_BASE, Kind
from archsim.runtime.stand_in import StandInKernel

if TYPE_CHECKING:
    from collections.abc import Callable, Hashable, Sequence

    from archsim.config import Config
    from archsim.execute.backend import NativeRun, QueuedRun, TracedRun
    from archsim.execute.gpu.device import RealGpu
    from archsim.execute.gpu.memory import MirroredMemory
    from archsim.execute.observing import Observer
    from archsim.runtime.commands import Launch
    from archsim.runtime.modules import Kernel

_MOST_REMEMBERED = 4096
_LEGACY_STREAM = 0


class GpuExecutor(HostExecutor):
    """`hint` says of a kernel's symbol where the user wants it: `host`, `gpu` or nothing.

    With `measures`, kernels run unchanged and are timed, where otherwise they are counted.
    """

    def __init__(
        self,
        gpu: RealGpu,
        memory: MirroredMemory,
        config: Config,
        threads: int,
        hint: Callable[[str], str],
        measures: bool,
    ) -> None:
        settings = config.fast_forward
        super().__init__(
            memory, Machine(config.gpu.sm.count, config.gpu.clock), threads, settings.deterministic
        )
        self._gpu, self._mirror, self._config, self._hint, self._measures = (
            gpu,
            memory,
            config,
            hint,
            measures,
        )
        self._kernels: weakref.WeakKeyDictionary[Kernel, GpuKernel] = weakref.WeakKeyDictionary()
        self._constants = Constants(gpu.driver, memory)
        self._counts: dict[Hashable, Counts] = {}
        self._pages = KnownPages()
        self._declined: tuple[Launch | None, str] = None, ""
        self._lacks_stack = False
        self.launches = 0
        self.on_host: Counter[tuple[str, str]] = Counter()
        """By each kernel's symbol and the reason."""

    def prefers_gpu(self, launch: Launch) -> bool:
        kernel = launch.kernel
        if isinstance(kernel, StandInKernel) or (hint := self._hint(kernel.name)) == "host":
            return False
        return (hint == "gpu" or not self._config.fast_forward.trace_on_host) and not self._known(
            kernel
        ).obstacle

    def enqueue(self, launch: Launch, observer: Observer | None = None) -> QueuedRun | None:
        if isinstance(launch.kernel, StandInKernel):
            has_effect = isinstance(launch, LibraryLaunch) and launch.effect
            self._declined = launch, "stands in for cuBLAS or cuRAND"
            return None if has_effect else SkippedRun(launch.kernel)
        try:
            return self._launch(launch, observer)
        except Obstacle as obstacle:
            self._declined = launch, str(obstacle)
        except Lost:
            self._declined = launch, "comes after a fault on the real GPU"
        return None

    def start(self, launch: Launch, time_ps: int, observer: Observer | None = None) -> NativeRun:
        declined, reason = self._declined
        if declined is not launch:
            reason = self._own_obstacle(launch) or (
                "is traced for a region" if observer else "runs beside a launch on the host"
            )
        if not isinstance(launch.kernel, StandInKernel):
            self._come_to_host(launch, observer)
        if declined is launch or not isinstance(launch.kernel, StandInKernel):
            self.on_host[launch.kernel.name, reason] += 1
        return super().start(launch, time_ps, observer)

    def trace(self, launch: Launch, origin_ps: int, observer: Observer | None = None) -> TracedRun:
        if not isinstance(launch.kernel, StandInKernel):
            self._come_to_host(launch, observer)
        return super().trace(launch, origin_ps, observer)

    def rehearse(self, launch: Launch) -> TracedRun | None:
        if not isinstance(launch.kernel, StandInKernel):
            self._come_to_host(launch, None)
        return super().rehearse(launch)

    def set_limits(self, *, heap_bytes: int | None = None, stack_bytes: int | None = None) -> None:
        super().set_limits(heap_bytes=heap_bytes, stack_bytes=stack_bytes)
        if stack_bytes is not None:
            try:
                self._gpu.driver.set_stack_bytes(stack_bytes)
            except DriverError:
                self._lacks_stack = True

    def _come_to_host(self, launch: Launch, observer: Observer | None) -> None:
        self._mirror.to_host()
        if isinstance(observer, PageRecorder):
            self._pages.learn(self._pages_key(launch), observer)

    def _known(self, kernel: Kernel) -> GpuKernel:
        if (known := self._kernels.get(kernel)) is None:
            blocks = self._config.fast_forward.counted_blocks
            known = self._kernels[kernel] = GpuKernel(kernel, self._gpu.driver, blocks)
        return known

    def _own_obstacle(self, launch: Launch) -> str:
        if isinstance(launch.kernel, StandInKernel):
            return ""
        if self._hint(launch.kernel.name) == "host":
            return "is named in fast_forward.on_host"
        if self._lacks_stack and launch.kernel.program.stack_bytes is None:
            return "needs a larger stack than the real GPU has"
        return self._known(launch.kernel).obstacle

    def _launch(self, launch: Launch, observer: Observer | None) -> GpuRun:
        """Raises `Obstacle`."""
        if lost := self._gpu.driver.lost:
            raise lost
        if obstacle := self._own_obstacle(launch):
            raise Obstacle(obstacle)
        kernel, is_wanted = self._known(launch.kernel), self._hint(launch.kernel.name) == "gpu"
        words = memoryview(launch.parameters)[: len(launch.parameters) & ~7].cast("Q")
        pages = (
            self._pages_of(launch, kernel, words, is_wanted) if isinstance(observer, PageRecorder) else b""
        )
        if (kernel.waits or kernel.signals) and not is_wanted:
            self._check_alone(launch, kernel, words)

        paths = (
            kernel,
            launch.grid,
            launch.block,
            launch.dynamic_shared_bytes,
            kernel.paths.of(launch.parameters),
        )
        counts = self._counts.get(paths)
        code = kernel.code(launch, counts is None and not self._measures)
        if launch.cooperative or (kernel.waits and not is_wanted):
            self._check_resident(launch, code)
        if not self._mirror.to_gpu(words, kernel.loads_pointers):
            raise Obstacle("has data that does not fit the real GPU")
        self._constants.update(code, words)
        queue = self._gpu.queue
        flight = queue.launch(
            code.function, launch, code.counting, self._measures, kernel.waits and not is_wanted
        )
        self.launches += 1

        if code.counting:
            counts = Counts(flight, code.counting, launch)
            if not kernel.paths.has_data:
                if len(self._counts) >= _MOST_REMEMBERED:
                    self._counts.clear()
                self._counts[paths] = counts
        if isinstance(observer, PageRecorder):
            observer.assume(pages)
        return GpuRun(queue, flight, launch, counts, self.machine.clock_hz)

    def _check_alone(self, launch: Launch, kernel: GpuKernel, words: Sequence[int]) -> None:
        """The GPU runs one launch at a time, on a copy of memory, so nothing outside can answer it."""
        memory = self._mirror
        kinds = {each.kind for each in map(memory.find, words) if each}
        pinned = Kind.PINNED in kinds or (kernel.loads_pointers and memory.has_pinned_copies)
        managed = Kind.MANAGED in kinds or kernel.has_managed_variables
        managed |= kernel.loads_pointers and memory.used_bytes(Kind.MANAGED) > 0
        if pinned or (managed and kernel.has_system_scope):
            raise Obstacle("may exchange signals with the host")
        is_lone = math.prod(launch.grid) == 1
        if kernel.waits and not launch.cooperative and (launch.stream != _LEGACY_STREAM or is_lone):
            raise Obstacle("may wait for another stream")

    def _check_resident(self, launch: Launch, code: Code) -> None:
        """Blocks that are all resident on the simulated GPU may wait for each other."""
        gpu, driver, function = self._config.gpu, self._gpu.driver, code.function
        blocks, threads, dynamic = (
            math.prod(launch.grid),
            math.prod(launch.block),
            launch.dynamic_shared_bytes,
        )
        # Counting takes registers, so the simulated GPU is taken to have enough.
        simulated = gpu.sm.count * blocks_per_sm(gpu, threads, 1, launch.kernel.static_shared_bytes + dynamic)
        if launch.cooperative and not driver.is_cooperative:
            raise Obstacle("is cooperative, which the real GPU does not support")
        if blocks > driver.resident_blocks(function, threads, dynamic) and (
            launch.cooperative or blocks <= simulated
        ):
            raise Obstacle("has more blocks that may wait for each other than the real GPU holds")

    def _pages_key(self, launch: Launch) -> Hashable:
        kernel = self._known(launch.kernel)
        return kernel, launch.grid, launch.block, kernel.accesses.of(launch.parameters)

    def _pages_of(self, launch: Launch, kernel: GpuKernel, words: Sequence[int], is_wanted: bool) -> bytes:
        managed = [word for word in words if HOST_VISIBLE_BASE <= word < PINNED_BASE]
        if not (managed or kernel.loads_pointers or kernel.has_managed_variables):
            return b""
        if self._config.fast_forward.trace_on_host and not is_wanted:
            raise Obstacle("is traced for its managed pages")
        if (known := self._pages.find(self._pages_key(launch))) is not None:
            return known
        if not is_wanted:
            raise Obstacle("must show its managed pages, unless named in fast_forward.on_gpu")
        return all_pages_of(filter(None, map(self._mirror.find, managed)))
