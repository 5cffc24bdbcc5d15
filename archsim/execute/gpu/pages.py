"""The pages of managed memory that a launch on the real GPU is taken to touch, since it cannot tell."""

from __future__ import annotations

from typing import TYPE_CHECKING

from archsim.config.managed import PAGE_BYTES
from archsim.runtime.pages import TOUCH, blocks_of

if TYPE_CHECKING:
    from collections.abc import Hashable, Iterable

    from archsim.execute.observing import PageRecorder
    from archsim.runtime.memory import Allocation

_MOST_REMEMBERED = 1024
_SMALL_PAGE_BYTES = 4096


class KnownPages:
    """What launches on the host have touched, by all that decides their addresses but the data."""

    def __init__(self) -> None:
        self._traces: dict[Hashable, bytes] = {}
        self._unread: dict[Hashable, PageRecorder] = {}

    def learn(self, key: Hashable, recorder: PageRecorder) -> None:
        """The launch is about to run."""
        for known in (self._unread, self._traces):
            if len(known) >= _MOST_REMEMBERED:
                del known[next(iter(known))]
        self._unread[key] = recorder

    def find(self, key: Hashable) -> bytes | None:
        """No launch may be running on the host."""
        while self._unread:
            earlier, recorder = self._unread.popitem()
            self._traces[earlier] = recorder.trace()
        return self._traces.get(key)


def all_pages_of(allocations: Iterable[Allocation]) -> bytes:
    """The trace of a launch that writes every page."""
    blocks: dict[int, int] = {}
    for each in allocations:
        for number, pages in blocks_of(each.address, each.size):
            blocks[number] = blocks.get(number, 0) | pages
    sizes = {number: pages.bit_count() * PAGE_BYTES for number, pages in blocks.items()}
    return b"".join(
        TOUCH.pack(number, pages, pages, sizes[number], sizes[number] // _SMALL_PAGE_BYTES, 0)
        for number, pages in sorted(blocks.items())
    )
