"""Each loaded module has constant memory of its own, which is filled from the GPU's copy of the simulated."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING

from archsim.execute.gpu.ranges import Ranges

if TYPE_CHECKING:
    from collections.abc import Sequence

    from archsim.execute.gpu.driver import Driver
    from archsim.execute.gpu.kernels import Code
    from archsim.execute.gpu.memory import MirroredMemory


class Constants:
    def __init__(self, driver: Driver, memory: MirroredMemory) -> None:
        self._driver, self._memory = driver, memory
        self._users: weakref.WeakSet[Code] = weakref.WeakSet()
        self._places = Ranges()

    def update(self, code: Code, arguments: Sequence[int]) -> None:
        """Comes before each launch, once the GPU's memory is up to date."""
        rewritten = self._memory.rewritten
        if changed := Ranges(part for span in rewritten.take() for part in self._places.within(*span)):
            for user in self._users:
                user.stale.update(c for c in user.constants if changed.within(c.address, c.address + c.size))
        while code.stale:
            address, size, on_gpu = code.stale.pop()
            self._driver.copy(on_gpu, address, size)
            self._users.add(code)
            self._places.add(address, address + size)
        # A kernel can write a constant through its address.
        for word in arguments if self._places else ():
            if self._places.within(word, word + 1) and (whole := self._memory.find(word)):
                rewritten.add(whole.address, whole.end)
