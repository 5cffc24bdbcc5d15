"""Device memory with a second copy on a real GPU. Bytes move only when the side that needs them is stale.

A kernel can follow pointers anywhere, so no guess is made of what one touches. After a launch on the GPU, all
of the host's copy is in doubt. A kernel on the host faults on each granule that it uses, and only those are
then in doubt on the GPU. Digests settle a doubt, so what has not changed does not move.
"""

from __future__ import annotations

import contextlib
import math
from typing import TYPE_CHECKING

from archsim.execute import _host
from archsim.execute.gpu.driver import Lost
from archsim.execute.gpu.mapping import NoRoom
from archsim.execute.gpu.ranges import Ranges, Span
from archsim.execute.gpu.shared import SharedCopies
from archsim.execute.gpu.transfers import HostCopy
from archsim.execute.lazy_memory import CLOSED, OPEN, LazyMemory, granules_of
from archsim.ptx.addresses import ARENA_BASE, ARENA_BYTES, GRANULE_BYTES
from archsim.runtime.memory import (
    ALIGNMENT,
    HOST_VISIBLE_BASE,
    PINNED_BASE,
    SLACK_BYTES,
    Allocation,
    Kind,
    granules_around,
    span,
)

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    from archsim.execute.gpu.device import RealGpu
    from archsim.runtime.commands import Copy, Dim3, Fill, Pitched

_DIRECT_BYTES = 4096
"""A program's own read of no more than this is not worth a digest first."""
_ARENA_END = ARENA_BASE + ARENA_BYTES


def _runs_of(granules: Iterable[int]) -> list[Span]:
    return list(Ranges((at, at + GRANULE_BYTES) for at in sorted(granules)))


