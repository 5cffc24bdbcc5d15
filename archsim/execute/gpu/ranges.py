"""A set of addresses."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

Span = tuple[int, int]
"""A start, and the address after the last."""


class Ranges:
    def __init__(self, spans: Iterable[Span] = ()) -> None:
        self._edges: list[int] = []
        """Starts and ends in turn."""
        for span in spans:
            self.add(*span)

    def __bool__(self) -> bool:
        return bool(self._edges)

    def __iter__(self) -> Iterator[Span]:
        return zip(self._edges[::2], self._edges[1::2], strict=True)

    def add(self, start: int, end: int) -> None:
        self._set(start, end, 1)

    def remove(self, start: int, end: int) -> None:
        self._set(start, end, 0)

    def take(self) -> list[Span]:
        """Leaves it empty."""
        spans, self._edges = list(self), []
        return spans

    def within(self, start: int, end: int) -> list[Span]:
        return self._part(start, end, 1)

    def gaps(self, start: int, end: int) -> list[Span]:
        return self._part(start, end, 0)

    def _set(self, start: int, end: int, is_in: int) -> None:
        if start < end:
            first, last = bisect_left(self._edges, start), bisect_right(self._edges, end)
            self._edges[first:last] = [start] * (first % 2 != is_in) + [end] * (last % 2 != is_in)

    def _part(self, start: int, end: int, is_in: int) -> list[Span]:
        if start >= end:
            return []
        first, last = bisect_right(self._edges, start), bisect_left(self._edges, end)
        edges = [start] * (first % 2 == is_in) + self._edges[first:last] + [end] * (last % 2 == is_in)
        return list(zip(edges[::2], edges[1::2], strict=True))
