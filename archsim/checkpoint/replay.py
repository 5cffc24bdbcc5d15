"""A front end that reads its commands from a checkpoint."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

from archsim.checkpoint.exchanges import read_exchange
from archsim.checkpoint.host.restored import LoggedHost
from archsim.checkpoint.host.stacks import SavedStacks
from archsim.checkpoint.library import SavedLibrary
from archsim.checkpoint.places import FIRST_GPU, Place
from archsim.checkpoint.sizes import Sizes
from archsim.checkpoint.store import Damaged
from archsim.checkpoint.writer import variable_names
from archsim.errors import ArchsimError
from archsim.ptx.syntax import PtxError
from archsim.report.timeline.writer import check_start
from archsim.runtime.collectives import Group
from archsim.runtime.commands import NO_MARKERS, Copy, Event, Fill, HostCall, Launch, Pitched, Prefetch
from archsim.runtime.library import LibraryLaunch
from archsim.runtime.modules import Kernel, Module
from archsim.runtime.origin import is_automatic
from archsim.runtime.recorded import RecordedKernel, Recording

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from archsim.checkpoint.host.restored import RestoredHost
    from archsim.checkpoint.reader import Checkpoint
    from archsim.runtime.commands import Command, Ticket
    from archsim.runtime.memory import DeviceMemory
    from archsim.system.footprint import Ranges
    from archsim.system.timeline import Timeline

MAX_BLOCK_THREADS = 1024
MAX_REMEMBERED = 64


class Commands:
    """Turns saved calls into commands. Modules are read when a launch first needs them."""

    def __init__(self, checkpoint: Checkpoint, memory: DeviceMemory) -> None:
        self._checkpoint, self._memory = checkpoint, memory
        self._modules: dict[int, Module] = {}
        self._library, self.stacks = SavedLibrary(checkpoint), SavedStacks(checkpoint.path)
        self._markers, self._place = NO_MARKERS, FIRST_GPU
        self._trace: tuple[Any, ...] | None = None
        self._launches: dict[int, tuple[object, Launch]] = {}
        """By the `id` of their calls, since the markers or the place last changed."""
        self.lacks_ranges = checkpoint.manifest.format < 5 or not checkpoint.manifest.is_whole
        """Whether only its launches tell of the program's ranges."""

    def set_trace(self, call: tuple[Any, ...]) -> None:
        """Takes the `trace`, `product` and `library` calls that come before a launch."""
        if call[0] == "product":
            self._library.set_product(call)
        else:
            self._trace = call

    def set_markers(self, ranges: tuple[tuple[str, int], ...], marked: bool, weight: float | None) -> None:
        names, instances = zip(*ranges, strict=True) if ranges else ((), ())
        self._markers = names, instances, marked, weight
        self._launches.clear()

    def set_place(self, place: Place) -> None:
        if place.last_gpu >= self._checkpoint.manifest.gpus:
            raise Damaged(self._checkpoint.path, f"a command names GPU {place.last_gpu}, which it lacks")
        self._place = place
        self._launches.clear()

    def command(self, call: tuple[Any, ...]) -> Command:
        kind, stream, after, *rest = call
        gpu = self._place.gpu
        if kind == "launch":
            if self._trace:
                return self.launch(call)
            if (known := self._launches.get(id(call))) is None:
                if len(self._launches) >= MAX_REMEMBERED:
                    self._launches.clear()
                known = self._launches[id(call)] = call, self.launch(call)
            return known[1]
        if kind == "exchange":
            return read_exchange(self._checkpoint, call, gpu)
        if kind in ("copy", "pinned copy"):
            direction, source, destination, extent = rest
            source, destination = (place and Pitched(*place) for place in (source, destination))
            return Copy(
                stream=stream,
                after=after,
                direction=direction,
                source=source,
                destination=destination,
                extent=extent,
                pinned=kind != "copy",
                gpu=gpu,
                peer=self._place.peer,
            )
        if kind == "fill":
            place, extent, pattern = rest
            return Fill(
                stream=stream,
                after=after,
                destination=Pitched(*place),
                extent=extent,
                pattern=bytes.fromhex(pattern),
                gpu=gpu,
            )
        if kind == "prefetch":
            return Prefetch(
                stream=stream, after=after, address=rest[0], size=rest[1], to_gpu=rest[2], gpu=gpu
            )
        return (Event if kind == "event" else HostCall)(stream=stream, after=after)

    def launch(self, call: tuple[Any, ...]) -> Launch:
        _, stream, after, module, name, grid, block, parameters, shared_bytes, cooperative, priority = call[
            :11
        ]
        kernel: Kernel | None
        kind: type[Launch] = Launch
        more: dict[str, Any] = {}
        if self._trace and self._trace[0] == "library":
            (kernel, more), kind = self._library.read(self._trace, name, call[-1]), LibraryLaunch
            self._trace = None
        else:
            kernel = self._kernel(self._module(module), name, call[-1])
        if kernel is None or math.prod(block) > MAX_BLOCK_THREADS or math.prod(grid) >= 1 << 63:
            raise Damaged(self._checkpoint.path, f"it holds an impossible launch of {name}")
        ranges, instances, marked, weight = self._markers
        return kind(
            stream=stream,
            after=after,
            kernel=kernel,
            grid=grid,
            block=block,
            parameters=bytes.fromhex(parameters),
            dynamic_shared_bytes=shared_bytes,
            cooperative=cooperative,
            priority=priority,
            ranges=ranges,
            range_instances=instances,
            marked=marked,
            marked_weight=weight,
            gpu=self._place.gpu,
            peer_memory=self._place.peer_memory,
            sms=self._place.sms,
            **more,
        )

    def _kernel(self, module: Module, name: str, footprint: Ranges) -> Kernel | None:
        trace, self._trace = self._trace, None
        if trace is None:
            return module.kernel(name)
        _, registers, counts, chunks = trace
        text = functools.partial(map, self._checkpoint.store.get, chunks)
        try:
            place = f"the trace of {name} in {self._checkpoint.path}"
            return RecordedKernel(module, name, Recording(place, registers, counts, footprint, text))
        except ValueError:
            return None

    def _module(self, number: int) -> Module:
        if number not in self._modules:
            checkpoint = self._checkpoint
            if number >= len(checkpoint.manifest.modules):
                raise Damaged(checkpoint.path, f"a launch names module {number}, which it lacks")
            saved = checkpoint.manifest.modules[number]
            sources = [checkpoint.store.get(name).decode(errors="surrogateescape") for name in saved.sources]
            try:
                module = self._modules[number] = Module(self._memory, sources, saved.name)
            except PtxError as error:
                raise ArchsimError(f"a module of {checkpoint.path} cannot be loaded: {error}") from None
            names = variable_names(module)
            if missing := [name for name in names if name not in saved.variables]:
                raise Damaged(checkpoint.path, f"it lacks the variable {missing[0]} of {saved.name}")
            # Its variables are in the saved memory, with the values that they had by then.
            module.unload()
            module.addresses = [saved.variables[name] for name in names]
        return self._modules[number]


