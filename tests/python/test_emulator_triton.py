"""The emulator on kernels from Triton, which are known to be right on a GPU: they check its reading of the manual."""

import ml_dtypes
import numpy as np
import pytest

from ptx_tools import StoppedError, Unwritten, run_ptx

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")

TILE = 64


@triton.jit
def matmul(a, b, c, m, n, k, tile: tl.constexpr, depth: tl.constexpr, b_is_transposed: tl.constexpr):
    rows = tl.program_id(0) // tl.cdiv(n, tile) * tile + tl.arange(0, tile)[:, None]
    columns = tl.program_id(0) % tl.cdiv(n, tile) * tile + tl.arange(0, tile)[None, :]
    total = tl.zeros((tile, tile), c.dtype.element_ty)
    for start in range(0, k, depth):
        across, down = start + tl.arange(0, depth)[None, :], start + tl.arange(0, depth)[:, None]
        left = tl.load(a + rows * k + across, (rows < m) & (across < k), 0)
        right = tl.load(
            b + (columns * k + down if b_is_transposed else down * n + columns), (down < k) & (columns < n), 0
        )
        total = tl.dot(left, right, total, out_dtype=c.dtype.element_ty)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


@triton.jit
def softmax(x, y, n, width: tl.constexpr):
    columns = tl.arange(0, width)
    row = tl.load(x + tl.program_id(0) * n + columns, columns < n, -float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(y + tl.program_id(0) * n + columns, powers / tl.sum(powers), columns < n)


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "triton"))
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", "1")


def compile_kernel(function, types, constants, multiples_of_16):
    signature = dict(zip(function.arg_names, [*types, *["constexpr"] * len(constants)], strict=True))
    hints = {(index,): [["tt.divisibility", 16]] for index in multiples_of_16}
    source = triton.compiler.ASTSource(function, signature, constants, hints)
    target = triton.backends.compiler.GPUTarget("cuda", 80, 32)
    return triton.compile(source, target=target, options={"num_warps": 4, "num_stages": 3})


def launch(compiled, arguments, blocks, edit=lambda ptx: ptx):
    """Triton adds parameters for scratch memory, which these kernels do not use."""
    ptx = edit(compiled.asm["ptx"])
    padding = [0] * (ptx.count(".param .") - len(arguments))
    options = {"kernel": compiled.name, "blocks": blocks, "threads": 128, "shared_bytes": compiled.metadata.shared}
    return run_ptx(ptx, *arguments, *padding, **options)


def multiply(name, dtype, sum_name, sum_dtype, b_is_transposed, **options):
    """Small integers, so that every sum is exact."""
    m, n, k = 75, 80, 208
    random = np.random.default_rng(0)
    high = 128 if dtype == np.int8 else 3
    a, b = (random.integers(-high, high, shape) for shape in [(m, k), (k, n)])
    constants = {"tile": TILE, "depth": 64 // np.dtype(dtype).itemsize, "b_is_transposed": b_is_transposed}
    types = [f"*{name}", f"*{name}", f"*{sum_name}", "i32", "i32", "i32"]
    compiled = compile_kernel(matmul, types, constants, [0, 1, 2, 4, 5])
    inputs = [a.astype(dtype), (b.T if b_is_transposed else b).astype(dtype)]
    (_, _, c), counters = launch(compiled, [*inputs, Unwritten((m, n), sum_dtype), m, n, k], 4, **options)
    np.testing.assert_array_equal(c, a @ b)
    return compiled.asm["ptx"], counters


@pytest.mark.parametrize(
    ("types", "b_is_transposed", "instruction"),
    [
        (("fp16", np.float16, "fp32", np.float32), False, "m16n8k16.row.col.f32.f16.f16.f32"),
        (("fp16", np.float16, "fp16", np.float16), True, "m16n8k16.row.col.f16.f16.f16.f16"),
        (("bf16", ml_dtypes.bfloat16, "fp32", np.float32), False, "m16n8k16.row.col.f32.bf16.bf16.f32"),
        (("fp32", np.float32, "fp32", np.float32), True, "m16n8k8.row.col.f32.tf32.tf32.f32"),
        (("i8", np.int8, "i32", np.int32), True, "m16n8k32.row.col.satfinite.s32.s8.s8.s32"),
    ],
)
def test_a_pipelined_matmul_is_right_and_its_loop_has_no_conflict(types, b_is_transposed, instruction):
    ptx, counters = multiply(*types, b_is_transposed)
    assert all(word in ptx for word in [instruction, "ldmatrix", "cp.async.cg", "cp.async.wait_group"])
    assert counters["shared_accesses"] > 0
    assert counters["loop_bank_conflicts"] == 0


@pytest.mark.parametrize("removed", ["cp.async.wait_group", "bar.sync"])
def test_a_pipeline_without_its_synchronisation_is_stopped(removed):
    with pytest.raises(StoppedError, match="race"):
        multiply("fp16", np.float16, "fp32", np.float32, False, edit=lambda ptx: ptx.replace(removed, "//"))


def test_softmax():
    x = np.random.default_rng(0).normal(0, 3, (3, 777)).astype(np.float32)
    compiled = compile_kernel(softmax, ["*fp32", "*fp32", "i32"], {"width": 1024}, [0, 1])
    (_, y), _ = launch(compiled, [x, Unwritten(x.shape, np.float32), 777], 3)
    powers = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(y, powers / powers.sum(1, keepdims=True), rtol=1e-5)
