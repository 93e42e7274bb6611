"""What jax.export really writes, against what JAX computes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import tegula
from jax_tools import assert_matches_jax, export, randoms, run


def attention(x, w):
    b, s, _ = x.shape
    heads = (x.reshape(b * s, 8) @ w).reshape(b, s, 2, 4).transpose(0, 2, 1, 3)
    scores = jnp.where(jnp.tri(s, dtype=bool), heads @ heads.transpose(0, 1, 3, 2), -1e9)
    return (jax.nn.softmax(scores) @ heads).transpose(0, 2, 1, 3).reshape(b, s, 8)


def recurrence(xs, h):
    return lax.scan(lambda h, x: (jnp.tanh(h + x), h.sum()), h, xs)


def pooled_convolution(x, w):
    y = lax.conv(x, w, (2, 2), "SAME")
    return lax.reduce_window(y, -jnp.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")


SYMBOLIC = {
    "attention": (attention, ["b, s, 8", "8, 8"], [[(2, 5, 8), (8, 8)], [(1, 1, 8), (8, 8)]]),
    "scan": (recurrence, ["t, b", "b"], [[(4, 3), (3,)]]),
    "convolution": (pooled_convolution, ["b, 2, h + 3, w + 3", "3, 2, 3, 3"], [[(2, 2, 9, 4), (3, 2, 3, 3)]]),
    "derived": (lambda x, y: jnp.concatenate([x, x]) + y[1:], ["s", "2*s + 1"], [[(3,), (7,)]]),
    "multiple": (lambda x: x.reshape(-1, 2).sum(1), ["2*b"], [[(6,)]]),
    "rounding": (lambda x: (x[1::3], x[: (x.shape[0] - 1) % 4], x[::-1].mean()), ["n"], [[(1,)], [(11,)]]),
    "cumsum": (lambda x: jnp.cumsum(x, 1), ["b, n"], [[(2, 7)]]),
    "window": (lambda x: lax.reduce_window(x, 0.0, lax.add, (x.shape[0], 2), (1, 2), "VALID"), ["b, 6"], [[(3, 6)]]),
    "sort": (lambda x: (jnp.argsort(x), jnp.pad(x, (1, x.shape[0])), jnp.argmax(x)), ["n"], [[(9,)]]),
}


@pytest.mark.parametrize("name", SYMBOLIC)
def test_symbolic_shapes_run_at_any_size(name):
    function, specs, cases = SYMBOLIC[name]
    assert_matches_jax(export(function, *specs), function, *cases)


@pytest.mark.parametrize("platforms", [["tpu"], ["cpu", "tpu"]])
def test_top_k_of_a_symbolic_size_on_any_platform(platforms):
    def function(x, y):
        return lax.top_k(x, y.shape[0]), lax.approx_max_k(x, y.shape[0]), lax.approx_min_k(x, 2, 0), jnp.cumsum(y)

    text = export(function, "4, 10", "k", constraints=["k <= 10"], platforms=platforms)
    assert "ApproxTopK" in text
    assert_matches_jax(text, function, [(4, 10), (3,)])


def test_the_platform_is_one_whose_branch_is_supported():
    def function(x):
        return jnp.linalg.cholesky(x @ x.T + jnp.eye(3)), jnp.linalg.qr(x)[1]

    assert_matches_jax(export(function, "3, 3", platforms=["cuda", "cpu"]), function, [(3, 3)])


def test_equal_dimensions_are_one_symbol_and_reshapes_cancel(cli, tmp_path):
    def function(x, y):
        return (x.reshape(-1, 2) * 2).reshape(x.shape) + y

    (tmp_path / "m.mlir").write_text(export(function, "b, 2*s", "b, 2*s"))
    ir = cli("compile", "m.mlir", "--emit", "ir", "--stop-after", "fuse-elementwise").stdout
    assert ir.count("generic") == 1
    assert "select" not in ir[ir.index("generic") :]
    assert "arg0 (x): f32[b, arg0.1]\n  arg1 (y): f32[b, arg1.1]" in cli("inspect", "m.mlir").stdout


def test_source_names_and_dimension_names_work(cli, tmp_path):
    text = export(lambda tokens, params: tokens * params, "b, 3", "3")
    x, w = randoms((2, 3), (3,))
    session = tegula.InferenceSession(text.encode(), dims={"b": 2})
    assert [port.shape for port in session.get_outputs()] == [[2, 3]]
    np.testing.assert_array_equal(session.run(None, {"tokens": x, "arg1": w})[0], x * w)
    with pytest.raises(tegula.InvalidArgument, match="given twice"):
        session.run(None, {"tokens": x, "arg0": x})
    (tmp_path / "m.mlir").write_text(text)
    np.save(tmp_path / "x.npy", x)
    np.savez(tmp_path / "w.npz", params=w)
    cli("run", "m.mlir", "--input", "tokens=x.npy", "--input", "w.npz", "--output-dir", "out")
    np.testing.assert_array_equal(np.load(tmp_path / "out/result0.npy"), x * w)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(0,), (1,)], r"Expected value >= 1 for dimension variable 'n'.*found n = 0"),
        ([(2,), (4,)], r"args\[1\].shape\[0\] \(= .*arg1.0.*\) and the specification '2\*n \+ 1'.*n = 2, arg1.0 = 4"),
        ([(9,), (19,)], r"constraint n <= 8"),
    ],
)
def test_a_failed_shape_assertion_gives_its_message(shapes, message):
    text = export(lambda x, y: x.sum() + y, "n", "2*n + 1", constraints=["n <= 8"])
    with pytest.raises(tegula.InvalidArgument, match=message):
        run(tegula.InferenceSession(text.encode(), target="reference"), randoms(*shapes))


def test_sharding_on_one_device_changes_nothing():
    mesh, spec = jax.sharding.Mesh(jax.devices()[:1], ("x",)), jax.sharding.PartitionSpec("x")

    def function(x):
        x = lax.with_sharding_constraint(x, jax.sharding.NamedSharding(mesh, spec))
        return jax.shard_map(jnp.sin, mesh=mesh, in_specs=spec, out_specs=spec)(x)

    text = export(function, "4")
    assert_matches_jax(text, function, [(4,)])
    with pytest.raises(tegula.InvalidModel, match="multi-device program: `x` is 2"):
        tegula.InferenceSession(text.replace('"x"=1', '"x"=2').encode())


def test_another_custom_call_is_refused_by_name():
    with pytest.raises(tegula.InvalidModel, match="custom_call @lapack_ssyevd_ffi at <bytes>"):
        tegula.InferenceSession(export(jnp.linalg.eigh, "3, 3").encode())
