"""The back end that executes kernels on the host's cores."""

from __future__ import annotations

import copy
import struct
import weakref
from typing import TYPE_CHECKING, Generic, TypeVar

from archsim.config import Config
from archsim.errors import ArchsimError
from archsim.execute import _host
from archsim.execute.backend import Machine, Progress
from archsim.execute.variants import Form, Variant, form_for
from archsim.phases import COMPILE, during
from archsim.ptx.definitions import definitions_of
from archsim.runtime.faults import DeviceFault, FaultKind
from archsim.runtime.library import LibraryLaunch
from archsim.runtime.memory import OutOfMemory
from archsim.runtime.recorded import RecordedKernel
from archsim.runtime.stand_in import StandInKernel

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from archsim.execute.backend import NativeRun, QueuedRun, Repeater, TracedRun, Work
    from archsim.execute.compile_ahead import CompileAhead
    from archsim.execute.observing import Observer
    from archsim.execute.performers import Performer
    from archsim.ptx.program import Program
    from archsim.runtime.commands import Launch
    from archsim.runtime.memory import DeviceMemory, ScratchMemory
    from archsim.runtime.modules import Kernel

_Native = TypeVar("_Native", bound=_host.NativeRun)
_PROGRESS = (Progress.FINISHED, Progress.RUNNING, Progress.STALLED)
_REFUSED, _DEADLOCK = 1, 2


