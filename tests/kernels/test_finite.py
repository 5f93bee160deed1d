"""The finite-width NTK against explicit Jacobians and against its infinite-width limit."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen, nnx

from pinntk.kernels import factored, tiles
from pinntk.kernels.finite import apply_rows, finite_kernel
from pinntk.kernels.infinite import infinite_kernel
from pinntk.networks.description import Network
from pinntk.networks.model import as_model
from pinntk.operators import indices as multi
from pinntk.util.precision import computing

SLOPES = multi.up_to(1, 1)


def explicit(model, rows):
    """J Jᵀ + G Gᵀ, with the derivatives in x taken by `jax.jacfwd`."""

    def row(params, point, coefficients):
        towers = [model.with_params(params)]
        for _ in range(rows.order):
            towers.append(jax.jacfwd(towers[-1]))
        tensors = [f(point) for f in towers]
        values = [tensors[sum(i)][:, *multi.to_axes(i)] for i in rows.atoms.indices]
        return (coefficients * jnp.stack(values, axis=1)).sum()

    gradients = jax.jit(jax.vmap(jax.grad(row), (None, 0, 0)))(
        model.params, rows.atoms.points, rows.atoms.coefficients
    )
    atoms = np.hstack([np.reshape(g, (len(g), -1)) for g in jax.tree.leaves(gradients)])
    atoms[np.asarray(rows.weights.rows)] += atoms[len(rows) :]
    jacobian = np.hstack([atoms[: len(rows)], rows.sensitivities])
    return jacobian @ jacobian.T


def test_both_routes_with_two_fields_pairs_and_unknowns(random_rows, error):
    rows = random_rows([(0, 0), (0, 1), (2, 0), (1, 1), (0, 2)], fields=2, pairs=2, unknowns=1)
    model = as_model(Network(depth=2, width=80), 2, 2)
    expected = explicit(model, rows)
    kernels = [finite_kernel(model, 2, engine) for engine in ("auto", "jacobian")]
    assert [kernel.engine for kernel in kernels] == ["factored", "jacobian"]
    # The hidden layer is factored, and the thin outer ones are not.
    shapes = jax.eval_shape(
        lambda: factored.factors(model, kernels[0].paths, rows.atoms, rows.atoms.indices)
    )
    assert len(shapes.pairs) == 1
    # As a user's own model, it has its factors from Leibniz's rule.
    own = dataclasses.replace(model, apply=dataclasses.replace(model.apply, built_in=False))
    assert error(kernels[0].at(own).matrix(rows), expected) < 1e-13
    for kernel in kernels:
        assert error(kernel.matrix(rows), expected) < 1e-13
        np.testing.assert_allclose(kernel.diagonal(rows), np.diag(expected), rtol=1e-13)


@pytest.mark.parametrize(
    "settings",
    [
        {"architecture": "modified", "fourier_scales": 1, "fourier_features": 8},
        {"architecture": "residual", "periodic": "x", "parameterization": "standard"},
        {"architecture": "piratenet", "alpha": 0.3, "factorized": True},
    ],
    ids=["modified", "residual", "piratenet-factorized"],
)
def test_architectures_are_factored(settings, random_rows, error):
    model, rows = (
        as_model(Network(depth=2, width=24, **settings), {"x": (-1, 2)}),
        random_rows(SLOPES),
    )
    kernel = finite_kernel(model, 1)
    assert kernel.engine == "factored"
    assert error(kernel.matrix(rows), explicit(model, rows)) < 1e-13


class Own(nnx.Module):
    def __init__(self, use):
        rngs = nnx.Rngs(0)
        self.first, self.middle, self.last = (
            nnx.Linear(*sizes, rngs=rngs) for sizes in ((1, 56), (56, 56), (56, 1))
        )
        self.other = nnx.Linear(56, 56, rngs=rngs)
        self.gain = nnx.Param(jnp.asarray(1.3))
        if use == "shared parameter":
            self.other.kernel = self.middle.kernel
        self.use = use

    def __call__(self, x):
        h = jnp.tanh(self.middle(jnp.sin(self.gain * self.first(x))))
        if self.use == "called twice":
            h = jnp.tanh(self.middle(h))
        if self.use == "transposed":
            h = jnp.tanh(h @ self.middle.kernel[...].T)
        return self.last(jnp.tanh(self.other(h)))


@pytest.mark.parametrize(
    ("use", "engine"),
    [("called twice", "factored"), ("transposed", "jacobian"), ("shared parameter", "jacobian")],
)
def test_own_nnx_model_with_tied_weights(use, engine, random_rows, error):
    model, rows = as_model(Own(use), 1), random_rows(SLOPES)
    kernel = finite_kernel(model, 1)
    assert kernel.engine == engine
    assert error(kernel.matrix(rows), explicit(model, rows)) < 1e-13


@pytest.mark.parametrize(
    "own",
    [
        linen.Sequential([linen.Dense(5), jnp.tanh, linen.Dense(1)]),
        (lambda p, x: jnp.sin(p["w"] * x[:, :1]).sum(axis=1), {"w": np.array([1.0, 2.0])}),
    ],
    ids=["linen", "apply"],
)
def test_other_models(own, random_rows, error):
    model, rows = as_model(own, 1), random_rows(SLOPES)
    assert error(finite_kernel(model, 1).matrix(rows), explicit(model, rows)) < 1e-13


def test_factors_that_exceed_the_budget_are_not_stored(random_rows, error):
    model, rows = as_model(Network(depth=1, width=4), 1), random_rows([(0,)])
    kernel = finite_kernel(model, 1)
    with computing(memory=500):
        assert tiles.side(kernel, rows.atoms, 1, rows.atoms.indices, True).partner
        matrix = kernel.matrix(rows)
    assert error(matrix, explicit(model, rows)) < 1e-13


def test_float32_second_derivatives_keep_five_digits(random_rows, error):
    network, matrices = Network(depth=2, width=16), []
    for precision in ("float32", "float64"):
        with computing(precision):
            kernel = finite_kernel(as_model(network, 1), 1)
            matrices.append(np.asarray(kernel.matrix(random_rows(multi.up_to(2, 1)))))
        assert matrices[-1].dtype == precision
    assert error(*matrices) < 1e-5


def test_apply_rows(random_rows):
    atoms = random_rows(multi.up_to(2, 1)).atoms
    model = as_model((lambda p, x: jnp.exp(p * x), 2.0), 1)
    expected = np.exp(2 * atoms.points[:, 0]) * (atoms.coefficients[:, 0] @ np.array([1, 2, 4]))
    np.testing.assert_allclose(apply_rows(model, atoms), expected, rtol=1e-13)


@pytest.mark.parametrize(
    "settings",
    [{}, {"activation": "erf", "parameterization": "standard"}],
    ids=["tanh", "erf-standard"],
)
def test_distance_to_the_limit_falls_as_inverse_root_of_width(settings, random_rows):
    rows, widths, distances = random_rows(SLOPES), (32, 512), []
    for width in widths:
        network = Network(depth=2, width=width, **settings)
        limit = np.asarray(infinite_kernel(network, 1).matrix(rows))
        kernel = finite_kernel(as_model(network, 1), 1)
        draws = [kernel.at(as_model(network, 1, seed=seed)).matrix(rows) for seed in range(48)]
        squares = ((np.array(draws) - limit) ** 2).sum(axis=(1, 2))
        distances.append(np.sqrt(squares.mean()) / np.linalg.norm(limit))
    slope = np.log(distances[1] / distances[0]) / np.log(widths[1] / widths[0])
    # 48 draws give each distance to about 10%, and so the slope to about 0.05.
    assert slope == pytest.approx(-0.5, abs=0.15)


@pytest.mark.parametrize(
    "settings",
    [
        {"architecture": "residual", "activation": "sin", "w_std": 1.0},
        {"architecture": "siren", "omega": 3.0, "fourier_scales": 0.3, "fourier_features": 2},
    ],
    ids=["residual", "siren"],
)
def test_wide_architectures_are_near_their_limit(settings, random_rows):
    network, rows = Network(depth=2, width=2048, **settings), random_rows(SLOPES)
    limit = np.asarray(infinite_kernel(network, 1, seed=3).matrix(rows))
    matrix = np.asarray(finite_kernel(as_model(network, 1, seed=3), 1).matrix(rows))
    assert np.linalg.norm(matrix - limit) < 5 / np.sqrt(2048) * np.linalg.norm(limit)
