import sys

import numpy as np
from cuda.bindings import runtime


def checked(status, *results):
    assert status == runtime.cudaError_t.cudaSuccess, status
    return results[0] if results else None


given, got = np.arange(100, dtype=np.uint8), np.zeros(100, np.uint8)
address = checked(*runtime.cudaMalloc(100))
checked(*runtime.cudaMemcpy(address, given, 100, runtime.cudaMemcpyKind.cudaMemcpyHostToDevice))
checked(*runtime.cudaMemset(address, 7, 50))
checked(*runtime.cudaMemcpy(got, address, 100, runtime.cudaMemcpyKind.cudaMemcpyDeviceToHost))
assert list(got) == [7] * 50 + list(range(50, 100))
default, legacy = (checked(*runtime.cudaStreamGetId(each)) for each in (0, runtime.cudaStreamLegacy))
print(checked(*runtime.cudaGetDeviceProperties(0)).multiProcessorCount, default == legacy, flush=True)
if sys.argv[1:]:
    runtime.cudaDeviceGetExecutionCtx(0)
