"""Whether a launch that waits or signals can go to the real GPU. Each check raises `Obstacle`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from archsim.config.occupancy import blocks_per_sm
from archsim.execute.gpu.kernels import Obstacle
from archsim.runtime.memory import Kind

if TYPE_CHECKING:
    from collections.abc import Sequence

    from archsim.config.gpu import Gpu
    from archsim.execute.gpu.driver import Driver, Function
    from archsim.execute.gpu.kernels import GpuKernel
    from archsim.execute.gpu.memory import MirroredMemory
    from archsim.runtime.commands import Launch

_LEGACY_STREAM = 0


def check_alone(launch: Launch, kernel: GpuKernel, arguments: Sequence[int], memory: MirroredMemory) -> None:
    """The GPU runs one launch at a time, on a copy of memory, so nothing outside can answer it."""
    kinds = {each.kind for each in map(memory.find, arguments) if each}
    pinned = Kind.PINNED in kinds or (kernel.loads_pointers and memory.has_pinned_in_reach)
    managed = Kind.MANAGED in kinds or kernel.has_managed_variables
    managed |= kernel.loads_pointers and memory.used_bytes(Kind.MANAGED) > 0
    if pinned or (managed and kernel.has_system_scope):
        raise Obstacle("may exchange signals with the host")
    is_lone = math.prod(launch.grid) == 1
    if kernel.waits and not launch.cooperative and (launch.stream != _LEGACY_STREAM or is_lone):
        raise Obstacle("may wait for another stream")


def check_resident(launch: Launch, function: Function, driver: Driver, simulated: Gpu) -> None:
    """Blocks that are all resident on the simulated GPU may wait for each other."""
    if launch.cooperative and not driver.is_cooperative:
        raise Obstacle("is cooperative, which the real GPU does not support")
    blocks, threads = math.prod(launch.grid), math.prod(launch.block)
    shared_bytes = launch.kernel.static_shared_bytes + launch.dynamic_shared_bytes
    # Only ptxas knows how many registers it has there, so they are taken to be no limit.
    may_wait = launch.cooperative or blocks <= simulated.sm.count * blocks_per_sm(
        simulated, threads, 1, shared_bytes
    )
    if may_wait and blocks > driver.resident_blocks(function, threads, launch.dynamic_shared_bytes):
        raise Obstacle("has more blocks that may wait for each other than the real GPU holds")