class MirroredMemory(LazyMemory):
    is_mirrored = True
    _closed: set[int]

    def __init__(self, gpu: RealGpu, threads: int) -> None:
        super().__init__()
        self._gpu, self._transfers, self._closed = gpu, gpu.transfers, set()
        self._copy = HostCopy(self.fd, threads)
        self.readable_base = ARENA_BASE + self._copy.shift
        self._shared = SharedCopies(self._copy, gpu.transfers, threads)
        self._live = Ranges()
        """Allocations of every kind. The next three are of device memory alone."""
        self._current = Ranges()
        """What the host has the latest of. Either of the following lies inside it."""
        self._written, self._doubted = Ranges(), Ranges()
        """What the GPU's copy surely lacks, and what it may lack."""
        self._new, self._new_shared = Ranges(), Ranges()
        """Allocations that the GPU has not been given."""
        self._named, self._found = Ranges(), Ranges()
        """Pinned allocations that launches' arguments have pointed to, and those that data has."""
        self._pointed_to = Ranges()
        """Where such pointers led. One can outlive its allocation, and serve the next at that address."""
        self.rewritten = Ranges()
        """Where archsim has changed the GPU's copy. It is for the reader to empty."""
        self._is_watching = self._is_reading = False
        self._gpu_leads = True
        """Whether copies and fills should run there, as the latest launch did."""
        self._too_much = 0
        """The bytes in use when they last did not fit."""

    @property
    def is_lost(self) -> bool:  # type: ignore[override]
        return self._gpu.driver.lost is not None

    @property
    def has_pinned_in_reach(self) -> bool:
        return bool(self._named or self._found)

    def allocate_at(self, address: int, size: int) -> bool:
        return address + size < HOST_VISIBLE_BASE and super().allocate_at(address, size)

    def _admit(self, allocation: Allocation) -> None:
        super()._admit(allocation)
        (start, end), kind = allocation.taken, allocation.kind
        self._live.add(start, end)
        if kind is Kind.MANAGED:
            self._new_shared.add(start, end)
        elif kind is Kind.PINNED and self._pointed_to.within(start, end):
            self._found.add(start, end)
        elif kind is Kind.DEVICE:
            self._new.add(start, end)
            self._current.add(start, end)
            if self._is_watching:
                self._closed.update(granules_of(start, end - start))
                self._set_protection(
                    self._closed.intersection(range(*granules_around(start, end), GRANULE_BYTES)), CLOSED
                )

    def free(self, address: int) -> None:
        start, end = self._allocations[address].taken
        super().free(address)
        own = self._live, self._current, self._written, self._doubted, self._new, self._new_shared
        if self._named.within(start, end) or self._found.within(start, end):
            self._pointed_to.add(start, end)
        for ranges in (*own, self._named, self._found):
            ranges.remove(start, end)
        self._shared.remove(start, end)
        first, last = granules_around(start, end)
        self._closed -= {
            at for at in range(first, last, GRANULE_BYTES) if not self._is_used(at, at + GRANULE_BYTES)
        }
        if unused := self._gpu.mapping.unused(first, last, self._is_used):
            with contextlib.suppress(Lost):
                self._gpu.queue.synchronise()
                self._gpu.mapping.release(unused)

    def expect_writes(self, address: int, size: int) -> None:
        granules = self._closed.intersection(granules_of(address, size))
        self._set_protection(granules, OPEN)
        try:
            super().expect_writes(address, size)
        finally:
            self._set_protection(granules, CLOSED)

    def copy(self, command: Copy) -> None:
        source, destination, extent = command.source, command.destination, command.extent
        if 0 not in extent:
            may_go = not self.before_copy
            if may_go and source and destination and self._runs_on_gpu(destination, extent, source):
                with contextlib.suppress(Lost):
                    if extent[1:] == (1, 1):
                        self._gpu.driver.copy(destination.address, source.address, extent[0])
                    else:
                        self._gpu.driver.copy_rows(destination, source, extent)
                return
            if source:
                self.fetch(source.address, span(source, extent))
            if destination:
                self.host_writes(destination, extent)
        with self._reading():
            super().copy(command)

    def fill(self, command: Fill) -> None:
        if 0 in command.extent:
            return
        if self._runs_on_gpu(command.destination, command.extent):
            with contextlib.suppress(Lost):
                self._gpu.queue.fill(command)
        else:
            self.host_writes(command.destination, command.extent)
            with self._reading():
                super().fill(command)

    def fetch(self, address: int, size: int) -> None:
        with contextlib.suppress(Lost):
            if address >= HOST_VISIBLE_BASE:
                self._shared.pull([(address, address + size)])
            elif stale := self._stale(address, address + size):
                self._pull(stale, compares=size > _DIRECT_BYTES)

    def read(self, address: int, size: int) -> memoryview:
        """Threads may call it at once, for what has been fetched."""
        super(LazyMemory, self)._check(address, size)
        self.fetch(address, size)
        return self._copy.view(address, size).toreadonly()

    def host_writes(self, place: Pitched, extent: Dim3) -> None:
        start, end = place.address, place.address + span(place, extent)
        if start >= HOST_VISIBLE_BASE or end - start != math.prod(extent):
            self.fetch(start, end - start)
            self._doubt(start, end)
            return
        for part in self._live.within(start, end):
            self._current.add(*part)
            self._written.add(*part)
            self._doubted.remove(*part)

    def workload_touched(self, ranges: Sequence[tuple[int, int]]) -> None:
        self._shared.touched([(start, start + size) for start, size in ranges] or None, by_workload=True)

    def publish(self) -> None:
        with contextlib.suppress(Lost):
            self._shared.pull()

    def to_gpu(self, arguments: Sequence[int], loads_pointers: bool) -> bool:
        """Readies the GPU for a launch with these words of arguments. False if the data does not fit."""
        named = [
            whole for word in arguments if PINNED_BASE <= word < _ARENA_END for whole in self._around(word)
        ]
        for whole in named:
            self._named.add(*whole.taken)
        while self._push():
            pinned = [*self._named, *self._found] if loads_pointers else list(self._named) if named else []
            if lacking := [gap for part in pinned for gap in self._shared.held.gaps(*part)]:
                for gap in lacking:
                    self._new_shared.add(*gap)
                continue
            if self._shared.held:
                self._note_uploads(self._shared.push(pinned))
            # What has just moved can point to more.
            if not loads_pointers or pinned == [*self._named, *self._found]:
                self._current.take()
                return True
        return False

    def to_host(self) -> None:
        """Comes before a kernel runs on the host."""
        self._gpu_leads = False
        self.publish()
        self._shared.touched(None)
        if not self._is_watching:
            self._is_watching = True
            for start, end in self._live.within(ARENA_BASE, HOST_VISIBLE_BASE):
                self._closed.update(granules_of(start, end - start))
            self._set_protection(self._closed, CLOSED)

    def close(self) -> None:
        if not self._gpu.queue.running:
            with contextlib.suppress(Lost):
                self._gpu.driver.synchronise()
                self._gpu.mapping.release()
        self._shared.close()
        self._copy.close()
        super().close()

    def _push(self) -> bool:
        """Brings the GPU's copy of device memory up to date, and gives it room for the rest."""
        if self._too_much and sum(map(self.used_bytes, Kind)) >= self._too_much:
            return False
        if self._new or self._new_shared:
            try:
                self._give_new()
            except NoRoom:
                self._withdraw()
                return False
        if self._is_watching:
            self._set_protection(self._closed, OPEN)
            self._closed.clear()
            self._is_watching = False
        if self._written or self._doubted:
            changed = self._transfers.changed(self._copy, list(self._doubted))
            moved = list(Ranges([*changed, *self._written]))
            self._transfers.upload(self._copy, moved)
            self._written.take()
            self._doubted.take()
            self._note_uploads(moved)
        self._gpu_leads, self._too_much = True, 0
        return True

    def _give_new(self) -> None:
        blank = Ranges([*self._new, *self._new_shared])
        for start, end in list(blank):
            for fresh in self._gpu.mapping.cover(*granules_around(start, end)):
                blank.add(*fresh)
        for start, end in blank:
            self._gpu.driver.set_bytes(start, 0, end - start)
            self.rewritten.add(start, end)
        self._new.take()
        for shared in self._new_shared.take():
            self._shared.add(*shared)

    def _withdraw(self) -> None:
        """Takes everything off the GPU, until there is less of it."""
        self._too_much, self._gpu_leads = sum(map(self.used_bytes, Kind)), False
        self._pull(self._stale(ARENA_BASE, HOST_VISIBLE_BASE))
        self._shared.pull()
        self._gpu.queue.synchronise()
        self._gpu.mapping.release()
        for part in list(self._shared.held):
            self._shared.remove(*part)
            self._new_shared.add(*part)
        self._written.take()
        for part in self._live.within(ARENA_BASE, HOST_VISIBLE_BASE):
            self._new.add(*part)
            self._doubted.add(*part)

    def _note_uploads(self, spans: list[Span]) -> None:
        shift, unit_bits = self._copy.shift, ALIGNMENT.bit_length() - 1
        for start, end in spans:
            self.rewritten.add(start, end)
            if self.used_bytes(Kind.PINNED):
                words = _host.words_between(
                    start + shift, end + shift, PINNED_BASE, self.end_of(Kind.PINNED), unit_bits
                )
                for whole in filter(None, map(self.find, words)):
                    self._found.add(*whole.taken)

    def _around(self, pointer: int) -> Iterator[Allocation]:
        """A pointer can be to an array's end."""
        return filter(None, (self.find(pointer), self.find(pointer - 1)))

    def _runs_on_gpu(self, destination: Pitched, extent: Dim3, source: Pitched | None = None) -> bool:
        """If so, the GPU is ready for it."""
        places = [(place.address, span(place, extent)) for place in (destination, source) if place]
        if self.is_lost or not self._gpu_leads or any(address >= HOST_VISIBLE_BASE for address, _ in places):
            return False
        for place in places:
            super(LazyMemory, self)._check(*place)
        start, size = places[0]
        try:
            if not self._push():
                return False
        except Lost:
            return False
        self._current.remove(start, start + size)
        self.rewritten.add(start, start + size)
        return True

    def _stale(self, start: int, end: int) -> list[Span]:
        return [gap for part in self._live.within(start, end) for gap in self._current.gaps(*part)]

    def _pull(self, stale: list[Span], compares: bool = True) -> None:
        changed = self._transfers.changed(self._copy, stale) if compares else stale
        self._transfers.download(self._copy.shift, changed)
        for part in stale:
            self._current.add(*part)

    def _doubt(self, start: int, end: int) -> None:
        """The host may write there, and has the latest."""
        if start >= HOST_VISIBLE_BASE:
            self._shared.touched([(start, end)])
            return
        for part in self._live.within(start, end):
            for gap in self._written.gaps(*part):
                self._doubted.add(*gap)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        """Meanwhile, a view does not count as a write."""
        self._is_reading = True
        try:
            yield
        finally:
            self._is_reading = False

    def _check(self, address: int, size: int) -> None:
        super()._check(address, size)
        self.fetch(address, size)
        if not self._is_reading:
            self._doubt(address, address + size)

    def _load(self, granules: Iterable[int]) -> None:
        wanted = self._closed.intersection(granules)
        runs = _runs_of(wanted)
        if stale := [part for run in runs for part in self._stale(*run)]:
            with contextlib.suppress(Lost):
                self._gpu.driver.bind()  # this can be the pager's thread
                self._pull(stale)
        for run in runs:
            self._doubt(*run)
            self._protect(*run, OPEN)
        self._closed -= wanted

    def _is_open(self, granule: int) -> bool:
        return self._is_used(granule, granule + GRANULE_BYTES)

    def _is_used(self, start: int, end: int) -> bool:
        """Whether any of these granules is around an allocation."""
        return bool(self._live.within(start, end + SLACK_BYTES))

    def _set_protection(self, granules: Iterable[int], protection: int) -> None:
        for run in _runs_of(granules):
            self._protect(*run, protection)
