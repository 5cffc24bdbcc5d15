import sys

import cupy as cp
import cupy.cublas
import numpy as np
from numpy.testing import assert_allclose

random = np.random.default_rng(0)
a, b = random.standard_normal((2, 3, 20, 20))
x, y = cp.asarray(a), cp.asarray(b)
assert_allclose(
    (cp.exp(x[:, ::2]) + y[:, 1::2]).sum(axis=1).get(), (np.exp(a[:, ::2]) + b[:, 1::2]).sum(axis=1)
)
assert_allclose(x[x > 1].get(), a[a > 1])
assert_allclose(x.cumsum().get(), a.cumsum())

for dtype in ("float32", "complex128"):
    p, q = x.astype(dtype), y.astype(dtype)
    assert_allclose((p[0] @ q[0].T).get(), a[0] @ b[0].T, atol=1e-4)
    assert_allclose((p @ q).get(), a @ b, atol=1e-4)
    assert_allclose((p @ q[None, :1]).get(), a @ b[None, :1], atol=1e-4)
assert_allclose(cp.cublas.nrm2(x.ravel()).get(), np.linalg.norm(a.ravel()))

cp.random.seed(1)
drawn = cp.random.normal(3, 2, 10_000).get()
assert_allclose((drawn.mean(), drawn.std()), (3, 2), atol=0.1)

source = 'extern "C" __global__ void square(double* x) { x[threadIdx.x] *= x[threadIdx.x]; }'
with cp.cuda.Stream() as stream:
    cp.RawKernel(source, "square")((1,), (20,), (x,))
    stream.synchronize()
assert_allclose(x[0, 0].get(), a[0, 0] ** 2)
print("checked", flush=True)
if sys.argv[1:]:
    cp.linalg.cholesky(y[0])