class Host:
    """Makes the calls that the program made."""

    def __init__(
        self,
        timeline: Timeline,
        checkpoint: Checkpoint,
        memory: DeviceMemory,
        on_callback: Callable[[Ticket], None],
        code: RestoredHost | None = None,
    ) -> None:
        self._code = code or LoggedHost(timeline.times_host)
        self._timeline, self._on_callback = timeline, on_callback
        self._commands = Commands(checkpoint, memory)
        self.sizes = Sizes(checkpoint)

    def call(self, call: tuple[Any, ...]) -> None:
        """Where the timeline has no peers."""
        while not self.attempt(call):
            pass

    def attempt(self, call: tuple[Any, ...]) -> bool:
        """Returns False if the call has to wait, and is to be made again."""
        timeline, kind = self._timeline, call[0]
        check_start(timeline.host.now)
        if not timeline.is_ready() or (kind in ("poll", "peek") and not timeline.has_caught_up()):
            done = False
        elif kind == "wait":
            done = timeline.wait(call[1])
        elif kind == "join":
            done = timeline.have_joined(call[1])
        elif kind == "offer":
            done = timeline.find_offer(Group(*call[1]), *call[2:]) is not None
        else:
            self._make(call)
            return True
        if not done:
            self.serve_callbacks()
        return done

    def _make(self, call: tuple[Any, ...]) -> None:
        timeline, kind = self._timeline, call[0]
        if kind == "launch":
            timeline.submit(self._commands.command(call))
        elif kind == "spend":
            timeline.spend(call[1])
        elif kind == "operators":
            timeline.spend_on_operators(call[1], call[2])
        elif kind == "compute":
            timeline.compute(self._code.computed(call[1]), self._commands.stacks.of(call))
        elif kind == "stack":
            self._commands.stacks.add(call[1])
        elif kind == "host":
            self._code.play(call[1], call[2], timeline)
        elif kind == "peek":
            timeline.peek_offer(Group(*call[1]), *call[2:])
        elif kind == "until":
            timeline.host.wait_until(call[1])
        elif kind == "place":
            self._commands.set_place(Place(*call[1:]))
        elif kind in ("poll", "probe"):
            while not all(map(timeline.is_complete, call[1])) and self.serve_callbacks():
                pass
            if kind == "poll":
                timeline.poll(call[1])
        elif kind == "markers":
            self._commands.set_markers(*call[1:])
            if self._commands.lacks_ranges:
                self._mark(0, [each for each in call[1] if not is_automatic(each[0])])
        elif kind == "ranges":
            self._mark(*call[1:])
        elif kind == "meter":
            timeline.meter(call[1])
        elif kind == "messages":
            timeline.spend_on_messages()
        elif kind in ("trace", "product", "library"):
            self._commands.set_trace(call)
        elif kind == "limits":
            timeline.set_limits(heap_bytes=call[1], stack_bytes=call[2])
        elif kind == "advise":
            self.sizes.check_managed(call[2])
            timeline.advise(*call[1:])
        elif kind == "usage":
            self.sizes.allow(call[1])
            timeline.set_usage(*call[1:])
        elif kind == "reset":
            timeline.reset()
        elif kind not in ("patch", "job"):
            self.sizes.check(command := self._commands.command(call))
            timeline.submit(command)

    def _mark(self, thread: int, ranges: Sequence[tuple[str, int]] | None) -> None:
        names = [name for name, _ in ranges or ()]
        self._timeline.mark(thread, names, None if ranges is None else [number for _, number in ranges])

    def finish(self) -> None:
        self._timeline.finish(self._on_callback)

    def serve_callbacks(self) -> bool:
        started = self._timeline.take_host_calls()
        for ticket in started:
            self._on_callback(ticket)
            self._timeline.release(ticket)
        return bool(started)
