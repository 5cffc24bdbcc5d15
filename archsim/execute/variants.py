"""The variants that a kernel is compiled in: which a launch takes, and what the runtime sets aside for it."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from archsim.execute import _host
from archsim.execute.deferring import can_defer
from archsim.execute.habits import Habits
from archsim.phases import COMPILE, during
from archsim.ptx import custom
from archsim.ptx.codegen.layout import Layout
from archsim.ptx.deferral import deferral_of

if TYPE_CHECKING:
    from collections.abc import Callable, Collection

    from archsim.execute.compiler import HostCode
    from archsim.execute.performers import Performer
    from archsim.ptx.codegen.premises import Premises
    from archsim.ptx.program import Program
    from archsim.runtime.commands import Launch
    from archsim.runtime.memory import DeviceMemory
    from archsim.runtime.modules import Kernel

Form = tuple[Layout, bool, bool]
"""Whether it is traced, and whether observed."""
_LISTED_RECORD_WORDS = 33
_MOST_LOCAL_BYTES = 4 << 20
_MOST_EXACT_LAYOUTS = 2
"""Code for one size of block is quicker, but a kernel with many sizes must not be compiled for each."""
_MOST_DEFERRING_THREADS = 4
"""For atomics whose order cannot show. One thread performs them about five times as fast as locked ones."""
_layout = functools.lru_cache(maxsize=256)(Layout.of)


def form_for(known: Collection[Form], launch: Launch, traced: bool, observed: bool) -> Form:
    axes = launch.kernel.program.thread_axes_read
    if not traced and not observed:
        exact = _layout(launch.block, axes, True), traced, observed
        has_room = exact in known or sum(each.size is not None for each, _, _ in known) < _MOST_EXACT_LAYOUTS
        if has_room and exact[0].serves(launch.grid):
            return exact
    return _layout(launch.block, axes), traced, observed


class Variant:
    """A kernel's code, with what the runtime must set aside for it."""

    @during(COMPILE)
    def __init__(
        self,
        kernel: Kernel,
        layout: Layout,
        traced: bool,
        observed: bool,
        stack_limit: int,
        deterministic: bool,
        performers: dict[str, Performer],
    ) -> None:
        program = kernel.program
        self.performers = performers
        self._layout = layout
        self.code = self._load(program, layout, traced, observed)
        self.allocates = program.calls("malloc")
        native = self.native = _host.CompiledKernel()
        native.entry = self.code.entry
        native.symbols = kernel.module.addresses
        native.segments = program.segment_count + custom.EXCESSES * len(performers)
        if traced:
            native.segment_words = 1 + _LISTED_RECORD_WORDS * program.most_accesses
        native.shared_bytes = program.fixed_shared_bytes
        native.local_bytes, native.stack_bytes, native.frame_bytes = _stack_sizes(program, stack_limit)
        native.blocks_can_wait = program.blocks_can_wait
        ordered = deterministic and program.block_order_matters
        native.parallel = not (traced or ordered or program.blocks_can_wait)
        self.can_defer: Callable[[bytes], bool] | None = None
        """Sets `defers_atomics` for each launch, where that depends on its arguments."""
        self.habits: Habits | None = None
        """Of its launches, if it may be specialised."""
        self._specialised: list[tuple[Premises, HostCode, _host.CompiledKernel]] = []

    def _load(self, program: Program, layout: Layout, traced: bool, observed: bool) -> HostCode:
        from archsim.execute.compiler import HostCode

        addresses = {name: each.native.address for name, each in self.performers.items()}
        return HostCode(program, layout, traced, observed, addresses)

    def allow_specialising(self, kernel: Kernel, after: int | None, threads: int) -> None:
        if self._layout.size and after is not None:
            after *= threads if self.native.parallel else 1
            instructions = sum(sizes[0] for sizes in kernel.program.routine_sizes)
            self.habits = Habits(after, instructions, kernel.parameter_bytes)

    def code_for(
        self, program: Program, grid: tuple[int, int, int], parameters: bytes
    ) -> _host.CompiledKernel:
        """`native`, or else specialised code."""
        code = self.native
        if self.habits and self.habits.is_watching:
            arguments = int.from_bytes(parameters, "little")
            if found := next((each for of, _, each in self._specialised if of.hold(grid, arguments)), None):
                code = found
            elif premises := self.habits.note(grid, arguments):
                code = self._specialise(program, premises)
        if self.can_defer:
            code.defers_atomics = self.can_defer(parameters)
        return code

    def note_work(self, code: _host.CompiledKernel, segment_counts: list[int]) -> None:
        if self.habits and code is self.native:
            self.habits.work += sum(segment_counts)

    @during(COMPILE)
    def _specialise(self, program: Program, premises: Premises) -> _host.CompiledKernel:
        code = self._load(program, self._layout._replace(premises=premises), False, False)
        native = _host.CompiledKernel(self.native)
        native.entry, native.runs_whole_blocks = code.entry, code.runs_whole_blocks
        if code.runs_whole_blocks:
            native.stack_bytes *= self._layout.warps
            native.frame_bytes *= self._layout.warps
        self._specialised.append((premises, code, native))
        return native

    def allow_deferral(self, kernel: Kernel, memory: DeviceMemory, threads: int) -> None:
        if threads < 2 or (deferral := deferral_of(kernel.program)) is None:
            return
        if self.native.parallel and threads > _MOST_DEFERRING_THREADS:
            return
        if deferral.is_certain:
            self.native.defers_atomics = True
        else:
            self.can_defer = functools.partial(can_defer, deferral, memory, kernel.module.addresses)


def _stack_sizes(program: Program, limit: int) -> tuple[int, int, int]:
    """A thread's local memory, a warp's stack on the host, and a bound on any one frame there.

    Only touched pages cost memory, so the bounds are generous. Frames here differ from the hardware's, so
    a recursive kernel gets several times the stack that was asked for.
    """
    frames = [
        (16 << 10) + 1024 * (instructions + writes) for instructions, writes, _ in program.routine_sizes
    ]
    if program.stack_bytes is not None:
        return min(program.stack_bytes, _MOST_LOCAL_BYTES), sum(frames) + max(frames), max(frames)
    own = sum(frame_bytes for _, _, frame_bytes in program.routine_sizes)
    local = min(own + 64 * (max(limit, 8192) // 16), _MOST_LOCAL_BYTES)
    return local, sum(frames) + max(frames) + 512 * local, max(frames)
