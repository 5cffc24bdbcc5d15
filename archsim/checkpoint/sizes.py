"""Refuses a saved call that names far more memory than its program had, since its size sets its cost."""

from __future__ import annotations

from typing import TYPE_CHECKING

from archsim.checkpoint.store import Damaged
from archsim.runtime.collectives import Exchange
from archsim.runtime.commands import Copy, Fill, Prefetch
from archsim.runtime.memory import HOST_VISIBLE_BASE, PINNED_BASE
from archsim.system.footprint import written_by

if TYPE_CHECKING:
    from archsim.checkpoint.reader import Checkpoint
    from archsim.runtime.commands import Command
    from archsim.runtime.memory import DeviceMemory
    from archsim.system.footprint import Ranges
    from archsim.system.paging.driver import PagingDriver

SLACK_BYTES = 1 << 32
"""A log can tell of memory just after its use, and of whole pages. This much more costs under a second."""


class Sizes:
    def __init__(self, checkpoint: Checkpoint, memory: DeviceMemory, paging: PagingDriver) -> None:
        self._checkpoint, self._memory, self._paging = checkpoint, memory, paging
        self._most_managed = 0
        """At any time so far, since the host's touches can be logged after their memory was freed."""

    def before_usage_changes(self) -> None:
        self._most_managed = max(self._most_managed, self._paging.usage[0])

    def check(self, command: Command) -> None:
        if isinstance(command, Prefetch):
            self.check_managed(((command.address, command.size),))
        elif isinstance(command, Copy | Fill | Exchange):
            written = written_by(command)
            if self._memory.holds_data:
                self._check_held(written)
            elif self._checkpoint.manifest.format > 1:
                self.check_managed(written)
            else:  # its log does not say how much is managed
                self.check_managed(tuple(each for each in written if not _is_managed(*each)))

    def check_managed(self, ranges: Ranges) -> None:
        overlaps = (min(at + size, PINNED_BASE) - max(at, HOST_VISIBLE_BASE) for at, size in ranges)
        size = sum(overlap for overlap in overlaps if overlap > 0)
        if size > max(self._most_managed, self._paging.usage[0]) + SLACK_BYTES:
            raise Damaged(self._checkpoint.path, f"a call names {size} bytes, far more than are managed")

    def _check_held(self, ranges: Ranges) -> None:
        size = max((size for _, size in ranges), default=0)
        if size > SLACK_BYTES and size > SLACK_BYTES + sum(each.size for each in self._memory.allocations()):
            raise Damaged(self._checkpoint.path, f"a call writes {size} bytes, far more than are allocated")


def _is_managed(address: int, size: int) -> bool:
    return HOST_VISIBLE_BASE <= address <= PINNED_BASE - size