class HostExecutor:
    """`deterministic=False` lets blocks run in parallel even where the order of their atomics shows."""

    def __init__(
        self, memory: DeviceMemory, machine: Machine, threads: int, deterministic: bool = True
    ) -> None:
        _host.install_fault_handler()
        self.machine = machine
        self._memory = memory
        self._deterministic, self._threads = deterministic, threads
        self._device = _host.Device(memory.host_base, machine.sm_count, machine.clock_hz, max(1, threads))
        self._compiled: weakref.WeakKeyDictionary[Kernel, dict[Form, Variant]]
        self._compiled = weakref.WeakKeyDictionary()
        self._performers: dict[str, Performer] = {}
        self._scratch: ScratchMemory | None = None
        self._heap = 0
        self._heap_bytes, self._stack_bytes = 8 << 20, 1024
        self._spare_workspaces: list[int] = []
        self.allocate: Callable[[int], int] = memory.allocate
        """Gives the heap and the workspaces their addresses. Checkpoints record and repeat them."""
        self.specialise_after = machine.config.fast_forward.specialise_after if machine.config else None
        self.ahead: CompileAhead | None = None

    def start(self, launch: Launch, time_ps: int, observer: Observer | None = None) -> NativeRun:
        if isinstance(launch, LibraryLaunch) and launch.effect:
            from archsim.execute.effects import EffectRun

            return EffectRun(launch, self._memory)
        if isinstance(launch.kernel, StandInKernel):
            from archsim.execute.replay import SkippedRun

            return SkippedRun(launch.kernel)
        return HostRun(self, launch, time_ps, observer)

    def repeater(self, launch: Launch) -> Repeater | None:
        kernel = launch.kernel
        if isinstance(kernel, StandInKernel):
            work = kernel.segment_counts, 0
            return None if isinstance(launch, LibraryLaunch) and launch.effect else lambda *_: work
        variants = self._compiled.get(kernel)
        compiled = variants.get(form_for(variants, launch, False, False)) if variants else None
        if compiled is None or launch.cooperative or (compiled.allocates and not self._heap):
            return None
        device, program, size, begin = self._device, kernel.program, kernel.parameter_bytes, _host.NativeRun
        grid, block, shared_bytes = launch.grid, launch.block, launch.dynamic_shared_bytes

        def repeat(parameters: bytes, time_ps: int) -> Work | NativeRun:
            code = compiled.code_for(program, grid, parameters)
            native = begin(device, code, grid, block, parameters.ljust(size, b"\0"), shared_bytes, 0, time_ps)
            if state := native.resume():
                return _BegunRun(self, launch, code, native, state)
            counts, elapsed = native.segment_counts, native.elapsed_ps
            compiled.note_work(code, counts)
            return counts, elapsed and self.machine.cycles_in(elapsed)

        return repeat

    def prefers_gpu(self, launch: Launch) -> bool:
        return False

    def enqueue(self, launch: Launch, observer: Observer | None, obstacle: str = "") -> QueuedRun | None:
        return None

    def trace(self, launch: Launch, origin_ps: int, observer: Observer | None = None) -> TracedRun:
        if isinstance(launch.kernel, RecordedKernel):
            from archsim.execute.replay import ReplayedRun

            return ReplayedRun(launch, launch.kernel)
        if isinstance(launch, LibraryLaunch):
            try:
                self.start(launch, origin_ps).resume()
            except DeviceFault as fault:  # the engine runs on blank memory, so it would never meet this
                raise ArchsimError(str(fault)) from None
            if not launch.kernel.runs_on_sms:
                from archsim.execute.library_runs import OffloadedRun

                return OffloadedRun(launch.kernel)
            return self._on_blank_memory(launch)
        return TracedHostRun(self, launch, origin_ps, observer)

    def rehearse(self, launch: Launch) -> TracedRun | None:
        if isinstance(launch.kernel, RecordedKernel):
            return None
        if isinstance(launch, LibraryLaunch):
            return self._on_blank_memory(launch)
        try:
            return self._on_scratch(launch, self._memory.scratch())
        except OutOfMemory:
            return None

    def _on_blank_memory(self, launch: LibraryLaunch) -> TracedRun:
        from archsim.execute.library_runs import LibraryRun, blank_memory, real_launch

        return LibraryRun(launch, self._on_scratch(real_launch(launch), blank_memory(launch)))

    def _on_scratch(self, launch: Launch, scratch: ScratchMemory) -> TracedHostRun:
        stage = copy.copy(self)
        stage._scratch, stage.ahead = scratch, None
        stage._device = _host.Device(scratch.host_base, self.machine.sm_count, self.machine.clock_hz, 1)
        return TracedHostRun(stage, launch, 0, None)

    def take_output(self) -> bytes:
        return self._device.take_output()

    def set_limits(self, *, heap_bytes: int | None = None, stack_bytes: int | None = None) -> None:
        if heap_bytes is not None and heap_bytes != self._heap_bytes:
            self._heap_bytes = heap_bytes
            self._free_heap()
        if stack_bytes is not None and stack_bytes != self._stack_bytes:
            self._stack_bytes = stack_bytes
            self._compiled.clear()

    def reset(self) -> None:
        self._free_heap()
        while self._spare_workspaces:
            self._memory.free(self._spare_workspaces.pop())

    def own_memory(self) -> tuple[int, dict[int, int], tuple[int, ...]]:
        """Between launches: the heap's address or 0, the sizes of its blocks, and the workspaces."""
        return self._heap, self._device.heap_blocks(), tuple(self._spare_workspaces)

    def adopt(self, heap: int, blocks: dict[int, int], workspaces: Sequence[int]) -> None:
        """Goes on from another executor's `own_memory`."""
        self._heap, self._spare_workspaces = heap, list(workspaces)
        self._device.set_heap(heap, self._heap_bytes if heap else 0, blocks)

    def _free_heap(self) -> None:
        if self._heap:
            self._memory.free(self._heap)
            self._device.set_heap(0, 0, {})
            self._heap = 0

    def _compile(self, launch: Launch, traced: bool, observed: bool = False) -> Variant:
        variants = self._compiled.get(launch.kernel) or self._compiled.setdefault(launch.kernel, {})
        key = form_for(variants, launch, traced, observed)
        if key not in variants:
            if self.ahead:
                self.ahead.precede(launch.kernel.program, launch.block, traced, observed)
            performers = self._performers_of(launch.kernel.program)
            variants[key] = Variant(launch.kernel, *key, self._stack_bytes, self._deterministic, performers)
            variants[key].allow_specialising(launch.kernel, self.specialise_after, self._threads)
            # A mirror's pages may be protected again before a deferred atomic is performed.
            if not (traced or self._memory.is_mirrored):
                variants[key].allow_deferral(launch.kernel, self._memory, self._threads)
        if variants[key].allocates and not self._heap:
            self._heap = self.allocate(self._heap_bytes)
            self._device.set_heap(self._heap, self._heap_bytes, {})
        return variants[key]

    @during(COMPILE)
    def _performers_of(self, program: Program) -> dict[str, Performer]:
        if program.customs:
            from archsim.execute.performers import Performer

            config = self.machine.config or Config()
            for name, definition in definitions_of(program, config).items():
                if name not in self._performers:
                    self._performers[name] = Performer(definition, config)
        return {name: self._performers[name] for name in program.customs}

    def _take_workspace(self) -> int:
        """What `grid.sync()` counts arrivals in: its own size, then the counter."""
        address = self._spare_workspaces.pop() if self._spare_workspaces else self.allocate(8)
        self._memory.view(address, 8)[:] = struct.pack("II", 8, 0)
        return address


