"""The emulator on kernels from nvcc: its `wmma` API, its mathematical library, and its warp and atomic functions."""

import ml_dtypes
import numpy as np
import pytest
from scipy import special

from ptx_tools import Unwritten, compile_to_ptx, run_ptx

SOURCE = r"""
#include <cuda_bf16.h>
#include <mma.h>
using namespace nvcuda::wmma;
#define KERNEL extern "C" __global__ void

// C += A B, with a warp for each tile of C. B is stored by columns.
template <int M, int N, int K, class Element, class Stored, class Sum>
__device__ void multiply(const Stored *a, const Stored *b, Sum *c, int n, int k) {
  int warp = threadIdx.x / 32, row = blockIdx.x * M, column = warp * N;
  fragment<matrix_a, M, N, K, Element, row_major> left;
  fragment<matrix_b, M, N, K, Element, col_major> right;
  fragment<accumulator, M, N, K, Sum> sum;
  load_matrix_sync(sum, c + row * n + column, n, mem_row_major);
  for (int i = 0; i < k; i += K) {
    load_matrix_sync(left, a + row * k + i, k);
    load_matrix_sync(right, b + column * k + i, k);
    mma_sync(sum, left, right, sum);
  }
  store_matrix_sync(c + row * n + column, sum, n, mem_row_major);
}
#define PRODUCT(name, M, N, K, Element, Stored, Sum) \
  KERNEL name(Stored *a, Stored *b, Sum *c, int n, int k) { multiply<M, N, K, Element>(a, b, c, n, k); }
PRODUCT(f16, 16, 16, 16, half, half, float)
PRODUCT(f16_sums, 32, 8, 16, half, half, half)
PRODUCT(bf16, 8, 32, 16, __nv_bfloat16, __nv_bfloat16, float)
PRODUCT(tf32, 16, 16, 8, precision::tf32, float, float)
PRODUCT(s8, 16, 16, 16, signed char, signed char, int)
PRODUCT(u8, 32, 8, 16, unsigned char, unsigned char, int)

KERNEL functions(const float *in, float *out) {
  float x = in[threadIdx.x];
  float results[] = {expf(x), logf(x), sinf(x * 1e6f), tanhf(x), erff(x), powf(x, 1.7f), atanf(x), rsqrtf(x), cbrtf(x),
                     fmodf(x, 0.375f), roundf(x), __saturatef(x), (float)exp((double)x), (float)log1p((double)x)};
  for (float result : results) out[threadIdx.x] = result, out += blockDim.x;
}

// For each operation: toward zero, down and up.
#define DIRECTED(function, ...) function##_rz(__VA_ARGS__), function##_rd(__VA_ARGS__), function##_ru(__VA_ARGS__)
KERNEL directed(const float *in, const long long *integers, float *out) {
  float x = in[threadIdx.x], y = in[threadIdx.x ^ 1];
  float results[] = {DIRECTED(__fadd, x, y), DIRECTED(__fmul, x, y), DIRECTED(__fdiv, x, y), DIRECTED(__fmaf, x, y, x),
                     DIRECTED(__ll2float, integers[threadIdx.x]), DIRECTED(__double2float, x / 3.0),
                     DIRECTED(__float2half, x), DIRECTED(__float2bfloat16, x)};
  for (float result : results) out[threadIdx.x] = result, out += blockDim.x;
}

KERNEL running_sums(const int *in, int *out) {
  __shared__ int totals[32];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32, sum = in[threadIdx.x];
  for (int distance = 1; distance < 32; distance *= 2) {
    int other = __shfl_up_sync(~0u, sum, distance);
    if (lane >= distance) sum += other;
  }
  if (lane == 31) totals[warp] = sum;
  __syncthreads();
  for (int i = 0; i < warp; i++) sum += totals[i];
  out[threadIdx.x] = sum;
}

KERNEL exchange(const int *in, int *out) {
  int x = in[threadIdx.x];
  int results[] = {__shfl_down_sync(~0u, x, 3, 8), __shfl_up_sync(~0u, x, 2, 16), __shfl_sync(~0u, x, 5, 4),
                   (int)__ballot_sync(~0u, x > 0), __any_sync(~0u, x > 0), __all_sync(~0u, x > 0),
                   __dp4a(x, 0x01FF02FE, 7), (int)__byte_perm(x, 0x44332211, 0x7150)};
  for (int result : results) out[threadIdx.x] = result, out += 32;
}

KERNEL histogram(const unsigned char *in, int *counts, float *total, int *largest) {
  __shared__ int bins[16];
  if (threadIdx.x < 16) bins[threadIdx.x] = 0;
  __syncthreads();
  int value = in[blockIdx.x * blockDim.x + threadIdx.x];
  atomicAdd(&bins[value / 16], 1);
  atomicAdd(total, (float)value);
  for (int seen = *largest, old; seen < value && (old = atomicCAS(largest, seen, value)) != seen;) seen = old;
  __syncthreads();
  if (threadIdx.x < 16) atomicAdd(&counts[threadIdx.x], bins[threadIdx.x]);
}

KERNEL transpose(const float *in, float *out, int pitch) {
  extern __shared__ float tile[];
  int row = threadIdx.x / 32, column = threadIdx.x % 32;
  tile[row * pitch + column] = in[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = tile[column * pitch + row];
}
"""


