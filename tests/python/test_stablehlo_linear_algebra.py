"""Factorisations, solvers, Fourier transforms and random numbers, against JAX and NumPy."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax

import tegula

PRECISIONS = [np.float32, np.float64, np.complex64, np.complex128]


@pytest.fixture(autouse=True)
def wide_types():
    with jax.enable_x64():
        yield


def normal(shape, dtype, seed=0):
    parts = np.random.default_rng(seed).normal(size=(2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def run(text, *arrays):
    """The results of each target."""
    for target in ("reference", "cpu"):
        session = tegula.InferenceSession(text.encode(), target=target)
        yield session.run(None, {port.name: array for port, array in zip(session.get_inputs(), arrays, strict=True)})


def expect_close(found, expected, units):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "iu":
        np.testing.assert_array_equal(found, expected)
    else:
        scale = np.abs(np.nan_to_num(expected)).max(initial=0)
        np.testing.assert_allclose(found, expected, rtol=0, atol=units * np.finfo(expected.dtype).eps * scale)


def expect_as_jax(function, *arrays, shapes=None, units=100, oracle=None):
    specs = export.symbolic_args_specs(arrays, shapes) if shapes else arrays
    expected = jax.tree.leaves((oracle or jax.jit(function))(*arrays))
    for results in run(export.export(jax.jit(function))(*specs).mlir_module(), *arrays):
        for found, wanted in zip(results, expected, strict=True):
            expect_close(found, np.asarray(wanted), units)


def one_op(op, operands, result):
    arguments = ", ".join(f"%{i}: tensor<{operand}>" for i, operand in enumerate(operands))
    types = ", ".join(f"tensor<{operand}>" for operand in operands)
    return f"""func.func @main({arguments}) -> tensor<{result}> {{
      %r = {op} : ({types}) -> tensor<{result}>
      return %r : tensor<{result}>
    }}"""


@pytest.mark.parametrize("dtype", PRECISIONS)
def test_jax_linear_algebra_runs_on_a_symbolic_batch(dtype):
    def function(a, b):
        factor = jnp.linalg.cholesky(a @ a.mT.conj())
        return factor, jnp.linalg.solve(a, b), jnp.linalg.inv(a), jnp.linalg.det(a), jnp.linalg.qr(a)

    a = normal((3, 5, 5), dtype) + 4 * np.eye(5, dtype=dtype)[::-1]
    expect_as_jax(function, a, normal((3, 5, 2), dtype, 1), shapes=("b, ...", "b, ..."))


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((37, 20), np.float32), ((2, 3, 4, 7), np.complex64), ((1, 1), np.complex128), ((0, 3, 3), np.float64)],
)
def test_rectangular_matrices_factor_as_in_lapack(shape, dtype):
    expect_as_jax(lambda a: (lax.linalg.lu(a), jnp.linalg.qr(a, "complete")), normal(shape, dtype))


def test_the_size_of_a_matrix_may_be_symbolic():
    a = normal((19, 19), np.float32)
    expect_as_jax(lambda a: (jnp.linalg.cholesky(a @ a.T + 1), lax.linalg.lu(a), jnp.linalg.qr(a)), a, shapes=("n, n",))


def test_degenerate_matrices_factor_as_in_lapack():
    a = np.stack([np.zeros((3, 3)), np.eye(3), -np.eye(3), [[0, 1, 2], [0, 3, 4], [0, 5, 7]]]).astype(np.float32)
    a = np.concatenate([a, normal((1, 3, 3), np.float32) * np.float32(1e30)])
    for results in run(export.export(jax.jit(jnp.linalg.qr))(a).mlir_module(), a):
        expect_close(results[0], np.asarray(jnp.linalg.qr(a).Q), 10)
    expect_as_jax(lambda a: (jnp.linalg.cholesky(a), lax.linalg.lu(a)), a[:-1])


def test_lapack_reports_where_a_matrix_is_singular_or_indefinite():
    def call(name, *extra):
        results = [jax.ShapeDtypeStruct(shape, dtype) for shape, dtype in [((3, 3), np.float32), *extra]]
        layouts = {"input_layouts": [(1, 0)], "output_layouts": [(1, 0), *[None] * len(extra)]}
        return jax.ffi.ffi_call(f"lapack_s{name}_ffi", results, **layouts)

    def function(a):
        info = ((), np.int32)
        return call("potrf", info)(a, uplo=np.uint8(ord("U")))[1], call("getrf", ((3,), np.int32), info)(a)[2]

    a = np.array([[1, 2, 3], [2, 1, 3], [4, 2, 6]], np.float32)
    expect_as_jax(function, a, oracle=lambda _: [np.int32(2), np.int32(3)])


def test_every_form_of_triangular_system_is_solved():
    def function(a, b):
        names = ("left_side", "lower", "transpose_a", "conjugate_a", "unit_diagonal")
        forms = list(itertools.product([False, True], repeat=4))
        forms = [dict(zip(names, (*form, i % 3 == 0), strict=True)) for i, form in enumerate(forms)]
        return [lax.linalg.triangular_solve(a, b if form["left_side"] else b.mT, **form) for form in forms]

    a = normal((2, 4, 4), np.complex64) + 4 * np.eye(4, dtype=np.complex64)
    expect_as_jax(function, a, normal((2, 4, 3), np.complex64, 1))


@pytest.mark.parametrize("lower", [False, True])
def test_the_ops_of_stablehlo_read_one_triangle(lower):
    triangle = np.tril if lower else np.triu
    factor = triangle(normal((4, 4), np.complex64), -1 if lower else 1) + 3 * np.eye(4, dtype=np.complex64)
    product = factor @ factor.T.conj() if lower else factor.T.conj() @ factor
    ignored = np.where(triangle(np.ones((4, 4))), np.float32(0), np.float32(np.nan))
    matrix, flag = "4x4xcomplex<f32>", f"lower = {str(lower).lower()}"
    cholesky = one_op(f'"stablehlo.cholesky"(%0) {{{flag}}}', [matrix], matrix)
    for [found] in run(cholesky, product + ignored):
        expect_close(found, factor, 10)
    for [found] in run(cholesky, -product):
        assert np.isnan(found).all()
    options = f"{flag}, left_side = true, unit_diagonal = false, transpose_a = #stablehlo<transpose ADJOINT>"
    solve = one_op(f'"stablehlo.triangular_solve"(%0, %1) {{{options}}}', [matrix, matrix], matrix)
    for [found] in run(solve, factor + ignored, product):
        expect_close(factor.T.conj() @ found, product, 10)


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
def test_narrow_floats_are_factored_in_f32(dtype):
    def function(a):
        results = [jax.ShapeDtypeStruct(*result) for result in [((2, 2), dtype), ((2,), np.int32), ((), np.int32)]]
        lu = jax.ffi.ffi_call("lapack_sgetrf_ffi", results, input_layouts=[(1, 0)], output_layouts=[(1, 0), None, None])
        return lu(a)[::2]

    matrix = f"2x2x{'f16' if dtype == np.float16 else 'bf16'}"
    cholesky = one_op('"stablehlo.cholesky"(%0) {lower = true}', [matrix], matrix)
    for [found] in run(cholesky, np.array([[4, 2], [2, 10]], dtype)):
        assert found.tolist() == [[2, 0], [1, 3]]
    singular = np.array([[4, 2], [2, 1]], dtype)
    for factors, failure in run(export.export(jax.jit(function))(singular).mlir_module(), singular):
        assert (factors.tolist(), failure) == ([[4, 2], [0.5, 0]], 2)


# One stage, several, a prime radix, and lengths that need Bluestein's convolution.
@pytest.mark.parametrize(
    ("lengths", "dtype"),
    [
        ((1,), np.float32),
        ((1024,), np.float32),
        ((3 * 17,), np.float64),
        ((131,), np.float64),
        ((2 * 139, 2), np.float32),
        ((5, 18, 7), np.float32),
    ],
)
def test_fourier_transforms_match_numpy(lengths, dtype):
    axes = range(-len(lengths), 0)

    def transforms(fft, z):
        half = z[..., : lengths[-1] // 2 + 1]
        return (
            fft.fftn(z, axes=axes),
            fft.ifftn(z, axes=axes),
            fft.rfftn(z.real, axes=axes),
            fft.irfftn(half, lengths, axes),
        )

    z = normal((2, *lengths), np.result_type(dtype, np.complex64))
    expect_as_jax(
        lambda z: transforms(jnp.fft, z), z, shapes=("b, ...",), units=10, oracle=lambda z: transforms(np.fft, z)
    )


@pytest.mark.parametrize("algorithm", list(lax.RandomAlgorithm))
def test_random_bits_are_those_of_xla(algorithm):
    cases = [((), np.uint32), ((3, 4, 2), np.uint32), ((3, 5, 5), np.uint8), ((7,), np.uint16), ((3, 3), np.uint64)]

    def function(state):
        return [lax.rng_bit_generator(state, shape, dtype, algorithm) for shape, dtype in cases]

    expect_as_jax(function, np.array([0x0123456789ABCDEF, 2**64 - 2], np.uint64))


@pytest.mark.parametrize("batch", [2, 3, 7])
def test_random_bits_fill_a_symbolic_shape(batch):
    def function(state, x):
        return x + lax.rng_bit_generator(state, x.shape, algorithm=lax.RandomAlgorithm.RNG_THREE_FRY)[1]

    expect_as_jax(function, np.array([5, 6], np.uint64), np.zeros((batch, 5), np.uint32), shapes=(None, "b, _"))


def test_rng_gives_fresh_uniform_numbers_at_each_op_and_step():
    def function(low, high):
        def draw(*_):
            return None, (lax.rng_uniform(low, high, (2000,)), lax.rng_uniform(low, high, (2000,)))

        return *lax.scan(draw, None, length=2)[1], lax.rng_uniform(np.int32(-2), high.astype(np.int32), (2000,))

    bounds = np.float32(1), np.float32(3)
    first, second = run(export.export(jax.jit(function))(*bounds).mlir_module(), *map(np.asarray, bounds))
    np.testing.assert_equal(first, second)
    draws = np.concatenate(first[:2])
    assert ((draws >= 1) & (draws < 3)).all()
    np.testing.assert_allclose(draws.mean(axis=1), 2, atol=0.05)
    np.testing.assert_allclose(np.corrcoef(draws), np.eye(4), atol=0.1)
    np.testing.assert_allclose(np.bincount(first[2] + 2), [400] * 5, atol=80)


def test_rng_gives_normal_numbers():
    text = """func.func @main(%mean: tensor<f32>, %deviation: tensor<f32>) -> tensor<10000xf32> {
      %shape = stablehlo.constant dense<10000> : tensor<1xi64>
      %0 = stablehlo.rng %mean, %deviation, %shape, distribution = NORMAL
          : (tensor<f32>, tensor<f32>, tensor<1xi64>) -> tensor<10000xf32>
      return %0 : tensor<10000xf32>
    }"""
    for [found] in run(text, 5.0, 2.0):
        np.testing.assert_allclose(
            np.quantile(found, [0.0228, 0.1587, 0.5, 0.8413, 0.9772]), [1, 3, 5, 7, 9], atol=0.15
        )


FFT = '"stablehlo.fft"(%0) {{fft_type = #stablehlo<fft_type {}>, fft_length = array<i64: {}>}}'


@pytest.mark.parametrize(
    ("op", "operands", "message"),
    [
        ('"stablehlo.cholesky"(%0)', ["2x3xf32"], "expected square matrices"),
        ('"stablehlo.cholesky"(%0)', ["2xf32"], "expected 2 dimensions or more"),
        ('"stablehlo.cholesky"(%0)', ["2x2xi32"], "expected floats or complex numbers"),
        ('"stablehlo.triangular_solve"(%0, %1)', ["2x2xf32", "2x3xf32"], "the right-hand side"),
        ('"stablehlo.triangular_solve"(%0, %1)', ["2x2xf32", "2x2xcomplex<f32>"], "expected real numbers"),
        (FFT.format("FFT", 4), ["4xf32"], "expected complex numbers for FFT, found f32"),
        (FFT.format("RFFT", 5), ["4xf32"], "the transform's operand"),
        (FFT.format("RFFT", "4, 4"), ["4xf32"], "expected from 1 to 1 lengths"),
        (FFT.format("RFFT", 2**30), [f"{2**30}xf32"], "expected a transform's length"),
    ],
)
def test_bad_operands_are_refused(op, operands, message):
    with pytest.raises(tegula.InvalidModel, match=message):
        tegula.InferenceSession(one_op(op, operands, operands[-1]).encode())