class _Run(Generic[_Native]):
    _code: _host.CompiledKernel
    _native: _Native

    def __init__(
        self, executor: HostExecutor, launch: Launch, traced: bool, observer: Observer | None
    ) -> None:
        self._executor, self._launch, self._observer = executor, launch, observer
        self._compiled = [executor._compile(launch, traced, observer is not None and not traced)]
        self._workspace = executor._take_workspace() if launch.cooperative else 0

    def _create(self, kind: type[_Native], time_ps: int) -> _Native:
        launch = self._launch
        parameters = launch.parameters.ljust(launch.kernel.parameter_bytes, b"\0")
        self._code = self._compiled[0].code_for(launch.kernel.program, launch.grid, parameters)
        sizes = (launch.grid, launch.block, parameters, launch.dynamic_shared_bytes)
        native = kind(self._executor._device, self._code, *sizes, self._workspace, time_ps)
        if self._observer is not None:
            native.observe(self._observer)
        return native

    def _resume(self) -> Progress:
        return self._progress(self._native.resume())

    def _progress(self, state: int) -> Progress:
        if state >= len(_PROGRESS):
            self.check()
        if state == 0:
            self._compiled[0].note_work(self._code, self.segment_counts)
            self._release()
        return _PROGRESS[state]

    def _release(self) -> None:
        if self._workspace:
            self._executor._spare_workspaces.append(self._workspace)
            self._workspace = 0

    def check(self) -> None:
        if kind := self._native.fault_kind:
            message, _, stderr = self._native.fault_message.partition(b"\n")
            text = f"kernel {self._launch.kernel.name}, {message.decode(errors='replace')}"
            for performer in self._compiled[0].performers.values():
                performer.check(text)
            if kind in (_REFUSED, _DEADLOCK):
                raise ArchsimError(f"deadlock in {text}" if kind == _DEADLOCK else text)
            raise DeviceFault(FaultKind(kind), text, stderr)

    def describe_wait(self) -> str:
        return self._native.describe_wait()

    @property
    def stuck(self) -> bool:
        return self._native.stuck

    @property
    def blocks_done(self) -> int:
        return self._native.blocks_done

    @property
    def segment_counts(self) -> list[int]:
        return self._native.segment_counts


class HostRun(_Run[_host.NativeRun]):
    def __init__(
        self, executor: HostExecutor, launch: Launch, time_ps: int, observer: Observer | None
    ) -> None:
        super().__init__(executor, launch, False, observer)
        self._native = self._create(_host.NativeRun, time_ps)

    def resume(self) -> Progress:
        return self._resume()

    @property
    def clock_cycles(self) -> int:
        return self._executor.machine.cycles_in(self._native.elapsed_ps)


class _BegunRun(HostRun):
    """One whose first time slice is over. The first `resume` only says how that ended."""

    def __init__(
        self,
        executor: HostExecutor,
        launch: Launch,
        code: _host.CompiledKernel,
        native: _host.NativeRun,
        state: int,
    ) -> None:
        _Run.__init__(self, executor, launch, False, None)
        self._code, self._native, self._state = code, native, state

    def resume(self) -> Progress:
        state, self._state = self._state, 0
        return self._progress(state) if state else self._resume()


class TracedHostRun(_Run[_host.TracedRun]):
    def __init__(
        self, executor: HostExecutor, launch: Launch, origin_ps: int, observer: Observer | None
    ) -> None:
        super().__init__(executor, launch, True, observer)
        self._native = self._create(_host.TracedRun, origin_ps)

    @property
    def source(self) -> object:
        return self._native.source

    def finish_natively(self) -> Progress:
        if len(self._compiled) == 1:
            self._compiled.append(self._executor._compile(self._launch, False, self._observer is not None))
            self._native.hand_over(self._compiled[1].code.entry)
        return self._resume()
