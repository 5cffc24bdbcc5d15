"""A real GPU, opened for one run."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from archsim.execute.gpu.driver import Driver, DriverError, Unusable
from archsim.execute.gpu.mapping import COUNTERS, Mapping
from archsim.execute.gpu.queue import Queue
from archsim.execute.gpu.transfers import Transfers

if TYPE_CHECKING:
    from collections.abc import Callable


class RealGpu:
    def __init__(self, driver: Driver, heartbeat: Callable[[], None]) -> None:
        """Takes the driver over. Raises `Unusable`."""
        self.driver = driver
        try:
            with contextlib.ExitStack() as undo:
                undo.callback(driver.close)
                self.mapping = Mapping(driver)
                undo.callback(self.mapping.close)
                self.queue = Queue(driver, COUNTERS, heartbeat)
                self._undo = undo.pop_all()
        except DriverError as error:
            raise Unusable(f"{driver.name} cannot be set up ({error.text})") from None
        self.transfers = Transfers(driver, self.queue)

    def close(self) -> None:
        """A kernel that is still running cannot be stopped. What it holds is freed when the process ends."""
        if self.queue.running and not self.driver.lost:
            self.driver.abandon()
            return
        with contextlib.suppress(DriverError):
            self.driver.synchronise()
        self._undo.close()
