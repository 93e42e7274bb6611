"""Exports JAX functions, and compares what tegula makes of them with what JAX computes."""

import jax
import numpy as np

import tegula


def export(function, *specs, constraints=(), **options):
    scope = jax.export.SymbolicScope(constraints)
    shapes = [jax.ShapeDtypeStruct(jax.export.symbolic_shape(spec, scope=scope), np.float32) for spec in specs]
    return jax.export.export(jax.jit(function), **options)(*shapes).mlir_module()


def randoms(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape).astype(np.float32) for shape in shapes]


def run(session, arrays):
    return session.run(None, {f"arg{i}": array for i, array in enumerate(arrays)})


def assert_matches_jax(text, function, *cases):
    session = tegula.InferenceSession(text.encode())
    for shapes in cases:
        arrays = randoms(*shapes)
        for found, expected in zip(run(session, arrays), jax.tree.leaves(jax.jit(function)(*arrays)), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5, strict=True)
