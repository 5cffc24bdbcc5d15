"""Calls archsim for each line of JSON on stdin, and answers with one."""

import contextlib
import ctypes
import json
import os
import sys
import traceback
from unittest import mock

import archsim
from archsim.execute.gpu.driver import Driver, DriverError
from archsim.execute.gpu.ranges import Ranges
from archsim.session import back_end
from archsim.toolchain.ptxas import objection

requests, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)
reserve = Driver.reserve
POISONED_BYTES = 256 << 10


class StrictDriver(Driver):
    """Holds the stand-in to what cuda.h says, where it is more forgiving than a real driver."""

    def __init__(self, ordinal):
        self.mapped, self.mappings = Ranges(), set()
        super().__init__(ordinal)

    def load(self, ptx):
        error = objection(ptx, ptx.partition(".entry")[2].partition("(")[0].strip(), self.architecture)
        if "requires .target" in error:
            raise DriverError("moduleLoadData", 218, "CUDA_ERROR_INVALID_PTX")
        assert not error, f"{error}\n{ptx}"
        return super().load(ptx)

    def map(self, address, size):
        assert not self.mapped.within(address, address + size)
        super().map(address, size)
        self.mapped.add(address, address + size)
        self.mappings.add((address, size))
        self.set_bytes(address, 0xA5, min(size, POISONED_BYTES))

    def unmap(self, address, size):
        self.mappings.remove((address, size))
        self.set_bytes(address, 0x5A, min(size, POISONED_BYTES))
        self.mapped.remove(address, address + size)
        super().unmap(address, size)

    def set_bytes(self, address, value, size):
        assert not self.mapped.gaps(address, address + size)
        super().set_bytes(address, value, size)

    def upload(self, address, source, size):
        assert not self.mapped.gaps(address, address + size)
        super().upload(address, source, size)

    def download(self, destination, address, size):
        assert not self.mapped.gaps(address, address + size)
        super().download(destination, address, size)


def answer(function, arguments, options, ignore_hints=False):
    ignoring = mock.patch.object(Driver, "reserve", lambda self, address, size: reserve(self, 0, size))
    try:
        with ignoring if ignore_hints else contextlib.nullcontext():
            result = getattr(archsim, function)(*arguments, capture_output=True, **options)
    except archsim.ArchsimError as error:
        return {"refusal": str(error)}
    except Exception:
        return {"crash": traceback.format_exc()}
    if function == "profile":
        return {"measured": result.measured, "summary": result.summary(), "samples": list(result.samples)}
    told = {name: getattr(result, name) for name in ("exit_status", "stdout", "stderr", "stats", "kernels")}
    return told | {"summary": result.summary(), "kernels": list(result.kernels)}


if "stand-in" in sys.argv:
    back_end.Driver = StrictDriver
    # Once CuPy has been taken over, the outer archsim need not mind that this one loads cuRAND for the host.
    Driver(0).close()
    ctypes.c_bool.in_dll(ctypes.CDLL(None), "archsim_loads_unused").value = True
for line in requests:
    print(json.dumps(answer(**json.loads(line))), file=answers, flush=True)
