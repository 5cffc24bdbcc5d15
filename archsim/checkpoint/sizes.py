"""Refuses a saved call that names far more managed memory than there was, as each page takes time to play."""

from __future__ import annotations

from typing import TYPE_CHECKING

from archsim.checkpoint.store import Damaged
from archsim.ptx.addresses import ARENA_BASE, ARENA_BYTES
from archsim.runtime.collectives import Exchange
from archsim.runtime.commands import Copy, Fill, Prefetch
from archsim.runtime.memory import HOST_VISIBLE_BASE, PINNED_BASE
from archsim.system.footprint import written_by

if TYPE_CHECKING:
    from archsim.checkpoint.reader import Checkpoint
    from archsim.runtime.commands import Command
    from archsim.system.footprint import Ranges

SLACK_BYTES = 1 << 32
"""The host's touches are logged as whole pages. This much more costs under a second."""


class Sizes:
    """Allocations bound nothing, since tensors and the arrays of a trace have none."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._most_managed = 0
        """At any time so far, since the host's touches can be logged after their memory was freed."""

    def allow(self, managed_bytes: int) -> None:
        self._most_managed = max(self._most_managed, managed_bytes)

    def check(self, command: Command) -> None:
        if isinstance(command, Prefetch):
            self.check_managed(((command.address, command.size),))
        elif isinstance(command, Copy | Fill | Exchange):
            written = written_by(command)
            if any(address + size > ARENA_BASE + ARENA_BYTES for address, size in written):
                raise Damaged(self._checkpoint.path, "a call writes beyond the end of device memory")
            if self._checkpoint.manifest.format == 1:  # its log does not say how much is managed
                written = tuple(each for each in written if not _is_managed(*each))
            self.check_managed(written)

    def check_managed(self, ranges: Ranges) -> None:
        overlaps = (min(at + size, PINNED_BASE) - max(at, HOST_VISIBLE_BASE) for at, size in ranges)
        size = sum(overlap for overlap in overlaps if overlap > 0)
        if size > self._most_managed + SLACK_BYTES:
            raise Damaged(self._checkpoint.path, f"a call names {size} bytes, far more than are managed")


def _is_managed(address: int, size: int) -> bool:
    return HOST_VISIBLE_BASE <= address <= PINNED_BASE - size
