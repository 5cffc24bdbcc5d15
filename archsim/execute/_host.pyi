from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

def services() -> dict[str, int]: ...
def context_offsets() -> dict[str, int]: ...
def install_fault_handler() -> None: ...
def set_pager(socket: int, /) -> None: ...
def digest(shift: int, pieces: NDArray[np.uint64], digests: NDArray[np.uint64], threads: int, /) -> None: ...
def merge(target: int, before: int, after: int, size: int, /) -> None: ...
def words_between(start: int, end: int, low: int, high: int, shift: int, /) -> set[int]: ...

class Device:
    def __init__(self, host_base: int, sm_count: int, clock_hz: float, threads: int, /) -> None: ...
    def set_heap(self, address: int, size: int, blocks: dict[int, int], /) -> None: ...
    def heap_blocks(self) -> dict[int, int]: ...
    def take_output(self) -> bytes: ...

class Observer: ...

class ReuseHistory:
    def copied(self, address: int, size: int, /) -> None: ...

class Meter(Observer):
    def finish(
        self,
        history: ReuseHistory,
        slots: int,
        dirty: tuple[float, float],
        capacities: list[tuple[float, float]],
        /,
    ) -> list[float]: ...

class Recorder(Observer):
    def __init__(self, seed: int, /) -> None: ...
    def runs(self, most_lines: int, /) -> bytes: ...

class PageRecorder(Observer):
    def __init__(self, other: Observer | None, /) -> None: ...
    def trace(self) -> bytes: ...
    def assume(self, trace: bytes, /) -> None: ...

class FirstUses:
    added: int
    def add(self, uses: bytes, /) -> None:
        """As if launch 0 had made them."""
    def forget(self, address: int, size: int, /) -> None: ...
    def knows_all(self, address: int, size: int, /) -> bool: ...
    def within(self, ranges: list[tuple[int, int]], /) -> bytes: ...

class FirstUseRecorder(Observer):
    def __init__(
        self, table: FirstUses, other: Observer | None, launch: int, sms: tuple[int, int], /
    ) -> None: ...

class Recency:
    room: int
    def __init__(self, most_lines: int, /) -> None: ...
    def cover(self, runs: bytes, /) -> int: ...
    def fill(self, first_line: int, end_line: int, /) -> None: ...
    def add_earlier(self, runs: bytes, /) -> bytes: ...

class Performer:
    """native/performer.hpp describes the arguments."""

    def __init__(
        self,
        name: str,
        hook: int,
        is_warp_wide: bool,
        state: Sequence[int],
        parts: Sequence[tuple[int, int, int, int, int, bool]],
        words: Sequence[int],
        counters: Sequence[int],
        first_tally: int,
        /,
    ) -> None: ...
    def repeat_failure(self) -> bool: ...
    @property
    def address(self) -> int: ...

class CompiledKernel:
    entry: int
    segments: int
    segment_words: int
    shared_bytes: int
    local_bytes: int
    stack_bytes: int
    frame_bytes: int
    runs_whole_blocks: bool
    blocks_can_wait: bool
    parallel: bool
    defers_atomics: bool
    symbols: list[int]
    def __init__(self, like: CompiledKernel = ..., /) -> None: ...

class NativeRun:
    stuck: bool
    blocks_done: int
    segment_counts: list[int]
    elapsed_ps: int
    fault_kind: int
    fault_message: bytes
    def __init__(
        self,
        device: Device,
        kernel: CompiledKernel,
        grid: tuple[int, int, int],
        block: tuple[int, int, int],
        parameters: bytes,
        dynamic_shared_bytes: int,
        workspace: int,
        time_ps: int,
        /,
    ) -> None: ...
    def observe(self, observer: Observer, /) -> None: ...
    def resume(self) -> int: ...
    def describe_wait(self) -> str: ...

class TracedRun(NativeRun):
    source: object
    def hand_over(self, counted_entry: int, /) -> None: ...
