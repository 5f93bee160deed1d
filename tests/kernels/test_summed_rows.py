"""The kernels of rows that sum over nodes, against W K Wᵀ by hand and against wide networks."""

import jax
import numpy as np
import pytest
import scipy.linalg
from jax.flatten_util import ravel_pytree

import pinntk
from pinntk.kernels.tiles import mirrored
from pinntk.study.experiment import Experiment

NETWORK = {"depth": 1, "width": 6}
SIDES = {"a": "left", "b": "domain - left"}
TERMS = {
    "volterra": {"equation": "u_x = integral(cos(outer(x)*x)*u, x, 0, x)", "points": 5, "nodes": 6},
    "fredholm": {"equation": "u = integral(exp(outer(x)*x)*u_x)", "points": 5, "nodes": 6},
    "weak": {"equation": "diff(where(x < 0.4, 1, 3)*u_x, x) = u", "form": "weak", "points": 6},
    "joint": {"equation": ["jump(u) = 0", "jump(where(x < 0.4, 1, 3)*dn(u)) = 0"], "on": "x = 0.4"},
}


def experiment(name, seed=0, **network):
    study = {"domain": {"x": [0, 1]}, "terms": {name: TERMS[name]}, "network": NETWORK | network}
    if name == "joint":
        table, study["shapes"] = study.pop("network"), {"left": {"inside": "x < 0.4"}}
        study["networks"] = {k: table | {"fields": ["u"], "on": on} for k, on in SIDES.items()}
    return Experiment(pinntk.load_study(study), seed)


def on_points(kernel, x):
    """K on the values at the points `x`, and then on the slopes there."""
    operators = (lambda u, x: u(x)), (lambda u, x: jax.grad(lambda y: u(y).sum())(x))
    return np.asarray(
        kernel.matrix(pinntk.concatenate([pinntk.functionals(f, x) for f in operators]))
    )


@pytest.mark.parametrize("finite", [False, True])
@pytest.mark.parametrize("name", ["volterra", "fredholm"])
def test_an_integral_is_gauss_legendre_on_the_point_kernel(name, finite):
    found = experiment(name)
    kernel = found.finite_kernel if finite else found.infinite_kernel()
    x, (unit, shares) = (
        np.asarray(found.problem.terms[0].points),
        np.polynomial.legendre.leggauss(6),
    )
    end = x if name == "volterra" else np.ones_like(x)
    nodes, shares = end * (unit + 1) / 2, end * shares / 2
    summed = scipy.linalg.block_diag(
        *(-shares * (np.cos if name == "volterra" else np.exp)(x * nodes))
    )
    own, none = np.eye(5), np.zeros((5, 35))
    parts = [0 * own, summed, own, 0 * summed] if name == "volterra" else [own, none, summed]
    weights = np.hstack(parts)
    expected = weights @ on_points(kernel, np.append(x, nodes)) @ weights.T
    assert np.asarray(kernel.matrix(found.rows)) == pytest.approx(expected, rel=1e-11, abs=1e-13)


def test_a_joint_adds_the_kernels_of_its_two_sides():
    single = on_points(pinntk.infinite_kernel(pinntk.Network(**NETWORK), {"x": (0, 1)}), [0.4])
    found = experiment("joint")
    expected = single + np.outer([1, 3], [1, 3]) * single
    assert np.asarray(found.infinite_kernel().matrix(found.rows)) == pytest.approx(expected)


@pytest.mark.parametrize("name", TERMS)
def test_the_finite_kernel_is_that_of_the_residuals_jacobian(name):
    found = experiment(name)
    (term,), (flat, unravel) = found.problem.terms, ravel_pytree(found.model.params)
    slopes = jax.jacobian(lambda p: term.residuals(found.model.with_params(unravel(p)), {}))
    expected = (jacobian := np.asarray(jax.jit(slopes)(flat))) @ jacobian.T
    kernel, close = found.finite_kernel, {"rel": 1e-9, "abs": 1e-11 * expected.max()}
    assert np.asarray(kernel.matrix(found.rows)) == pytest.approx(expected, **close)
    assert np.asarray(kernel.diagonal(found.rows)) == pytest.approx(np.diag(expected), **close)
    columns = kernel.columns(found.rows)(np.array([1, 0]))
    assert np.asarray(columns) == pytest.approx(expected[:, [1, 0]], **close)


@pytest.mark.parametrize("name", TERMS)
def test_wide_networks_approach_the_limit(name):
    def distance(width):
        each = [experiment(name, seed, width=width) for seed in range(4)]
        limit = np.asarray(each[0].infinite_kernel().matrix(each[0].rows))
        gaps = [np.linalg.norm(one.finite_kernel.matrix(one.rows) - limit) for one in each]
        return np.mean(gaps) / np.linalg.norm(limit)

    assert distance(16384) < min(0.03, distance(64) / 4)


@pytest.mark.parametrize("finite", [False, True])
def test_many_nodes_give_the_same_matrix_a_block_at_a_time(finite):
    found = experiment("volterra").replace({"terms.volterra.points": 100})
    kernel, rows = found.finite_kernel if finite else found.infinite_kernel(), found.rows
    some = np.arange(0, 100, 20)
    expected = np.asarray(kernel.matrix(rows.take(some)))
    assert np.asarray(kernel.matrix(rows))[np.ix_(some, some)] == pytest.approx(expected, rel=1e-11)


def test_a_matrix_is_mirrored_at_a_size_that_xla_can_trip_over():
    upper = np.random.default_rng(0).random((912, 912))
    found = np.asarray(jax.jit(mirrored)(upper))
    assert (found == found.T).all() and (np.triu(found) == np.triu(upper)).all()