@pytest.fixture(scope="module")
def ptx():
    return compile_to_ptx("nvcc", ["-x", "cu", "-ptx", "-arch=sm_90"], SOURCE)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("kernel", "tile", "dtype", "sum_dtype", "bounds"),
    [
        ("f16", (16, 16), np.float16, np.float32, (-99, 99)),
        ("f16_sums", (32, 8), np.float16, np.float16, (-4, 4)),
        ("bf16", (8, 32), ml_dtypes.bfloat16, np.float32, (-99, 99)),
        ("tf32", (16, 16), np.float32, np.float32, (-99, 99)),
        ("s8", (16, 16), np.int8, np.int32, (-128, 128)),
        ("u8", (32, 8), np.uint8, np.int32, (0, 256)),
    ],
)
def test_wmma(ptx, random, kernel, tile, dtype, sum_dtype, bounds):
    m, n, k = 32, 64, 48
    a, b, c = (random.integers(*bounds, shape) for shape in [(m, k), (n, k), (m, n)])
    arguments = a.astype(dtype), b.astype(dtype), c.astype(sum_dtype), n, k
    (_, _, found), _ = run_ptx(ptx, *arguments, kernel=kernel, blocks=m // tile[0], threads=n // tile[1] * 32)
    np.testing.assert_array_equal(found, c + a @ b.T)


def test_mathematical_functions(ptx, random):
    narrow = random.uniform(0.01, 6, 256).astype(np.float32)
    (_, found), _ = run_ptx(ptx, narrow, Unwritten((14, 256), np.float32), kernel="functions", threads=256)
    x, angle = narrow.astype(np.float64), (narrow * np.float32(1e6)).astype(np.float64)
    expected = [np.exp(x), np.log(x), np.sin(angle), np.tanh(x), special.erf(x), x ** np.float32(1.7), np.arctan(x)]
    expected += [x**-0.5, np.cbrt(x), x % 0.375, np.floor(x + 0.5), np.minimum(x, 1), np.exp(x), np.log1p(x)]
    np.testing.assert_allclose(found, expected, rtol=3e-7)


def test_directed_rounding(ptx, random):
    narrow = (random.normal(0, 1, 256) * 10.0 ** random.integers(-1, 2, 256)).astype(np.float32)
    integers = random.integers(-(2**52), 2**52, 256)
    (_, _, found), _ = run_ptx(
        ptx, narrow, integers, Unwritten((8, 3, 256), np.float32), kernel="directed", threads=256
    )
    x = narrow.astype(np.float64)
    y = x[np.arange(256) ^ 1]
    exact = np.array([x + y, x * y, x / y, x * y + x, integers, x / 3, x, x])
    precision, lowest = np.array([[24] * 6 + [11, 8], [-149] * 6 + [-24, -133]])[..., None]
    step = 2.0 ** np.maximum(np.frexp(exact)[1] - precision, lowest)
    np.testing.assert_array_equal(found, np.stack([to(exact / step) * step for to in (np.trunc, np.floor, np.ceil)], 1))


def test_running_sums_by_shuffles(ptx, random):
    x = random.integers(-99, 99, 160, np.int32)
    (_, found), _ = run_ptx(ptx, x, Unwritten(160, np.int32), kernel="running_sums", threads=160)
    np.testing.assert_array_equal(found, x.cumsum())


def test_shuffles_within_segments_votes_and_bytes(ptx, random):
    x, lane = random.integers(-(2**31), 2**31, 32, np.int32), np.arange(32)
    (_, found), _ = run_ptx(ptx, x, Unwritten((8, 32), np.int32), kernel="exchange")
    expected = [
        x[np.where(lane % 8 < 5, lane + 3, lane)],
        x[np.where(lane % 16 >= 2, lane - 2, lane)],
        x[lane // 4 * 4 + 1],
    ]
    expected += [np.packbits(x > 0, bitorder="little").view(np.int32), 1, 0]
    expected += [x.view(np.int8).reshape(32, 4) @ [-2, 2, -1, 1] + 7, x & 0xFF | (x & 0xFF00) << 8 | 0x44002200]
    np.testing.assert_array_equal(found, np.broadcast_arrays(*expected))


def test_atomic_operations_do_not_race(ptx, random):
    x = random.integers(0, 250, 300, np.uint8)
    zeros = np.zeros(16, np.int32), np.zeros(1, np.float32), np.zeros(1, np.int32)
    (_, counts, total, largest), _ = run_ptx(ptx, x, *zeros, kernel="histogram", blocks=3, threads=100)
    assert (list(counts), total[0], largest[0]) == (list(np.bincount(x // 16)), x.sum(), x.max())


@pytest.mark.parametrize(("pitch", "conflicts"), [(32, 31 * 32), (33, 0), (34, 32)])
def test_padding_removes_the_conflicts_of_a_transpose(ptx, random, pitch, conflicts):
    x = random.random((32, 32), np.float32)
    options = {"kernel": "transpose", "threads": 1024, "shared_bytes": 128 * pitch}
    (_, found), counters = run_ptx(ptx, x, Unwritten(x.shape, x.dtype), pitch, **options)
    np.testing.assert_array_equal(found, x.T)
    assert (counters["bank_conflicts"], counters["global_transactions"]) == (conflicts, 2 * x.nbytes // 32)
