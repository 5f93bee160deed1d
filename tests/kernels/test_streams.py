"""The derivatives that a built-in network carries itself, against nested `jvp` of its values."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pinntk import Term
from pinntk.networks import model as models
from pinntk.networks.activations import FUNCTIONS, with_derivatives
from pinntk.networks.description import Network
from pinntk.networks.model import as_model
from pinntk.networks.products import transposed_product
from pinntk.operators import indices as multi
from pinntk.operators.pointwise import Pointwise, affine, minus, scaled
from pinntk.problem import terms
from pinntk.problem.problem import Problem
from pinntk.util.programs.steps import steps_of

INDICES = multi.ordered([(0, 0, 0), (1, 0, 0), (0, 0, 1), (2, 0, 0), (1, 1, 0), (0, 2, 0)])


def product_rule(data, values, unknowns):
    return (data * values).sum(axis=2).prod(axis=1)


@pytest.mark.parametrize(
    ("settings", "linear"),
    [
        ({"architecture": "modified", "fourier_scales": 1, "fourier_features": 2}, True),
        ({"architecture": "residual", "activation": "gelu", "depth": 2}, False),
        ({"architecture": "piratenet", "alpha": 0.3, "factorized": True}, True),
    ],
    ids=["modified-linear", "residual-nonlinear", "piratenet-factorized"],
)
def test_residuals_match_those_of_a_black_box(settings, linear):
    model = as_model(Network(**{"depth": 1, "width": 4} | settings), 3, 2)
    random = np.random.default_rng(0)
    data = random.normal(size=(5, 1, 2, len(INDICES)))
    rule = affine(data, data[:, :, 0, 0], INDICES)
    rule = rule if linear else Pointwise(data, product_rule, INDICES, 2, 1)
    term = terms.LossTerm(random.normal(size=(5, 3)), rule, 1.0, "pde")
    both = jax.jit(lambda u: (term.residuals(u, {}), term.residuals(lambda x: u(x), {})))
    np.testing.assert_allclose(*both(model), rtol=1e-12)


def test_a_large_term_goes_in_chunks_with_the_same_gradient(monkeypatch):
    x = np.linspace(0, 1, 7)[:, None]
    rule = affine((1 + x)[:, :, None, None], x, ((1,),))
    term = terms.LossTerm(x, rule, 1.0, "pde")
    monkeypatch.setattr(terms, "_POINTS_AT_ONCE", 3)

    def loss(rate):
        return (term.residuals(lambda y: jnp.sin(rate * y), {}) * np.arange(7)).sum()

    value, slope = jax.jit(jax.value_and_grad(loss))(2.0)
    x, weights = x[:, 0], np.arange(7)
    assert float(value) == pytest.approx(weights @ ((1 + x) * 2 * np.cos(2 * x) + x))
    assert float(slope) == pytest.approx(
        weights @ ((1 + x) * (np.cos(2 * x) - 2 * x * np.sin(2 * x)))
    )


def term_of(equation, fields=("u",), **stated):
    stated_terms = {"pde": Term(equation=equation, points=7)}
    return Problem({"x": (0, 1), "t": (0, 1)}, stated_terms, fields=fields, **stated).terms[0]


def assert_matches_a_black_box(term, unknowns):
    """The residuals, and a gradient of them in the parameters and the unknowns."""
    model = as_model(Network(depth=2, width=3), 2, term.pointwise.fields)

    def found(hide):
        def loss(params, unknowns):
            u = model.with_params(params)
            rows = term.residuals((lambda x: u(x)) if hide else u, unknowns)
            return rows @ np.cos(np.arange(len(term))), rows

        return jax.tree.leaves(jax.grad(loss, (0, 1), has_aux=True)(model.params, unknowns))

    for ours, theirs in zip(*jax.jit(lambda: (found(False), found(True)))(), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-11, atol=1e-14)


@pytest.fixture
def carried(monkeypatch):
    """The derivatives in each sum that a network was last asked to carry."""
    seen, streams = [], models.Model.streams

    def watched(network, x, sums):
        seen[:] = [set(weights) for weights in sums]
        return streams(network, x, sums)

    monkeypatch.setattr(models.Model, "streams", watched)
    return seen


T, XX, TT = (1,), (0, 0), (1, 1)


@pytest.mark.parametrize(
    ("equation", "fields", "sums"),
    [
        ("u_t + u*u_x = (1 + x)*u_xx", "u", [{T, XX}]),
        ("exp(x)*(u_xx + t*(u_tt + u^3)) = 1", "u", [{XX, TT}]),
        ("u_t = u*u_xx + u_xx + u_xt + u_tt", "u", [{XX}, {(0, 1), TT}]),
        ("u_t = u_xx + where(u_xx > 0, 1, 2)", "u", [{T}, {XX}]),
        (["u*v = x", "v_t = v_xx + v_tt + v_xt + 2*u_tt"], "uv", [{TT}, {XX, TT, (0, 1)}]),
        (["u_t = v_xx + u*v", "v_t = -u_xx"], "uv", [{T}, {XX}]),
        (["u_xx + u_tt + u_xt = v", "u*u_xx = v"], "uv", [{XX}, {(0, 1), TT}]),
    ],
    ids=["burgers", "nested", "quasilinear", "switch", "system", "no-gain", "nonlinear-elsewhere"],
)
def test_linear_derivatives_of_a_nonlinear_term_share_a_stream(equation, fields, sums, carried):
    assert_matches_a_black_box(term_of(equation, tuple(fields)), {})
    assert sorted(map(sorted, carried)) == sorted(map(sorted, sums))


def test_a_shared_stream_follows_unknowns_scales_shifts_and_chunks(monkeypatch, carried):
    term = term_of("u_t + u*u_x = exp(nu)*u_xx", unknowns={"nu": 0.3})
    rule = scaled(term.pointwise, 2.0 + np.arange(len(term.pointwise.indices)))
    term = dataclasses.replace(term, pointwise=minus(rule, np.ones((7, 1))))
    monkeypatch.setattr(terms, "_POINTS_AT_ONCE", 3)
    assert_matches_a_black_box(term, {"nu": jnp.array(0.3)})
    assert carried == [{T, XX}]


def test_the_streams_and_their_gradient_can_run_in_numpy():
    term, model = term_of("u_t + u*u_x = u_xx"), as_model(Network(depth=2, width=3), 2)
    gradient = jax.grad(lambda params: term.residuals(model.with_params(params), {}).sum())
    steps = steps_of(jax.make_jaxpr(gradient)(model.params))
    compiled = jax.tree.leaves(jax.jit(gradient)(model.params))
    for ours, theirs in zip(steps(*jax.tree.leaves(model.params)), compiled, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-12, atol=1e-15)


def test_a_layers_product_has_the_derivatives_of_a_plain_one():
    random = np.random.default_rng(0)
    weights, h = random.normal(size=(4, 3, 2)), random.normal(size=(3, 5))

    def hessians(product):
        hessian = jax.hessian(lambda w, h: jnp.sin(product(w, h)).sum(), (0, 1))
        return jax.tree.leaves(jax.jit(jax.vmap(hessian, (0, None)))(weights, h))

    pairs = zip(hessians(transposed_product), hessians(lambda w, h: w.T @ h), strict=True)
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours, theirs, rtol=1e-12, atol=1e-14)


def test_the_derivatives_of_tanh_are_right_to_round_off_everywhere():
    z = np.array([0, 1e-200, 1e-9, 0.5, -3, 15, -40, np.inf, -np.inf, np.nan])
    value, slope, curvature = with_derivatives("tanh", z, 2)
    np.testing.assert_array_equal(value, FUNCTIONS["tanh"](z))
    np.testing.assert_allclose(slope, np.cosh(z) ** -2, rtol=0, atol=1e-15)
    np.testing.assert_allclose(curvature, -2 * np.tanh(z) / np.cosh(z) ** 2, rtol=0, atol=2e-15)
    np.testing.assert_allclose(curvature[:3], -2 * z[:3], rtol=1e-15)
