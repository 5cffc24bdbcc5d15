"""Managed memory as 2 MiB blocks, each with a mask of its 32 pages."""

import struct
from collections.abc import Iterator

from archsim.config.managed import BLOCK_BYTES, PAGE_BYTES
from archsim.runtime.memory import HOST_VISIBLE_BASE, PINNED_BASE

PAGES_IN_BLOCK = BLOCK_BYTES // PAGE_BYTES
TOUCH = struct.Struct("<4I2H")
"""A `PageTouch` (execute/native/observe/page_recorder.hpp). A launch's trace is a row of them."""


def blocks_of(address: int, size: int, whole: bool = False) -> Iterator[tuple[int, int]]:
    """Each block's number, and its pages that hold any of the range, or with `whole`, nothing else."""
    start, end = max(address, HOST_VISIBLE_BASE), min(address + size, PINNED_BASE)
    if start >= end:
        return
    slack = PAGE_BYTES - 1
    page = (start - HOST_VISIBLE_BASE + slack * whole) // PAGE_BYTES
    last = (end - HOST_VISIBLE_BASE + slack * (not whole)) // PAGE_BYTES
    while page < last:
        number, first = divmod(page, PAGES_IN_BLOCK)
        count = min(PAGES_IN_BLOCK - first, last - page)
        yield number, (1 << count) - 1 << first
        page += count


def lowest(pages: int, count: int) -> int:
    """The first `count` of a mask's pages."""
    rest = pages
    for _ in range(min(count, pages.bit_count())):
        rest &= rest - 1
    return pages ^ rest


def groups(size: int) -> list[int]:
    """The masks of a block's aligned groups of so many pages."""
    return [(1 << size) - 1 << first for first in range(0, PAGES_IN_BLOCK, size)]
