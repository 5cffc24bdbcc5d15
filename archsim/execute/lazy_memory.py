"""Device memory whose granules stay inaccessible until something touches them, and are only then filled."""

from __future__ import annotations

import mmap
import weakref
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from archsim.execute import pager
from archsim.ptx.addresses import GRANULE_BYTES
from archsim.runtime.memory import DeviceMemory

if TYPE_CHECKING:
    from collections.abc import Collection, Iterable

    from archsim.runtime.memory import ScratchMemory

CLOSED, OPEN = 0, mmap.PROT_READ | mmap.PROT_WRITE


def granules_of(address: int, size: int) -> range:
    return range(address - address % GRANULE_BYTES, address + max(1, size), GRANULE_BYTES)


class LazyMemory(DeviceMemory, ABC):
    _closed: Collection[int] = ()
    """The granules that are waiting for their first touch."""

    def __init__(self) -> None:
        super().__init__()
        self._failure: BaseException | None = None
        pager.serve(self.host_base, self._supply)

    def scratch(self) -> ScratchMemory:
        """Its granules are filled on first touch too."""
        scratch = super().scratch()
        for granule in self._closed:
            scratch.protect(granule, granule + GRANULE_BYTES, CLOSED)
        alive = weakref.proxy(scratch)

        def supply(address: int) -> bool:
            granule = address - address % GRANULE_BYTES
            if supplied := self._supply(address):
                alive.protect(granule, granule + GRANULE_BYTES, OPEN)
            return supplied

        pager.serve(scratch.host_base, supply)
        weakref.finalize(scratch, pager.withdraw, scratch.host_base)
        return scratch

    def raise_failure(self) -> None:
        """A kernel whose memory could not be filled has only seen an illegal access. This says why."""
        if self._failure:
            raise self._failure

    def close(self) -> None:
        pager.withdraw(self.host_base)
        super().close()

    def _check(self, address: int, size: int) -> None:
        super()._check(address, size)
        if size and self._closed:
            self._load(granules_of(address, size))

    def _supply(self, address: int) -> bool:
        granule = address - address % GRANULE_BYTES
        try:
            self._load([granule])
        except BaseException as error:
            self._failure = error
            return False
        # Another thread may have faulted on it first.
        return self._is_open(granule)

    @abstractmethod
    def _load(self, granules: Iterable[int]) -> None:
        """Fills and opens those that are closed."""

    @abstractmethod
    def _is_open(self, granule: int) -> bool: ...
